"""What a proposal must say before it can be approved, and the flags that say it."""

from collections.abc import Iterable

from apex_refinery.repository.record_types import ProposalRecord

_FLAG_FOR = {
    "evidence": "--evidence",
    "root_cause": "--root-cause",
    "patch_summary": "--patch-summary",
    "regression_test": "--regression-test",
    "verification": "--verify",
}


def missing_from(record: ProposalRecord) -> list[str]:
    given = record.replace(regression_test=record.regression_test or record.no_regression_test)
    return [name for name in _FLAG_FOR if not getattr(given, name)]


def flags_for(missing: Iterable[str]) -> str:
    return " ".join(f"{_FLAG_FOR[name]} TEXT" for name in missing)
