"""What an ablation found, as parts that a person can read."""

import math
from collections.abc import Iterator
from itertools import groupby

from apex_refinery.changes.provenance.line_labels import PartStatus
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.engine.verdicts.statistics import Tally
from apex_refinery.experiments.ablation.plans import AblationPlan
from apex_refinery.experiments.ablation.schedule import AblationOutcome, Group, LabelledGroup

_BYTES_PER_TOKEN = 4


class AblatedPart(Struct, kw_only=True):
    path: str
    lines: tuple[int, int]
    status: PartStatus
    tokens: int
    """An estimate."""
    text: str
    """Its start, on one line."""
    cases: tuple[str, ...] = ()
    with_it: Tally | None = None
    without_it: Tally | None = None
    added_by: str | None = None
    """The proposal, if one added all of it."""


class Deletion(Struct, kw_only=True):
    """What `--propose` did."""

    proposal: str | None = None
    experiment: str | None = None
    verdict: str | None = None
    meets_policy: bool = False
    """A proposal was filed, and has whatever evidence the skill's policy wants."""
    notes: tuple[str, ...] = ()


class AblationResult(Struct, kw_only=True):
    skill: str
    runner: str
    model: str | None
    parts: list[AblatedPart]
    cases: int
    failing: list[str]
    """The cases that mostly fail with the whole skill. They cannot show that a part is needed."""
    left_out: list[str]
    trials: int
    deletion: Deletion | None = None


def parts_of(plan: AblationPlan, outcome: AblationOutcome) -> Iterator[tuple[Group, AblatedPart]]:
    """Neighbours in a section that share a label are one part. An untested bare heading is left out."""
    labels = {number: it for it in outcome.labelled for number in it.passages}

    def kinship(number: int) -> tuple[int, LabelledGroup | None]:
        return plan.design.sections[number], labels.get(number)

    for (_, label), members in groupby(range(len(plan.passages)), kinship):
        group = tuple(members)
        if label or not all(plan.passages[it].is_heading for it in group):
            yield group, _part(plan, group, label)


def _part(plan: AblationPlan, group: Group, label: LabelledGroup | None) -> AblatedPart:
    first, last = plan.passages[group[0]], plan.passages[group[-1]]
    text = plan.files[first.file].text_of(first.first, last.last)
    origins = {plan.passages[it].added_by for it in group}
    part = AblatedPart(
        path=plan.subject.prefix + first.file,
        lines=(first.first, last.last),
        status="untested",
        tokens=math.ceil(len(text.encode(errors="replace")) / _BYTES_PER_TOKEN),
        text=one_line(redact(text), 200),
        added_by=origins.pop() if len(origins) == 1 else None,
    )
    if label is None:
        return part
    return part.replace(
        status=label.status, cases=label.cases, with_it=label.with_it, without_it=label.without_it
    )
