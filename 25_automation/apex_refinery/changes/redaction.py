"""`apex redact`: put a tombstone in place of private text."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from apex_refinery.changes import case_sets
from apex_refinery.changes.proposals.request import clean_text
from apex_refinery.changes.proposals.targets import Target
from apex_refinery.common import flow, yaml_io
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.files import content_hash
from apex_refinery.common.redaction import redact as without_secrets
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode_output, one_line
from apex_refinery.repository import run_folders
from apex_refinery.repository.catalog import RECORD_KINDS
from apex_refinery.repository.changes import ChangeDraft, save_change, will_commit
from apex_refinery.repository.items import CatalogItem, stem_of
from apex_refinery.repository.record_types import RedactedFile
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.tombstones import COMPANIONS, TOMBSTONE, free_text_of, with_free_text
from apex_refinery.repository.transaction import Rewrite
from apex_refinery.repository.workspace import Workspace, open_workspace

_EDIT_FIELDS = ("edit.diff", "hunks.*.inserts")
_DISTINCTIVE_LENGTH = 12


class Redaction(Struct):
    id: str | None
    """None where nothing was left to redact."""
    record: str
    files: list[str]
    also_in: list[str]
    """Other records that hold some of the same text."""
    stays_in: list[str]
    """The skill's own files that hold some of it, and records that do so outside their free text."""
    kept: list[str]
    """The fields that were left, because the proposal could not be promoted without them."""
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
    with open_workspace(folder, notify, to_write=True, dry_run=dry_run) as workspace:
        repository, kind = workspace.repository, _kind_of(workspace, id)
        commit = will_commit(repository, commit, dry_run=dry_run)
        eraser = _Eraser(texts, _needed_fields(workspace, id))
        files = dict(_redacted_files(workspace, kind, id, eraser)) if kind else {}
        rows = _reverted_rows(workspace, id, eraser)
        if texts and not (files or rows):
            raise ApexError(
                f"The free text of {id} does not hold that.", f"Copy it exactly from `apex show {id}`."
            )
        draft = _draft(workspace, kind, id, reason, files)
        run = run_folders.folder_of(repository.worktree, id).relative_to(repository.worktree.state_dir)
        draft.redacts_rows, draft.discards = rows, ["cache", run.as_posix()]
        also_in, stays_in = _other_copies(workspace, eraser.erased, draft)
        result = Redaction(None, id, [*files, *rows], also_in, stays_in, sorted(eraser.kept))
        if not (files or rows):
            return result
        require_views_in_sync(repository, workspace.views, notify, commit=commit, dry_run=dry_run)
        saved = save_change(repository, draft, notify, commit=commit, dry_run=dry_run)
    if not dry_run:
        # A second time, because closing the workspace saves the caches.
        shutil.rmtree(repository.worktree.state_dir / "cache", ignore_errors=True)
    return result.replace(id=saved.change, commit=saved.commit, branch=saved.branch)


class _Eraser:
    def __init__(self, texts: Sequence[str], needed: tuple[str, ...]) -> None:
        self.texts = list(dict.fromkeys(it for text in texts for it in (text, one_line(text))))
        self._needed = needed
        self.erased: set[str] = set()
        self.kept: set[str] = set()

    def __call__(self, place: str, text: str) -> str:
        if not self.texts:
            if place.endswith(self._needed):
                self.kept.add("edit" if "edit." in place else place)
            if text == TOMBSTONE or place.endswith(self._needed):
                return text
            self.erased.add(text)
            return TOMBSTONE
        for private in self.texts:
            # An earlier tombstone is matched whole, so that nothing is found inside it.
            either = "|".join(map(re.escape, sorted((TOMBSTONE, private), key=len, reverse=True)))
            text = _without_cut_off(re.sub(either, TOMBSTONE, text), private)
            self.erased.add(private)
        return text


def _without_cut_off(text: str, private: str) -> str:
    """A summary can end in the middle of the text."""
    sizes = range(min(len(private), len(text)), 3, -1) if text.endswith("…") else ()
    size = next((size for size in sizes if text.endswith(private[:size] + "…")), 0)
    return text[: -size - 1] + TOMBSTONE if size else text


def _needed_fields(workspace: Workspace, id: str) -> tuple[str, ...]:
    """The fields that a promotion takes its edit and cases from. They stay, unless their text is named."""
    proposal = workspace.records.proposals.get(id)
    subject = proposal and workspace.inventory.subjects.get(proposal.subject.path or "")
    if proposal and subject and proposal in workspace.records.open_proposals:
        target = Target(proposal.subject, subject)
        with suppress(ApexError):
            located = case_sets.regression_cases(workspace, target, id)
            return (*_EDIT_FIELDS, *["regression_test"] * any(it.origin == id for it in located))
    return _EDIT_FIELDS


def _reverted_rows(workspace: Workspace, id: str, eraser: _Eraser) -> list[str]:
    """The ledger outlasts a revert, and so does the summary in it."""
    rows = (it for it in workspace.reverted_rows.values() if id == it["id"] or id in it["records"])
    return [it["id"] for it in rows if eraser("summary", it["summary"]) != it["summary"]]


