"""A proposal's fields from the failed tests of a JUnit XML report."""

from collections.abc import Mapping
from typing import Any

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.junit import FailedTest, failed_tests


def with_failed_tests(given: Mapping[str, Any], report: bytes, path: str) -> dict[str, Any]:
    """`given`, with the failure, evidence and regression test that the report supplies."""
    tests = failed_tests(report, path)
    if not tests:
        raise ApexError(
            f"{path} holds no failed test.", "Give the report of a run that failed, or use --failure."
        )
    first, shown = tests[0], tests[: limits.FAILED_TESTS]
    failure = f"{first.name} failed" + (f": {first.message}" if first.message else "")
    values = {"source": "test", "failure": failure + (f" (and {len(tests) - 1} more)" if tests[1:] else "")}
    if not given.get("no_regression_test"):
        values["regression_test"] = "\n".join(test.name for test in shown)
    stated = given.get("evidence") or []
    evidence = [*([stated] if isinstance(stated, str) else stated), *map(_as_evidence, shown)]
    return {**values, **given, "evidence": evidence}


def _as_evidence(test: FailedTest) -> str:
    # The end of a trace says what went wrong.
    cut = len(test.detail) > limits.TRACE_CHARACTERS
    detail = f"[…]\n{test.detail[-limits.TRACE_CHARACTERS :]}" if cut else test.detail
    return f"{test.name}: {test.message}\n{detail}".strip()
