"""The cases and trials of an experiment's record, cut down until they fit in one."""

from collections.abc import Iterator
from typing import Any

from msgspec import to_builtins

from apex_refinery.common import flow, limits
from apex_refinery.common.errors import Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.engine.trial import Trial
from apex_refinery.engine.values import to_json
from apex_refinery.experiments.hooks import hooks_of_record
from apex_refinery.repository.experiment_record import ExperimentRecord


class FittedRecord(Struct):
    record: ExperimentRecord
    text: str
    """Its rows, one to a line."""


def fitted(whole: ExperimentRecord, room: int) -> FittedRecord:
    """As much as fits in `room` bytes. What a verdict is computed from is never cut."""
    for record in _ever_shorter(whole):
        rows = {"cases": to_builtins(record.cases), "trials": list(map(trial_row, record.trials))}
        rows |= {key: to_builtins(getattr(record, key)) for key in hooks_of_record(record).record_blocks}
        optional = ("scripts", "attached", "earlier_runs")
        rows |= {key: to_builtins(it) for key in optional if (it := getattr(record, key))}
        text = "".join(flow.rows(*block) for block in rows.items())
        if len(text.encode()) <= room:
            return FittedRecord(record, text)
    raise Refusal(
        f"The result is too large for a record, which holds {limits.RECORD_BYTES // limits.MEGABYTE} MB.",
        "Start it again with fewer cases, variants or rounds.",
    )


def _ever_shorter(record: ExperimentRecord) -> Iterator[ExperimentRecord]:
    trials, warnings = record.trials, record.warnings
    # A very large run keeps less of each output, so that its record stays readable.
    width = min(limits.TRIAL_OUTPUT_CHARACTERS, limits.RECORD_BYTES // 16 // max(len(trials), 1))
    yield record.replace(trials=[it.replace(output=_cut(it.output, width)) for it in trials])
    warning = "To fit in a record, its trials keep only their failed checks, without the details."
    yield record.replace(
        trials=[_with_failed_checks(it, width) for it in trials], warnings=[*warnings, warning]
    )
    yield record.replace(
        cases=[case.replace(prompt="") for case in record.cases],
        trials=[it.replace(output="…", checks=(), error=it.error and "…") for it in trials],
        warnings=[*warnings, "To fit in a record, it keeps no prompts, outputs or checks."],
    )


def _with_failed_checks(trial: Trial, width: int) -> Trial:
    failed = tuple(it.replace(detail="") for it in trial.checks if not it.passed)
    error = trial.error and _cut(trial.error, width)
    return trial.replace(output=_cut(trial.output, width), checks=failed, error=error)


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[:width] + "…"


def trial_row(trial: Trial) -> dict[str, Any]:
    """As a record stores it."""
    fields = trial.as_dict().items()
    return {key: to_json(it) for key, it in fields if not (it is None or it is False)}
