"""An experiment's verdict, recomputed from its record."""

from collections.abc import Mapping
from typing import Any

from apex_refinery.engine.trial import Control, Trial
from apex_refinery.engine.verdicts.design import Design
from apex_refinery.engine.verdicts.verdict import Verdict, decide

COUNTS = ("passed", "failed", "errors")


def _design_of(record: Mapping[str, Any]) -> Design:
    cases = record["cases"]
    stated = {key: value for key, value in record["design"].items() if key in Design.__struct_fields__}
    derived = {
        "variants": list(record["variants"]),
        "cases": [case["id"] for case in cases],
        "regression_cases": [case["id"] for case in cases if case["role"] == "regression"],
        "target_cases": [case["id"] for case in cases if case["target"]],
    }
    return Design.from_json(stated | derived)


def recomputed(record: Mapping[str, Any]) -> tuple[Verdict | None, str | None]:
    """What the trials show, and how the record's own statement differs from that, if it does."""
    try:
        controls = [Control.from_json(control) for control in record["controls"]]
        verdict = decide(_design_of(record), map(Trial.from_json, record["trials"]), controls)
    except (TypeError, ValueError, ArithmeticError) as error:
        return None, f"no verdict can be computed from it ({error})"
    return verdict, _disagreement(record, verdict)


def _disagreement(record: Mapping[str, Any], verdict: Verdict) -> str | None:
    for key in ("verdict", "winner", "leader"):
        if record[key] != getattr(verdict, key):
            return f"it states the {key} {record[key]}, and its trials give {getattr(verdict, key)}"
    for name, summary in verdict.variants.items():
        if any(record["variants"][name][key] != getattr(summary, key) for key in COUNTS):
            return f"the counts that it states for {name} are not those of its trials"
    return None
