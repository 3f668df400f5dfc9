"""Making a change: its records, the change record that names them, and its evidence packet."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from apex_refinery import __version__
from apex_refinery.common import layout
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.files import content_hash
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line, slug
from apex_refinery.repository import templates
from apex_refinery.repository.catalog import RECORD_KINDS, CatalogKind
from apex_refinery.repository.git import STATUS, nul_split
from apex_refinery.repository.items import CatalogItem
from apex_refinery.repository.originals import read_originals
from apex_refinery.repository.record_types import (
    Acceptance,
    ChangeRecord,
    ContextRef,
    EvidencePacket,
    GateOutcome,
    HashedFile,
    RecordRef,
    RedactedFile,
    RejectedDirective,
    StoredRecord,
    SubjectRef,
    WidgetPatch,
)
from apex_refinery.repository.records import Records
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify
from apex_refinery.repository.transaction import Action, Rewrite, perform
from apex_refinery.repository.views.stamp import REPOSITORY_WIDE_ACTIONS, remember_views, views_after


class NewRecord(Struct):
    kind: str
    id: str
    path: str
    text: str


@dataclass
class ChangeDraft:
    """A change before it has an id, a time and an author."""

    action: str
    title: str
    """For the commit message. It holds ids and slugs only, never a user's text."""
    summary: str
    subject: str | None = None
    records: Sequence[NewRecord] = ()
    accepts: Sequence[Acceptance] = ()
    adopts: Sequence[str] = ()
    laid: Mapping[str, bytes] = field(default_factory=dict)
    """Scaffold files. They are committed with the change, and may be edited afterwards."""
    untracked: Sequence[str] = ()
    checks: Sequence[GateOutcome] = ()
    context: ContextRef | None = None
    verify: Callable[[], None] = lambda: None
    edits: Mapping[str, Rewrite] = field(default_factory=dict)
    """Files that are not new records: a subject's, a manifest, or a record that is redacted."""
    rests_on: Sequence[str] = ()
    override: bool = False
    idempotency_key: str | None = None
    redacts: Sequence[RedactedFile] = ()
    redacts_rows: Sequence[str] = ()
    discards: Sequence[str] = ()
    """Folders of the untracked state to delete once the change is saved."""
    patches: Sequence[WidgetPatch] = ()
    rejected_directives: Sequence[RejectedDirective] = ()
    proves: Sequence[SubjectRef] = ()


class SavedChange(Struct):
    change: str
    commit: str | None
    branch: str | None
    files: dict[str, bytes]
    views: list[str]


def render_record(repository: Repository, record: StoredRecord) -> NewRecord:
    template, values = str(repository.catalog[record.KIND].template), record.as_document()
    source = repository.text_or_shipped(template)
    _require_no_value_lost(repository, template, source, values)
    text = templates.render_record(template, source, values)
    return NewRecord(record.KIND, record.id, repository.path_of(record.KIND, record.id), text)


def _require_no_value_lost(repository: Repository, path: str, source: str, values: Mapping[str, Any]) -> None:
    """A template from an older Apex would leave a newer field out, and no schema would notice."""
    shipped = repository.shipped_text(path)
    originals = read_originals(repository) if shipped not in (None, source) else None
    original = originals.files.get(path.removeprefix(repository.prefix)) if originals else None
    if shipped is None or original is None or original == shipped:
        return
    new = templates.values_used(shipped) - templates.values_used(original)
    if lost := sorted(name for name in new if values.get(name) and name not in source):
        raise ApexError(
            f"{path} is from an older Apex, and has no place for {', '.join(lost)}. Nothing was written.",
            "Run `apex init --upgrade`, then rerun.",
        )


def warm_up(repository: Repository, kind: str) -> None:
    """Compile the templates and schemas for this kind ahead of time. Saving reports any error."""
    with suppress(ApexError, Unreadable, OSError):
        commit_message(repository, kind, kind)
        for each in (repository.catalog[name] for name in (kind, "change", "evidence_packet")):
            templates.compile_template(str(each.template), repository.text_or_shipped(str(each.template)))
            for schema in repository.schemas_for(each):
                schema.compile()


def commit_message(repository: Repository, action: str, title: str) -> str:
    values = {"action": action, "summary": title}
    return templates.render(f"{layout.SETTINGS} (commit.message)", repository.settings.commit.message, values)


def will_commit(repository: Repository, commit: bool | None, *, dry_run: bool = False) -> bool:
    """Whether to commit, by the flag or else the setting. Refuses early where git could not."""
    wanted = repository.settings.commit.auto if commit is None else commit
    if wanted and not dry_run:
        repository.worktree.require_ready_to_commit()
    return wanted


