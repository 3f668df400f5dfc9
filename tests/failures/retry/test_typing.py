import os
import runpy
import shutil
import sys
import time
from pathlib import Path

import pytest

from apex_refinery.failures.diagnosis import diagnose, diagnose_failed, diagnose_reply
from support import FAKE_TOKEN

RECORDER = runpy.run_path(str(Path(__file__).with_name("record_logs.py")))
TEST, BUILD, LINT, COVERAGE, AGENT = [
    "TEST_FAILURE",
    "BUILD_ERROR",
    "LINT_ERROR",
    "COVERAGE_FAILURE",
    "AGENT_ERROR",
]
# Type, cause, and a file that the log points at. A program that is not listed passes.
FAILING = {
    "pytest-assert": (TEST, "code_bug", "test_calc.py"),
    "pytest-colour": (TEST, "code_bug", "test_calc.py"),
    "pytest-quoting": (TEST, "code_bug", "test_calc.py"),
    "pytest-import": (TEST, "missing_dependency", "calc.py"),
    "pytest-syntax": (BUILD, "code_bug", "/project/calc.py"),
    "pytest-type": (TEST, "type_error", "calc.py"),
    "pytest-fixture": (TEST, "test_infrastructure", None),
    "pytest-none": (TEST, "test_infrastructure", None),
    "pytest-service": (TEST, "missing_infrastructure", "test_calc.py"),
    "pytest-flaky": (TEST, "flaky_test", "test_calc.py"),
    "pytest-cov-low": (COVERAGE, "code_bug", None),
    "pytest-cov-and-assert": (TEST, "code_bug", "test_calc.py"),
    "unittest-assert": (TEST, "code_bug", "/project/test_calc.py"),
    "coverage-low": (COVERAGE, "code_bug", None),
    "ruff-unused": (LINT, "code_bug", "calc.py"),
    "ruff-concise": (LINT, "missing_dependency", "calc.py"),
    "ruff-format": (LINT, "code_bug", "calc.py"),
    "mypy-type": (LINT, "type_error", "calc.py"),
    "mypy-import": (LINT, "missing_dependency", "calc.py"),
    "imports-broken": (LINT, "architecture_violation", None),
    "tsc-type": (BUILD, "type_error", "calc.ts"),
    "tsc-pretty": (BUILD, "type_error", "calc.ts"),
    "tsc-import": (BUILD, "missing_dependency", "calc.ts"),
    "eslint-error": (LINT, "code_bug", "/project/calc.js"),
    "cargo-type": (BUILD, "type_error", "src/lib.rs"),
    "cargo-import": (BUILD, "missing_dependency", "src/lib.rs"),
    "cargo-assert": (TEST, "code_bug", "src/lib.rs"),
    "cargo-clippy": (LINT, "code_bug", "src/lib.rs"),
    "gcc-syntax": (BUILD, "code_bug", "calc.c"),
    "gcc-type": (BUILD, "type_error", "calc.c"),
    "gcc-import": (BUILD, "missing_dependency", "calc.c"),
    "gcc-link": (BUILD, "missing_dependency", None),
}


def assert_typed(name, code, log):
    found = diagnose(log)
    assert bool(code) == (name in FAILING) == bool(found), log
    if found:
        assert (found.type, found.cause) == FAILING[name][:2]
        assert FAILING[name][2] in (None, *found.files)
        assert diagnose_failed(log) == found


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("name", RECORDER["PROGRAMS"])
def test_recorded_output(name, line_end):
    first, _, log = (RECORDER["LOGS"] / f"{name}.txt").read_text("utf-8").partition("\n")
    assert_typed(name, int(first.removeprefix("exit ")), log.replace("\n", line_end))


@pytest.mark.parametrize("name", ["pytest-assert", "pytest-pass", "ruff-unused", "ruff-pass", "mypy-type"])
def test_live_output(name, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    if not shutil.which(tool := name.partition("-")[0]):
        pytest.skip(f"{tool} is not installed")
    assert_typed(name, *RECORDER["output_of"](name, tmp_path.resolve()))


@pytest.mark.parametrize(
    ("account", "type"),
    [
        ("12 passed, 0 failed", None),
        ("I added failover to the pool, and error handling for failed logins.", None),
        ("The account now locks after 3 failed logins.", None),
        ("No tests failed. If the build fails, CI posts a comment.", None),
        ("Before:\nFAILED test_a.py::test_a - assert 1 == 2\nAfter my fix, all tests pass.", None),
        ("Two tests failed at first, and I fixed both.", None),
        ("Added test_x. The test fails as expected.", None),
        ("Review: if the database is down the tests fail silently.", None),
        ("The test failed on a sign. I corrected it, and the suite is green.", None),
        ("Before: 2 failed. After: 0 failed.", None),
        ("Fixed the 2 failing tests.", None),
        ("Added a check, so the build fails when the lock file is stale.", None),
        ("I fixed the import, but the build failed.", BUILD),
        ("I fixed the import and 2 tests still fail.", TEST),
        ("I have not fixed the 2 failing tests.", TEST),
        ("The build failed.", BUILD),
        ("Result: 3 failed, 12 passed", TEST),
        ("Lint is now clean.\nTwo tests are still failing.", TEST),
        ("Lint failed on two files.", LINT),
        ("Coverage is 61%, below the 80% gate.", COVERAGE),
        ("I was unable to complete this: it needs a change of scope.", AGENT),
        ("API Error: 529 overloaded", AGENT),
    ],
)
def test_an_agents_account(account, type):
    found = diagnose_reply(account)
    assert (found and found.type) == type


def test_a_long_log_keeps_its_error_and_its_end_but_no_secret():
    noise = "compiling another unit\n" * 20_000 + "a." * 200_000 + "\n"
    started = time.process_time()
    found = diagnose(f"{noise}calc.c:1:2: error: bad token {FAKE_TOKEN}\n{noise}the end")
    assert time.process_time() - started < 10
    assert found.headline == "calc.c:1:2: error: bad token [REDACTED:github-token]"
    assert found.headline in found.excerpt
    assert found.excerpt.endswith("the end")
    assert len(found.excerpt) < 4_100
