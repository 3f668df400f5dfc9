"""What a proposal must say before it can be approved, and the flags that say it."""

from collections.abc import Iterable, Mapping
from typing import Any

_FLAG_FOR = {
    "evidence": "--evidence",
    "root_cause": "--root-cause",
    "patch_summary": "--patch-summary",
    "regression_test": "--regression-test",
    "verification": "--verify",
}


def missing_from(content: Mapping[str, Any]) -> list[str]:
    given = {**content, "regression_test": content["regression_test"] or content["no_regression_test"]}
    return [name for name in _FLAG_FOR if not given[name]]


def flags_for(missing: Iterable[str]) -> str:
    return " ".join(f"{_FLAG_FOR[name]} TEXT" for name in missing)
