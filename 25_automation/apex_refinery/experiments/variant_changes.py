"""What each variant of a finished experiment changed."""

import json

from apex_refinery.common.structs import Struct
from apex_refinery.repository.experiment_record import ExperimentRecord, RecordedVariant
from apex_refinery.repository.record_types import ProposalRecord
from apex_refinery.repository.workspace import Workspace


class VariantChange(Struct):
    diff: str
    """Unified, without the version bump that a promotion adds."""
    notes: list[str]
    """What differs besides the files, or why there is no diff."""


def variant_changes(workspace: Workspace, record: ExperimentRecord) -> dict[str, VariantChange]:
    (_, baseline), *others = record.variants.items()
    return {name: _change(workspace, baseline, it) for name, it in others}


def _change(workspace: Workspace, baseline: RecordedVariant, variant: RecordedVariant) -> VariantChange:
    edit, notes = variant.edit, []
    if variant.proposal and variant.proposal in workspace.records.proposals:
        edit = workspace.repository.read_record(ProposalRecord, variant.proposal).edit
    if variant.digest is None:
        notes.append("It ran with no skill at all.")
    elif variant.digest == baseline.digest:
        notes.append("Its files are the baseline's.")
    elif edit is None:
        notes.append("Its edit is no longer on record.")
    before, after = (
        {"model": it.model, "selector": it.selector or None, **it.settings} for it in (baseline, variant)
    )
    for key in (key for key in before | after if before.get(key) != after.get(key)):
        notes.append(f"Its {key} is {_setting(after.get(key))}, against {_setting(before.get(key))}.")
    return VariantChange(edit.diff if edit else "", notes)


def _setting(value: object) -> str:
    return "the default" if value is None else json.dumps(value, ensure_ascii=False)
