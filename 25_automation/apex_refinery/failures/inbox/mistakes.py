"""Filing captures as mistakes, in two steps: show the exact text, then commit only that text."""

from collections.abc import Sequence
from pathlib import Path

from apex_refinery.changes.proposals.records import id_stem, named_by_content
from apex_refinery.changes.proposals.targets import Target
from apex_refinery.checks.check import require_sound_repository
from apex_refinery.common import yaml_io
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.failures.capture.captures import Capture
from apex_refinery.failures.inbox.intake import open_governed, select_captures
from apex_refinery.failures.inbox.unfiled import Inbox, PendingCapture
from apex_refinery.repository.changes import ChangeDraft, NewRecord, save_change, will_commit
from apex_refinery.repository.record_types import CaptureRef, MistakeRecord
from apex_refinery.repository.session import Notify
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.views.memory import memory_key
from apex_refinery.repository.workspace import Workspace

# For each kind of capture, the labels of its text and of its context.
_LABELS = {
    "correction": ("The user said", "The agent had said"),
    "tool_error": ("A tool said", "The agent had run"),
    "interruption": ("The user stopped the agent", ""),
    "test_failure": ("The run said", "Its output"),
}


class MistakePreview(Struct):
    capture: str
    id: str
    path: str
    text: str
    commit: str | None = None


def show(folder: Path, ids: Sequence[str], notify: Notify) -> list[MistakePreview]:
    """The records that filing would add."""
    with open_governed(folder, notify, dry_run=True) as workspace:
        waiting = [it for it in select_captures(workspace, ids) if it.target or it.capture.id in ids]
        records = {it.capture.id: _record(workspace, it) for it in waiting}
        return [MistakePreview(id, it.id, it.path, it.text) for id, it in records.items()]


def file_agreed(
    folder: Path, agreed: Sequence[MistakePreview], commit: bool | None, notify: Notify
) -> list[MistakePreview]:
    """Files the records that the user has seen, in one change for each skill."""
    with open_governed(folder, notify, to_write=True) as workspace:
        commit = will_commit(workspace.repository, commit)
        require_sound_repository(workspace, "mistake")
        batches: dict[str, tuple[Target, dict[str, NewRecord]]] = {}
        for shown, waiting in zip(
            agreed, select_captures(workspace, [it.capture for it in agreed]), strict=True
        ):
            target, record = _target(waiting), _record(workspace, waiting)
            if record.text != shown.text:
                raise Refusal(f"{shown.capture} changed after it was shown.", "Rerun, and read it again.")
            batches.setdefault(memory_key(target.about), (target, {}))[1][shown.capture] = record
        require_views_in_sync(workspace.repository, workspace.views, notify, commit=commit, dry_run=False)
        return [it for batch in batches.values() for it in _save(workspace, *batch, commit, notify)]


def _save(
    workspace: Workspace, target: Target, records: dict[str, NewRecord], commit: bool, notify: Notify
) -> list[MistakePreview]:
    title = f"note {count(len(records), 'captured mistake')} of {id_stem(target.name)}"
    draft = ChangeDraft("mistake", title, f"N{title[1:]}", memory_key(target.about), list(records.values()))
    saved = save_change(workspace.repository, draft, notify, commit=commit)
    for id in records:
        Inbox(workspace).remove(id)
    return [MistakePreview(id, it.id, it.path, it.text, saved.commit) for id, it in records.items()]


def _target(waiting: PendingCapture) -> Target:
    if waiting.target is None:
        id, skill = waiting.capture.id, one_line(waiting.capture.skill or "", 80)
        raise ApexError(
            f"{id} is about {skill}, which names no governed skill, or more than one.",
            f"Bring that skill into this repository, or run `apex capture --dismiss {id}`.",
        )
    return waiting.target


def _record(workspace: Workspace, waiting: PendingCapture) -> NewRecord:
    # The inbox is plain files, which a user may have edited.
    it, target = Capture(*(text and redact(text) for text in waiting.capture.as_tuple())), _target(waiting)
    labelled = zip(_LABELS.get(it.kind, ()), (it.text, it.context), strict=False)
    mistake = MistakeRecord(
        subject=target.about,
        source="test" if it.kind == "test_failure" else "mistake",
        failure=it.text,
        evidence=[f"{label} ({it.place}): {text}" for label, text in labelled if text],
        capture=CaptureRef(it.id, it.kind, it.place, it.at, it.prompt),
    )
    record = named_by_content(workspace.repository, "MIS", target.name, mistake)
    if "capture" not in yaml_io.load(record.text):
        raise ApexError(
            f"{workspace.repository.catalog['mistake'].template} leaves out the field `capture`.",
            "Remove that template and the mistake schema, and run `apex init` to write the current ones.",
        )
    return record
