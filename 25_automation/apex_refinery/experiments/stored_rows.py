"""The cases and trials of an experiment's record, cut down until they fit in one."""

from collections.abc import Iterator, Sequence
from typing import Any

from apex_refinery.common import flow, limits
from apex_refinery.common.errors import Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.engine.trial import Trial
from apex_refinery.engine.values import to_json

Rows = dict[str, list[dict[str, Any]]]


class Stored(Struct):
    rows: Rows
    text: str
    warning: str | None


def fitted(cases: list[dict[str, Any]], trials: Sequence[Trial], others: Rows, room: int) -> Stored:
    """As much as fits in `room` bytes. What a verdict is computed from is never cut."""
    for kept_cases, kept_trials, warning in _ever_shorter(cases, trials):
        rows = {"cases": kept_cases, "trials": list(map(_row, kept_trials)), **others}
        text = "".join(flow.rows(*block) for block in rows.items())
        if len(text.encode()) <= room:
            return Stored(rows, text, warning)
    raise Refusal(
        f"The result is too large for a record, which holds {limits.RECORD_BYTES // limits.MEGABYTE} MB.",
        "Start it again with fewer cases, variants or rounds.",
    )


def _ever_shorter(
    cases: list[dict[str, Any]], trials: Sequence[Trial]
) -> Iterator[tuple[list[dict[str, Any]], Iterator[Trial], str | None]]:
    # A very large run keeps less of each output, so that its record stays readable.
    width = min(limits.TRIAL_OUTPUT_CHARACTERS, limits.RECORD_BYTES // 16 // max(len(trials), 1))
    yield cases, (it.replace(output=_cut(it.output, width)) for it in trials), None
    yield (
        cases,
        (_with_failed_checks(it, width) for it in trials),
        "To fit in a record, its trials keep only their failed checks, without the details.",
    )
    yield (
        [case | {"prompt": ""} for case in cases],
        (it.replace(output="…", checks=(), error=it.error and "…") for it in trials),
        "To fit in a record, it keeps no prompts, outputs or checks.",
    )


def _with_failed_checks(trial: Trial, width: int) -> Trial:
    failed = tuple(it.replace(detail="") for it in trial.checks if not it.passed)
    error = trial.error and _cut(trial.error, width)
    return trial.replace(output=_cut(trial.output, width), checks=failed, error=error)


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[:width] + "…"


def _row(trial: Trial) -> dict[str, Any]:
    fields = trial.as_dict().items()
    return {key: to_json(it) for key, it in fields if not (it is None or it is False)}
