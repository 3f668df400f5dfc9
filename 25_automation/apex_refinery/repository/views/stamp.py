"""Shortcuts around rendering every view: telling that they are current, and adding one change to them.

The stamp is a hash of every item and of every view's content, taken when they were seen to agree. It holds
no times, so it cannot go stale: any other content gives another stamp.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from operator import attrgetter

from apex_refinery.common import layout
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.files import content_hash, file_hash
from apex_refinery.repository import cache
from apex_refinery.repository.record_types import ChangeRecord
from apex_refinery.repository.records import Records
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.views.entries import entries_of
from apex_refinery.repository.views.ledger import Ledger, row_of
from apex_refinery.repository.views.memory import memories, memory_files, memory_key
from apex_refinery.repository.views.plan import Views, plan_views, tables, views_on_demand
from apex_refinery.repository.views.registries import build_registry, item_row
from apex_refinery.repository.views.rows import line_of
from apex_refinery.repository.views.traceability import change_row
from apex_refinery.repository.views.view import View, present_text


def present_views(repository: Repository) -> Views:
    """The views of the records on disk, as `plan_views` gives them."""
    if repository.settings.light:
        return views_on_demand(repository)
    if known := known_current(repository):
        return known
    planned = plan_views(repository, repository.records)
    if not planned.stale:
        remember_views(repository, planned)
    return planned


def known_current(repository: Repository) -> Views | None:
    """The views, if the stamp shows them to be current. Each has its hash in place of its text."""

    def hash_of(path: str) -> str | None:
        file = f"{repository.root}/{path}"
        return file_hash(file) if os.path.isfile(file) else None

    files = cache.FileCache(repository.worktree, "view-hashes", hash_of)
    paths = [*(table.path for table in tables(repository)), *memory_files(repository)]
    try:
        hashes = {path: files.get(path) for path in paths}
    except OSError:
        return None
    files.save()
    known = cache.load(repository.worktree, "views", _stamp(repository, hashes))
    if known is None:
        return None
    rows, reverted, once_reverted = known
    views = [
        View(path, None, "current", has_hand_written_rows=mixed, sha256=hashes[path]) for path, mixed in rows
    ]
    return Views(views, Ledger(views[0], reverted, once_reverted))


def known_text(repository: Repository, view: View) -> str | None:
    """None if the file has changed since `known_current` looked."""
    try:
        text = present_text(repository, view.path)
    except Unreadable:
        return None
    return text if text is not None and _hash_of_text(text) == view.sha256 else None


def remember_views(repository: Repository, views: Views) -> None:
    """Save the stamp, which says that the repository's records yield these views."""
    hashes = {it.path: it.sha256 if it.text is None else _hash_of_text(it.text) for it in views.all}
    kept = {path: hash for path, hash in hashes.items() if hash}
    rows = [(view.path, view.has_hand_written_rows) for view in views.all if view.path in kept]
    known = (rows, views.ledger.reverted, views.ledger.once_reverted_records)
    cache.save(repository.worktree, "views", _stamp(repository, kept), known)


def _hash_of_text(text: str) -> str:
    return content_hash(text.encode(errors="surrogateescape"))


def _stamp(repository: Repository, view_hashes: Mapping[str, str | None]) -> str:
    stamp = hashlib.sha256(ascii((repository.catalog, sorted(view_hashes.items()))).encode())
    for items in repository.records.items.values():
        for field in ("path", "sha256", "state"):
            stamp.update("\0".join(map(attrgetter(field), items)).encode(errors="surrogateescape") + b"\0\0")
    return stamp.hexdigest()


REPOSITORY_WIDE_ACTIONS = ("init", "restore", "upgrade", "redact")


class _NotOrdinary(Exception):
    """The views must be planned in full."""


def views_after(repository: Repository, records: Records, change: ChangeRecord) -> Views:
    """The views once `change` is saved. `records` already holds it, and what it names.

    Rendering ten thousand rows to add one would be most of a command's time, so an ordinary change only
    extends views that are known to be current. The result must equal that of `plan_views`.
    """
    before = known_current(repository)
    if before and _is_ordinary(repository, before, records, change):
        with suppress(_NotOrdinary):
            return _extended(repository, before, records, change)
    return plan_views(repository, records)


def _extended(repository: Repository, before: Views, records: Records, change: ChangeRecord) -> Views:
    views = {view.path: view for view in before.all}
    for path, text in _changed_texts(repository, views, records, change, before.ledger):
        views[path] = views.get(path, View(path, None, "behind")).replace(text=text, state="behind")
    everything = list(views.values())
    return Views(everything, before.ledger.replace(view=everything[0]))


def _is_ordinary(repository: Repository, before: Views, records: Records, change: ChangeRecord) -> bool:
    """It is the newest, concerns one subject, writes no scaffold, and adds no record that another names."""
    newest_gone = max((str(row.get("date")) for row in before.ledger.reverted.values()), default="")
    return (
        change.action not in REPOSITORY_WIDE_ACTIONS
        and all(memory_key(about) == change.subject for about, _ in entries_of(change, records))
        and next(reversed(records.changes)) == change.id
        and change.at > newest_gone
        and not any(added.path in repository.records.added_by for added in change.records)
    )


def _changed_texts(
    repository: Repository, views: dict[str, View], records: Records, change: ChangeRecord, ledger: Ledger
) -> Iterator[tuple[str, str]]:
    def with_row(path: str, row: dict[str, object], rows_after: int = 0) -> tuple[str, str]:
        text = known_text(repository, views[path])
        if text is None or text.endswith(": []\n"):
            raise _NotOrdinary
        head, *tail = text.rsplit("\n", rows_after + 1)
        return path, "\n".join([head, line_of(row), *tail])

    yield with_row(str(repository.catalog["change"].registry), row_of(change))
    yield with_row(repository.at(layout.TRACEABILITY), change_row(change, records))
    paths = {added.path for added in change.records}
    names = {added.kind for added in change.records} | ({"skill"} if change.accepts else set())
    for kind in (repository.catalog[name] for name in sorted(names) if repository.catalog[name].registry):
        items = records.items[kind.name]
        places = [place for place, item in enumerate(items) if item.path in paths]
        if len(places) == 1 < len(items):
            row = item_row(kind.name, items[places[0]])
            yield with_row(str(kind.registry), row, rows_after=len(items) - places[0] - 1)
        elif (whole := build_registry(repository, records, kind, ledger)).state == "behind":
            yield whole.path, str(whole.text)
        else:
            raise _NotOrdinary
    for memory in memories(records, ledger, only={str(change.subject)}).values():
        path = memory.path(repository, is_shared=False)
        is_own = path in views and str(known_text(repository, views[path])).startswith(memory.title())
        is_free = not any(other.startswith(path.removesuffix(".md")) for other in views)
        if not (is_own or (is_free and not (repository.root / path).exists())):
            raise _NotOrdinary
        yield path, memory.text()
