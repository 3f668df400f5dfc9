"""One attempt: launch the agent, then verify, whatever the agent said."""

import sys
from pathlib import Path

from apex_refinery.common import child_process
from apex_refinery.common.child_process import CannotStart
from apex_refinery.common.command_lines import split_command
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode_output
from apex_refinery.failures.diagnosis import Cause, Diagnosis, FailureType, diagnose_failed
from apex_refinery.failures.retry import project
from apex_refinery.failures.retry.progress import RetryProgress

# What a POSIX shell returns for a program that it cannot run, or find.
_CANNOT_RUN = (126, 127)


class RetryCommands(Struct):
    run: str
    verify: str
    timeout: float = 1800
    """Seconds, for each command."""


class _CommandRun(Struct):
    exit_code: int | None
    """None where it timed out."""
    output: str
    log: str


def attempt(progress: RetryProgress, commands: RetryCommands) -> None:
    prompt, place = progress.start_attempt("launched"), progress.state.place
    before = project.stamps(place)
    agent = _run(commands.run, progress.folder, commands.timeout, prompt)
    changed = project.changed(before, project.stamps(place))
    verification = _run(commands.verify, progress.folder, commands.timeout)
    failure = _failure(agent, verification, commands.timeout, bool(changed))
    progress.record(failure, "run", agent.output, changed)


def _failure(
    agent: _CommandRun, verification: _CommandRun, timeout: float, has_changes: bool
) -> Diagnosis | None:
    """The verification decides, except that an agent which broke down and did nothing has not passed."""
    if verification.exit_code == 0 and (agent.exit_code == 0 or has_changes):
        return None
    checked = _diagnosis(verification, "verification", FailureType.TEST_FAILURE, timeout)
    if agent.exit_code == 0 or (verification.exit_code and checked.cause == Cause.MISSING_INFRASTRUCTURE):
        return checked
    broke = _diagnosis(agent, "agent", FailureType.AGENT_ERROR, timeout)
    then = "passed, with no file changed." if verification.exit_code == 0 else f"failed:\n{checked.excerpt}"
    excerpt = f"{broke.excerpt}\n\nThe verification then {then}"
    return broke.replace(type=FailureType.AGENT_ERROR, excerpt=excerpt, files=())


def _diagnosis(ran: _CommandRun, name: str, otherwise: FailureType, timeout: float) -> Diagnosis:
    found = diagnose_failed(ran.log, otherwise)
    ending = f"exited with {ran.exit_code}" if ran.exit_code is not None else f"timed out after {timeout:g} s"
    summary = f"The {name} {ending}."
    found = found.replace(excerpt=f"{found.excerpt}\n{summary}".lstrip("\n"))
    if ran.exit_code in _CANNOT_RUN:
        return found.replace(cause=Cause.MISSING_INFRASTRUCTURE)
    if ran.exit_code is None:
        return found.replace(headline=summary, cause=Cause.SCOPE if name == "agent" else found.cause)
    return found if ran.log.strip() else found.replace(headline=summary)


def _run(command: str, folder: Path, timeout: float, prompt: str = "") -> _CommandRun:
    try:
        outcome = child_process.run(_words(command), timeout=timeout, cwd=folder, stdin=prompt.encode())
    except CannotStart as error:
        return _CommandRun(_CANNOT_RUN[-1], "", error.message)
    out, err = decode_output(outcome.stdout), decode_output(outcome.stderr)
    exit_code = None if outcome.timed_out else outcome.exit_code
    return _CommandRun(exit_code, out, "\n".join(filter(None, (out, err))))


def _words(command: str) -> list[str]:
    """The user's command line as arguments. Nothing is interpolated into it."""
    if sys.platform != "win32":
        return ["/bin/sh", "-c", command]
    try:
        return split_command(command, keep_backslashes=True)
    except ValueError as error:
        raise CannotStart(f"The command cannot be read: {error}.", "Check its quotes.") from None