def _kind_of(workspace: Workspace, id: str) -> str | None:
    """None for a record that was reverted."""
    records = workspace.records
    records.require_readable()
    if id in records.decisions.protected_cases:
        raise Refusal(
            f"{id} is a protected case, and could not run again.",
            f"Retire it first: `apex approve {id} --retire --reason TEXT`.",
        )
    for kind in filter(free_text_of, RECORD_KINDS):
        if any(item.state == "sound" and item.id == id for item in records.items[kind]):
            return kind
    if workspace.was_reverted(id) or id in workspace.reverted_rows:
        return None
    if id in {stem_of(path) for path in records.adopted}:
        raise ApexError(f"{id} was kept by hand.", "Take the text out of its file yourself.")
    raise ApexError(
        f"No record with free text has the id '{one_line(id, 80)}'.", "Give the whole id, from `apex list`."
    )


def _redacted_files(workspace: Workspace, kind: str, id: str, eraser: _Eraser) -> Iterator[tuple[str, bytes]]:
    """The record, its other files, and the summaries of the changes that filed it."""
    repository = workspace.repository
    path = repository.path_of(kind, id)
    filings = workspace.records.added_by.get(path, [])
    is_changed = False
    for each_kind, each in [(kind, id), *(("change", it.id) for it in filings)]:
        record = repository.read_document(each_kind, each)
        if (left := with_free_text(each_kind, record, eraser)) != record:
            is_changed = True
            yield repository.path_of(each_kind, each), _as_yaml(each_kind, left)
    for suffix, tombstone in COMPANIONS.items():
        companion = repository.path_of(kind, id, suffix)
        text = repository.text(companion, is_record=True) if companion in workspace.records.added_by else None
        if text is None or text.encode() == tombstone:
            continue
        if is_changed or not eraser.texts or any(flow.flow(it)[1:-1] in text for it in eraser.texts):
            yield companion, tombstone


def _as_yaml(kind: str, record: dict[str, Any]) -> bytes:
    long = ("cases", "trials") if kind == "experiment" else ()
    head = yaml_io.dump({key: value for key, value in record.items() if key not in long})
    return (head + "".join(flow.rows(key, record[key]) for key in long)).encode()


def _draft(
    workspace: Workspace, kind: str | None, id: str, reason: str, files: dict[str, bytes]
) -> ChangeDraft:
    before = {path: str(workspace.files.fingerprint(path)) for path in files}
    subject = workspace.repository.read_document(kind, id).get("subject") if kind else None
    return ChangeDraft(
        action="redact",
        title=f"redact {id}",
        summary=f"Redact {id}. {reason}",
        subject=subject["path"] if isinstance(subject, dict) else subject,
        edits={path: Rewrite(data, before[path]) for path, data in files.items()},
        redacts=[RedactedFile(path, before[path], content_hash(data)) for path, data in files.items()],
    )


def _other_copies(workspace: Workspace, erased: set[str], draft: ChangeDraft) -> tuple[list[str], list[str]]:
    """Where else the text is: the ids that can be redacted too, and the paths that cannot."""
    spellings, ids, paths = _spellings(workspace, erased), list[str](), list[str]()
    for kind, item in _records_holding(workspace, spellings):
        if item.path not in draft.edits:
            record = workspace.repository.read_document(kind, item.id)
            left = with_free_text(
                kind, record, lambda _, text: TOMBSTONE if _holds(text, spellings) else text
            )
            ids += [item.id] * (left != record)
            paths += [item.path] * _holds(flow.flow(left), spellings)
    rows = workspace.reverted_rows.items()
    ids += [id for id, row in rows if id not in draft.redacts_rows and _holds(row["summary"], spellings)]
    if subject := workspace.inventory.subjects.get(draft.subject or ""):
        files = as_it_stands(workspace.inventory, subject).files.items()
        paths += [subject.prefix + name for name, data in files if _holds(decode_output(data), spellings)]
    return ids, paths


def _spellings(workspace: Workspace, erased: set[str]) -> set[str]:
    """The start of each text, as files may spell it. Ids and short texts would match everywhere."""
    openings = {text.strip().partition("\n")[0][:40] for text in erased}
    known = {id[:40] for id in workspace.records.proposals}
    usable = (it for it in openings - known if it and (len(it) >= _DISTINCTIVE_LENGTH or len(erased) <= 2))
    return {it for text in usable for it in (text, flow.flow(text)[1:-1], text.replace("'", "''"))}


def _holds(text: str, spellings: set[str]) -> bool:
    return any(it in text for it in spellings)


def _records_holding(workspace: Workspace, spellings: set[str]) -> Iterator[tuple[str, CatalogItem]]:
    for kind in filter(free_text_of, RECORD_KINDS) if spellings else ():
        for item in (it for it in workspace.records.items[kind] if it.state == "sound"):
            if _holds(workspace.repository.text(item.path, is_record=True) or "", spellings):
                yield kind, item
