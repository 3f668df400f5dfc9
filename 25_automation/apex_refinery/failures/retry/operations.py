"""`apex retry`: the whole loop, or one step of it for an orchestrator that runs the agent itself."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from apex_refinery.common import child_process
from apex_refinery.common.child_process import CannotStart
from apex_refinery.common.command_lines import split_command
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode_output
from apex_refinery.failures.diagnosis import Cause, Diagnosis, FailureType, diagnose_failed, reads_as_a_pass
from apex_refinery.failures.memory.local import LocalMemory
from apex_refinery.failures.retry import project
from apex_refinery.failures.retry.payloads import SubAgentResult, sub_agent_result
from apex_refinery.failures.retry.progress import RetryOutcome, RetryProgress
from apex_refinery.failures.retry.project import phase_of
from apex_refinery.failures.retry.sources import find_failure, find_task
from apex_refinery.failures.retry.state import RetryState, RetryTask, locked_state
from apex_refinery.repository.session import Notify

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


def _attempt(progress: RetryProgress, commands: RetryCommands) -> None:
    """Launch the agent, then verify, whatever the agent said."""
    prompt, place = progress.start_attempt("launched"), progress.state.place
    before = project.stamps(place)
    agent = _run(commands.run, progress.folder, commands.timeout, prompt)
    changed = project.changed(before, project.stamps(place))
    verification = _run(commands.verify, progress.folder, commands.timeout)
    failure = _failure(agent, verification, commands.timeout, bool(changed))
    progress.record(failure, "run", agent.output, changed, verification.log)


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


class RetryRequest(Struct):
    task: RetryTask
    failure: str = ""
    tried: str = ""
    """What the last attempt did, in the agent's words."""
    changed: tuple[str, ...] = ()
    """The files that it changed, from the project's root."""
    succeeded: bool = False
    payload: object = None
    # Only a person may set the rest: do not offer it to an agent.
    grant: bool = False
    restart: bool = False
    phase: str | None = None
    allow_test_changes: bool = False


def retry(folder: Path, request: RetryRequest, commands: RetryCommands, notify: Notify) -> RetryOutcome:
    """Launch and verify until the task passes, escalates or waits for a person."""
    _require_usable(commands)
    request = request.replace(task=request.task.replace(verify=commands.verify))
    with _progress(folder, request, notify) as progress:
        _record_reported_failure(progress, request)
        if not progress.state.attempts:
            notify("Running the verification first, to tell old errors from the agent's.")
            progress.baseline = _run(commands.verify, folder, commands.timeout).log
        while (outcome := progress.final_outcome()) is None:
            notify(f"Attempt {len(progress.state.attempts) + 1}: running the agent, then the verification.")
            _attempt(progress, commands)
            if (last := progress.state.attempts[-1]).type:
                notify(f"Attempt {last.attempt} failed. {last.type}: {last.headline}")
        return outcome


def step(folder: Path, request: RetryRequest, notify: Notify) -> RetryOutcome:
    """Record a failure or a success, and return what comes next. It runs no agent and no verification."""
    if request.succeeded and request.failure:
        raise ApexError("The attempt is said both to have failed and to have passed.", "Say only one.")
    with _progress(folder, request, notify) as progress:
        if not request.succeeded:
            _record_reported_failure(progress, request)
        if not progress.state.attempts:
            remedy = "Say what went wrong with --failure TEXT."
            raise ApexError("No failure of this task is on record.", remedy)
        if request.succeeded:
            progress.record(None, "reported", request.tried, request.changed)
        return progress.final_outcome() or progress.outcome("retry", prompt=progress.start_attempt("handed"))


@contextmanager
def _progress(folder: Path, request: RetryRequest, notify: Notify) -> Iterator[RetryProgress]:
    place = LocalMemory.of(folder)
    task, phase = find_task(place, request.task, _result(request), notify), phase_of(place, request.phase)
    earlier = None if request.restart else RetryState.load(place, task.fingerprint)
    judged_by = earlier.task.verify if earlier and earlier.status != "passed" else ""
    if task.verify and judged_by not in ("", task.verify):
        notify(f"The verification has changed. Earlier attempts were judged by: {judged_by}")
    with locked_state(place, task) as held:
        state = RetryState(place, held.task) if request.restart else held
        progress = RetryProgress(state, folder, phase, notify, request.grant, request.allow_test_changes)
        if state.pending == "launched":
            notify("The last run was cut off. It counts as a failed attempt.")
            failure = diagnose_failed("The attempt was cut off before it was verified.")
            progress.record(failure, "interruption")
        if state.status == "escalated" and not (request.grant or request.succeeded):
            notify("This task was escalated earlier, so nothing is retried without --grant or --restart.")
        yield progress


def _result(request: RetryRequest) -> SubAgentResult | None:
    result = sub_agent_result(request.payload)
    if request.payload is not None and result is None:
        raise ApexError(
            "The payload does not tell how a sub-agent ended.",
            "Give what a PostToolUse or PostToolUseFailure hook gets for the Agent tool.",
        )
    return result


def _record_reported_failure(progress: RetryProgress, request: RetryRequest) -> None:
    state = progress.state
    reported = find_failure(state, _result(request), request.failure, progress.notify)
    if reported is None or state.status == "escalated":
        return
    failure = diagnose_failed(reported.text)
    if reported.source == "user" and reads_as_a_pass(reported.text):
        progress.notify("That text reads as a pass, yet counts as a failure. If it was one, use --succeeded.")
    # The same text is a new failure only if it answers a prompt. Otherwise the command was just repeated.
    answers_a_prompt = state.pending == "handed" and (reported.source == "hook" or bool(request.failure))
    if answers_a_prompt or all(attempt.details != failure.excerpt for attempt in state.attempts):
        changed = request.changed or (project.uncommitted(state.place) if reported.source == "hook" else ())
        progress.record(failure, reported.source, request.tried, changed)


def _require_usable(commands: RetryCommands) -> None:
    if not (commands.run.strip() and commands.verify.strip()):
        raise ApexError(
            "A retry needs the agent's command, and a command that verifies its work.",
            "Pass --run CMD and --verify CMD, or --prompt-only to get just the next prompt.",
        )
    if not 0 < commands.timeout < 1_000_000:
        remedy = "Give it in seconds, from above 0 to 999,999."
        raise ApexError(f"The time-out is {commands.timeout:g}.", remedy)
