"""Running a subject's tests on a scratch copy of a candidate."""

import os
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from apex_refinery.checks.lint import config
from apex_refinery.checks.lint.skill_tests import commands_for
from apex_refinery.common import child_process
from apex_refinery.common.command_lines import split_command
from apex_refinery.common.errors import ApexError
from apex_refinery.common.git_variables import environment_without_git_variables
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import decode_output, one_line
from apex_refinery.repository.subjects.candidate import Candidate
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.subjects.subject import Subject, counts_in_digest
from apex_refinery.repository.workspace import Workspace

_PYTEST_FOUND_NO_TESTS = 5


def test_commands(workspace: Workspace, subject: Subject, candidate: Candidate) -> list[list[str]]:
    """The policy's `tests`, or else the skill's own test files."""
    stated = workspace.policies.of(subject.path).tests
    if stated is None:
        return [it for _, it in commands_for(candidate.files)] if kind_of(subject).is_folder else []
    try:
        return [split_command(it) if isinstance(it, str) else it for it in stated]
    except ValueError as error:
        raise ApexError(f"apex.yaml: a command under `tests` is unusable ({error}).", "Correct it.") from None


def failures(
    workspace: Workspace, subject: Subject, candidate: Candidate, commands: Sequence[list[str]]
) -> Iterator[str]:
    repository = workspace.repository
    lint = config.parse(repository.settings.lint, str(repository.root))
    timeout = lint.settings_for(str(repository.root / subject.entry), ()).test_timeout
    with tempfile.TemporaryDirectory(prefix="apex-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch, Path(subject.prefix).name or "skill")
        for name, data in (_case_files(workspace, subject) | candidate.files).items() if commands else ():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
            (folder / name).chmod(0o755 if name in candidate.executable else 0o644)
        yield from filter(None, (_failure(command, folder, timeout) for command in commands))


def _case_files(workspace: Workspace, subject: Subject) -> dict[str, bytes]:
    """Eval cases are not part of a candidate, but its tests may read them."""
    files, prefix = workspace.files, subject.prefix
    paths = (it for it in files.paths if kind_of(subject).is_folder and it.startswith(prefix))
    cases = (it for it in paths if not counts_in_digest(it.removeprefix(prefix)) and files.fingerprint(it))
    return {it.removeprefix(prefix): files.read(it) for it in cases if workspace.inventory.follow(it) == it}


def _failure(command: list[str], folder: Path, timeout: int) -> str | None:
    shown = f"`{one_line(shlex.join([os.path.basename(command[0]), *command[1:]]) if command else '', 200)}`"
    environment = {**environment_without_git_variables(), "NO_COLOR": "1"}
    try:
        outcome = child_process.run(command, cwd=folder, env=environment, timeout=timeout)
    except child_process.CannotStart as error:
        return error.message
    if outcome.timed_out:
        return f"{shown} was stopped after {timeout} s."
    if outcome.succeeded or ("pytest" in command and outcome.exit_code == _PYTEST_FOUND_NO_TESTS):
        return None
    ending = redact(decode_output(outcome.stdout + outcome.stderr)).strip().splitlines()[-10:]
    return "\n  ".join([f"{shown} exited with {outcome.exit_code}.", *(one_line(it, 200) for it in ending)])