def save_change(
    repository: Repository, draft: ChangeDraft, notify: Notify, *, commit: bool, dry_run: bool = False
) -> SavedChange:
    """Write `draft` in one transaction. The caller holds the lock, unless this is a dry run."""
    uncommitted = _uncommitted_items(repository) if commit and not dry_run else list
    change, packet = _change_and_packet(repository, draft)
    new = [*draft.records, packet, change]
    records = _records_with(repository, new, {**draft.laid, **_rewritten_items(draft)})
    branch = _branch_to_start(repository, draft, change.id) if commit else None
    keeps_views = draft.action in REPOSITORY_WIDE_ACTIONS or (
        repository.settings.views == "everywhere" if branch else repository.keeps_views_here()
    )
    keeps_views = keeps_views and not repository.settings.light
    views = views_after(repository, records, records.changes[change.id]) if keeps_views else None
    action = Action(
        summary=draft.title,
        commit=commit,
        views=views,
        views_message=commit_message(repository, "sync", "refresh the views"),
        message=commit_message(repository, draft.action, draft.title),
        files={**draft.laid, **{record.path: record.text.encode() for record in new}},
        rewrites=draft.edits,
        change_path=change.path,
        untracked=draft.untracked,
        branch=branch,
        discards=draft.discards,
        verify=draft.verify,
    )
    stale = [view.path for view in views.stale] if views else []
    if dry_run:
        return SavedChange(change.id, None, branch, action.files, stale)
    if paths := uncommitted():
        others = f" and {count(len(paths) - 1, 'other file')}" if paths[1:] else ""
        notify(f"Commit {paths[0]}{others} too: records and views may name them, and CI sees only commits.")
    records_commit = perform(repository, action, notify)
    repository.records = records
    if views:
        remember_views(repository, views)
    return SavedChange(change.id, records_commit, branch, action.files, stale)


def _rewritten_items(draft: ChangeDraft) -> dict[str, bytes]:
    if draft.action in ("init", "restore", "upgrade"):
        return {path: it.data for path, it in draft.edits.items() if it.data is not None}
    return {file.path: draft.edits[file.path].data or b"" for file in draft.redacts}


def _uncommitted_items(repository: Repository) -> Callable[[], list[str]]:
    """git lists them while the views are planned. Records that a change names are covered by it."""
    skipped = {*RECORD_KINDS, "skill"} - {"change"}
    kinds = [kind for name, kind in repository.catalog.items() if name not in skipped]
    status = repository.worktree.in_background(*STATUS, "-uall", "--", *(kind.folder for kind in kinds))
    return lambda: [
        row[3:] for row in nul_split(status()) if any(it.matcher().match(row[3:]) for it in kinds)
    ]


def _change_and_packet(repository: Repository, draft: ChangeDraft) -> tuple[NewRecord, NewRecord]:
    now, unique = datetime.now(UTC), secrets.token_hex(4)
    change_id = f"CHG-{now:%Y%m%d-%H%M%S}-{unique}"
    packet_id = f"EP-{now:%Y-%m-%d}-{slug(draft.action)}-{unique}"
    at = now.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    author = repository.worktree.author()
    added = [RecordRef(record.kind, record.id, record.path) for record in draft.records]
    added.append(RecordRef("evidence_packet", packet_id, repository.path_of("evidence_packet", packet_id)))
    fields = {
        "id": change_id,
        "at": at,
        "author": one_line(redact(author)) if author else None,
        "records": added,
        "laid": {path: content_hash(data) for path, data in draft.laid.items()},
    }
    # The record's other fields are the draft's of the same name.
    record = ChangeRecord.from_document(vars(draft) | fields)
    change = render_record(repository, record)
    hashed = [HashedFile(it.path, content_hash(it.text.encode())) for it in (*draft.records, change)]
    tool = f"apex {__version__}"
    packet = EvidencePacket(change_id, at, tool, hashed, list(draft.checks), draft.context, id=packet_id)
    return change, render_record(repository, packet)


def _records_with(repository: Repository, new: Sequence[NewRecord], laid: Mapping[str, bytes]) -> Records:
    """The records as they will be. Our own output passes the same validation as anything on disk."""
    added: list[tuple[str, CatalogItem]] = []
    for record in new:
        if record.path.endswith(".yaml"):
            item = repository.parse(record.kind, record.path, record.text.encode())
            if item.state != "sound":
                kind = repository.catalog[record.kind]
                raise ApexError(
                    f"The new {record.kind} fails its schema, so nothing was written: {item.problems[0][0]}",
                    _schema_remedy(repository, kind),
                )
            added.append((record.kind, item))
    for kind in repository.catalog.values() if laid else ():
        for path in filter(kind.matcher().match, laid):
            added.append((kind.name, repository.parse(kind.name, path, laid[path])))
    return repository.records.plus(added)


def _schema_remedy(repository: Repository, kind: CatalogKind) -> str:
    if kind.schema and repository.is_edited_older_copy(kind.schema):
        return (
            f"{kind.schema} is your edit of an older Apex's schema. Run `apex init --upgrade`, which keeps "
            "your edit, then rerun. A branch is judged by its base's schemas, so merge the upgrade first."
        )
    return f"Make {kind.template} and {kind.schema} agree, then rerun."


def _branch_to_start(repository: Repository, draft: ChangeDraft, change_id: str) -> str | None:
    worktree, settings = repository.worktree, repository.settings
    is_protected = settings.commit.branch_first and worktree.branch() == settings.default_branch
    if not (is_protected and worktree.head()):
        return None
    name = f"apex/{draft.records[0].id if draft.records else change_id}"
    return f"apex/{change_id}" if worktree.ask("rev-parse", "-q", "--verify", f"refs/heads/{name}") else name
