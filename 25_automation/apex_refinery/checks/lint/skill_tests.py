"""`--run-tests`: the only place where lint runs anything from a skill."""

import posixpath
import sys
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from importlib.util import find_spec

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.folders import FolderContents
from apex_refinery.checks.lint.scanned_file import quoted
from apex_refinery.common import child_process
from apex_refinery.common.findings import Finding
from apex_refinery.common.git_variables import environment_without_git_variables
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import decode_output, one_line

# Tests elsewhere in a skill are templates or examples for the user's project.
_TEST_FOLDERS = ("tests/", "test/", "scripts/")
_PYTEST = [sys.executable, "-m", "pytest"] if find_spec("pytest") else ["pytest"]
_RUNNERS = (
    (("test_*.py", "*_test.py"), [*_PYTEST, "-q", "-p", "no:cacheprovider"]),
    (("*.test.js", "*.test.mjs", "*.test.cjs"), ["node", "--test"]),
    (("test_*.sh", "test-*.sh", "*_test.sh", "*.test.sh"), ["bash"]),
    (("*.bats",), ["bats"]),
)
_PYTEST_FOUND_NO_TESTS = 5


def commands_for(files: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    """Each test file, and the command that runs it alone from the skill's folder."""
    for file in sorted(files):
        for patterns, runner in _RUNNERS if "/" not in file or file.startswith(_TEST_FOLDERS) else ():
            if any(fnmatchcase(posixpath.basename(file), pattern) for pattern in patterns):
                yield file, [*runner, f"./{file}"]


def run_skill_tests(listing: FolderContents, timeout: int) -> Iterator[Finding]:
    for file, command in commands_for(listing.files):
        yield from _run(command[:-1], listing.prefix, file, timeout)


def _run(runner: list[str], prefix: str, file: str, timeout: int) -> Iterator[Finding]:
    path, is_pytest = prefix + file, "pytest" in runner
    command = quoted(f"{'pytest' if is_pytest else ' '.join(runner)} {file}")
    env = {**environment_without_git_variables(), "PYTHONDONTWRITEBYTECODE": "1", "NO_COLOR": "1"}
    try:
        outcome = child_process.run([*runner, f"./{file}"], cwd=prefix or ".", env=env, timeout=timeout)
    except child_process.CannotStart as error:
        yield rules.TEST_NOT_RUN.at(path, error.message)
        return
    if outcome.timed_out:
        yield rules.TEST_FAILED.at(path, f"{command} was stopped after {timeout} s.")
    elif is_pytest and outcome.exit_code == _PYTEST_FOUND_NO_TESTS:
        yield rules.TEST_NOT_RUN.at(path, f"{command} found no tests.")
    elif not outcome.succeeded:
        output = redact(decode_output(outcome.stdout + outcome.stderr))
        ending = one_line(" | ".join(output.strip().splitlines()[-3:]), 300)
        message = f"{command} exited with {outcome.exit_code}: {ending or 'no output'}"
        yield rules.TEST_FAILED.at(path, message)
