"""From the inbox into git, in two steps: show the exact text, then file that text and no other."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from apex_refinery.base import yaml_io
from apex_refinery.base.errors import ApexError, Refusal
from apex_refinery.base.redaction import redact
from apex_refinery.base.text import count, one_line
from apex_refinery.capture.captures import Capture
from apex_refinery.checks.check import require_sound_repository
from apex_refinery.checks.inspection import Inspection
from apex_refinery.intake.capturing import chosen, opened
from apex_refinery.intake.waiting import Waiting, inbox_of
from apex_refinery.proposals.authoring import id_stem, named_by_content
from apex_refinery.proposals.targets import Target
from apex_refinery.store.changes import Draft, NewRecord, save_change, will_commit
from apex_refinery.store.session import Notify
from apex_refinery.store.sync import require_views_in_sync
from apex_refinery.store.views.memory import memory_key

# What the quote is, and what its context is.
_LABELS = {
    "correction": ("The user said", "The agent had said"),
    "tool_error": ("A tool said", "The agent had run"),
    "interruption": ("The user stopped the agent", ""),
    "test_failure": ("The run said", "Its output"),
}


class Shown(NamedTuple):
    capture: str
    id: str
    path: str
    text: str
    commit: str | None = None


def show(folder: Path, ids: Sequence[str], notify: Notify) -> list[Shown]:
    """The records that filing would add."""
    with opened(folder, notify, dry_run=True) as inspection:
        waiting = [it for it in chosen(inspection, ids) if it.target or it.capture.id in ids]
        return [Shown(it.capture.id, *_record(inspection, it)[1:]) for it in waiting]


def file_agreed(folder: Path, agreed: Sequence[Shown], commit: bool | None, notify: Notify) -> list[Shown]:
    """One change for each skill."""
    with opened(folder, notify, to_write=True) as inspection:
        commit = will_commit(inspection.repository, commit)
        require_sound_repository(inspection, "mistake")
        batches: dict[str, tuple[Target, dict[str, NewRecord]]] = {}
        for shown, waiting in zip(agreed, chosen(inspection, [it.capture for it in agreed]), strict=True):
            target, record = _target(waiting), _record(inspection, waiting)
            if record.text != shown.text:
                raise Refusal(f"{shown.capture} changed after it was shown.", "Rerun, and read it again.")
            batches.setdefault(memory_key(target.about), (target, {}))[1][shown.capture] = record
        require_views_in_sync(inspection.repository, inspection.views, notify, commit=commit, dry_run=False)
        return [it for batch in batches.values() for it in _save(inspection, *batch, commit, notify)]


def _save(
    inspection: Inspection, target: Target, records: dict[str, NewRecord], commit: bool, notify: Notify
) -> list[Shown]:
    title = f"note {count(len(records), 'captured mistake')} of {id_stem(target.name)}"
    draft = Draft("mistake", title, f"N{title[1:]}", memory_key(target.about), list(records.values()))
    saved = save_change(inspection.repository, draft, notify, commit=commit)
    for id in records:
        inbox_of(inspection).remove(id)
    return [Shown(id, *record[1:], saved.commit) for id, record in records.items()]


def _target(waiting: Waiting) -> Target:
    if waiting.target is None:
        id, skill = waiting.capture.id, one_line(waiting.capture.skill or "", 80)
        raise ApexError(
            f"{id} is about {skill}, which is not the name of one governed skill.",
            f"Bring that skill into this repository, or run `apex capture --dismiss {id}`.",
        )
    return waiting.target


def _record(inspection: Inspection, waiting: Waiting) -> NewRecord:
    # The inbox is plain files, which a user may have edited.
    it, target = Capture._make(text and redact(text) for text in waiting.capture), _target(waiting)
    labelled = zip(_LABELS.get(it.kind, ()), (it.text, it.context), strict=False)
    values = {
        "subject": target.about,
        "source": "test" if it.kind == "test_failure" else "mistake",
        "failure": it.text,
        "evidence": [f"{label} ({it.place}): {text}" for label, text in labelled if text],
        "capture": {key: getattr(it, key) for key in ("id", "kind", "place", "at", "prompt")},
    }
    record = named_by_content(inspection.repository, "mistake", "MIS", target, values)
    if "capture" not in yaml_io.load(record.text):
        raise ApexError(
            f"{inspection.repository.catalog['mistake'].template} leaves out the field `capture`.",
            "Remove that template and the mistake schema, and run `apex init` to lay the present ones.",
        )
    return record
