"""`apex redact`: put a tombstone in place of private text."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from apex_refinery.base import flow, yaml_io
from apex_refinery.base.errors import ApexError, Refusal
from apex_refinery.base.redaction import redact as without_secrets
from apex_refinery.base.text import one_line
from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.experiments import run_folders
from apex_refinery.proposals.request import clean_text
from apex_refinery.store.catalog import RECORD_KINDS
from apex_refinery.store.changes import Draft, save_change, will_commit
from apex_refinery.store.facts import Redacted
from apex_refinery.store.files import content_hash
from apex_refinery.store.session import Notify
from apex_refinery.store.sync import require_views_in_sync
from apex_refinery.store.tombstones import COMPANIONS, TOMBSTONE, free_text_of, with_free_text
from apex_refinery.store.transaction import Rewrite

# Unless its text is named, an edit stays whole: without it the proposal could not be promoted.
_OF_THE_EDIT = ("edit.diff", "hunks.*.inserts")
_TELLING_LENGTH = 12


class Redaction(NamedTuple):
    id: str | None
    """None where nothing was left to redact."""
    record: str
    files: list[str]
    also_in: list[str]
    """Other records that hold some of the same text."""
    commit: str | None = None
    branch: str | None = None


def redact(
    folder: Path,
    id: str,
    reason: str,
    notify: Notify,
    *,
    texts: Sequence[str] = (),
    commit: bool | None = None,
    dry_run: bool = False,
) -> Redaction:
    """With no `texts`, all of the record's free text goes."""
    reason = without_secrets(clean_text(reason))
    if not (reason and all(map(str.strip, texts))):
        raise ApexError("The reason, or a text to redact, is empty.", "Say why: --reason TEXT.")
    if any(text in reason for text in texts):
        raise ApexError("The reason repeats the private text.", "Say why without it.")
    with inspecting(folder, notify, to_write=True, dry_run=dry_run) as inspection:
        repository, kind = inspection.repository, _kind_of(inspection, id)
        commit = will_commit(repository, commit, dry_run=dry_run)
        eraser = _Eraser(texts)
        files = dict(_redacted_files(inspection, kind, id, eraser))
        if not files and texts:
            raise ApexError(
                f"The free text of {id} does not hold that.", f"Copy it exactly from `apex show {id}`."
            )
        result = Redaction(
            None, id, list(files), list(_others_holding(inspection, eraser.erased, set(files)))
        )
        if not files:
            return result
        require_views_in_sync(repository, inspection.views, notify, commit=commit, dry_run=dry_run)
        saved = save_change(
            repository, _draft(inspection, kind, id, reason, files), notify, commit=commit, dry_run=dry_run
        )
    if not dry_run:
        for copies in (
            repository.worktree.state_dir / "cache",
            run_folders.folder_of(repository.worktree, id),
        ):
            shutil.rmtree(copies, ignore_errors=True)
    return result._replace(id=saved.change, commit=saved.commit, branch=saved.branch)


class _Eraser:
    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = list(dict.fromkeys(it for text in texts for it in (text, one_line(text))))
        self.erased: set[str] = set()

    def __call__(self, place: str, text: str) -> str:
        if not self.texts:
            if text == TOMBSTONE or place.endswith(_OF_THE_EDIT):
                return text
            self.erased.add(text)
            return TOMBSTONE
        for private in self.texts:
            text = _without_cut_off(text.replace(private, TOMBSTONE), private)
            self.erased.add(private)
        return text


def _without_cut_off(text: str, private: str) -> str:
    """A summary can end in the middle of the text."""
    sizes = range(min(len(private), len(text)), 3, -1) if text.endswith("…") else ()
    size = next((size for size in sizes if text.endswith(private[:size] + "…")), 0)
    return text[: -size - 1] + TOMBSTONE if size else text


def _kind_of(inspection: Inspection, id: str) -> str:
    records = inspection.records
    records.require_readable()
    if id in records.decisions.protected_cases:
        raise Refusal(
            f"{id} is a protected case, and could not run again.",
            f"Retire it first: `apex approve {id} --retire`.",
        )
    for kind in filter(free_text_of, RECORD_KINDS):
        if any(item.state == "sound" and item.id == id for item in records.items[kind]):
            return kind
    if inspection.was_reverted(id):
        raise ApexError(
            f"{id} was reverted.", "Only git history and the ledger hold it. Edit its rows' summary there."
        )
    raise ApexError(
        f"No record with free text has the id '{one_line(id, 80)}'.", "Give the whole id, from `apex list`."
    )


def _redacted_files(
    inspection: Inspection, kind: str, id: str, eraser: _Eraser
) -> Iterator[tuple[str, bytes]]:
    """The record, its other files, and the summaries of the changes that filed it."""
    repository = inspection.repository
    path = repository.path_of(kind, id)
    filings = inspection.records.added_by.get(path, [])
    is_changed = False
    for each_kind, each in [(kind, id), *(("change", it["id"]) for it in filings)]:
        record = repository.read_record(each_kind, each)
        if (left := with_free_text(each_kind, record, eraser)) != record:
            is_changed = True
            yield repository.path_of(each_kind, each), _spelled(each_kind, left)
    for suffix, tombstone in COMPANIONS.items():
        companion = repository.path_of(kind, id, suffix)
        text = (
            repository.text(companion, is_record=True) if companion in inspection.records.added_by else None
        )
        holds_it = (
            is_changed or not eraser.texts or any(flow.flow(it)[1:-1] in (text or "") for it in eraser.texts)
        )
        if text is not None and text.encode() != tombstone and holds_it:
            yield companion, tombstone


def _spelled(kind: str, record: dict[str, Any]) -> bytes:
    long = ("cases", "trials") if kind == "experiment" else ()
    head = yaml_io.dump({key: value for key, value in record.items() if key not in long})
    return (head + "".join(flow.rows(key, record[key]) for key in long)).encode()


def _others_holding(inspection: Inspection, erased: set[str], done: set[str]) -> Iterator[str]:
    telling = {text.strip().partition("\n")[0][:40] for text in erased}
    spellings = {
        it
        for text in telling
        if len(text) >= _TELLING_LENGTH or (text in erased and len(erased) <= 2)
        for it in (text, flow.flow(text)[1:-1], text.replace("'", "''"))
    }
    for kind in filter(free_text_of, RECORD_KINDS):
        for item in inspection.records.items[kind] if spellings else ():
            text = "" if item.path in done else inspection.repository.text(item.path, is_record=True) or ""
            if any(it in text for it in spellings):
                yield item.id


def _draft(inspection: Inspection, kind: str, id: str, reason: str, files: dict[str, bytes]) -> Draft:
    before = {path: str(inspection.files.fingerprint(path)) for path in files}
    subject = inspection.repository.read_record(kind, id).get("subject")
    return Draft(
        action="redact",
        title=f"redact {id}",
        summary=f"Redact {id}. {reason}",
        subject=subject["path"] if isinstance(subject, dict) else subject,
        edits={path: Rewrite(data, before[path]) for path, data in files.items()},
        redacts=[
            Redacted(path=path, before=before[path], after=content_hash(data)) for path, data in files.items()
        ],
    )
