"""Knowing that the views are current without rendering them again, or even reading them.

The stamp is a hash of every item and of every view's content, taken when they were seen to agree. It holds
no times, so it cannot go stale: any other content gives another stamp.
"""

import hashlib
import os
from collections.abc import Mapping
from operator import attrgetter

from apex_refinery.common.errors import Unreadable
from apex_refinery.common.files import content_hash, file_hash
from apex_refinery.repository import cache
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.views.ledger import Ledger
from apex_refinery.repository.views.memory import memory_files
from apex_refinery.repository.views.plan import Views, plan_views, tables
from apex_refinery.repository.views.view import View, present_text


def present_views(repository: Repository) -> Views:
    """The views of the records on disk, as `plan_views` gives them."""
    if known := known_current(repository):
        return known
    planned = plan_views(repository, repository.records)
    if not planned.stale:
        remember_views(repository, planned)
    return planned


def known_current(repository: Repository) -> Views | None:
    """Each with its hash in place of its text."""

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
    views = [
        View(path, None, "current", has_hand_written_rows=mixed, sha256=hashes[path])
        for path, mixed in known[0]
    ]
    return Views(views, Ledger(views[0], *known[1:]))


def known_text(repository: Repository, view: View) -> str | None:
    """None if the file has changed since `known_current` looked."""
    try:
        text = present_text(repository, view.path)
    except Unreadable:
        return None
    return text if text is not None and _hash_of_text(text) == view.sha256 else None


def remember_views(repository: Repository, views: Views) -> None:
    """Note that these are what the repository's records yield."""
    hashes = {it.path: it.sha256 if it.text is None else _hash_of_text(it.text) for it in views.all}
    kept = {path: hash for path, hash in hashes.items() if hash}
    rows = [(view.path, view.has_hand_written_rows) for view in views.all if view.path in kept]
    cache.save(
        repository.worktree,
        "views",
        _stamp(repository, kept),
        (rows, views.ledger.reverted, views.ledger.once_reverted_records),
    )


def _hash_of_text(text: str) -> str:
    return content_hash(text.encode(errors="surrogateescape"))


def _stamp(repository: Repository, view_hashes: Mapping[str, str | None]) -> str:
    stamp = hashlib.sha256(ascii((repository.catalog, sorted(view_hashes.items()))).encode())
    for items in repository.records.items.values():
        for field in ("path", "sha256", "state"):
            stamp.update("\0".join(map(attrgetter(field), items)).encode(errors="surrogateescape") + b"\0\0")
    return stamp.hexdigest()
