"""Knowing that the views are current without rendering them again.

The stamp is a hash of every item and of every view's content, taken when they were seen to agree. It holds
no times, so it cannot go stale: any other content gives another stamp.
"""

import hashlib
from collections.abc import Iterable

from apex_refinery.base.errors import Unreadable
from apex_refinery.store import cache
from apex_refinery.store.repository import Repository
from apex_refinery.store.views.ledger import Ledger
from apex_refinery.store.views.memory import memory_files
from apex_refinery.store.views.plan import Views, plan_views, tables
from apex_refinery.store.views.view import View, present_text


def present_views(repository: Repository) -> Views:
    """The views of the records on disk, as `plan_views` gives them."""
    if known := known_current(repository):
        return known
    planned = plan_views(repository, repository.records)
    if not planned.stale:
        remember_views(repository, planned)
    return planned


def known_current(repository: Repository) -> Views | None:
    paths = [*(table.path for table in tables(repository)), *memory_files(repository)]
    try:
        texts = {path: present_text(repository, path) for path in paths}
    except Unreadable:
        return None
    known = cache.load(repository.worktree, "views", _stamp(repository, texts.items()))
    if known is None:
        return None
    views = [View(path, texts[path], "current", has_hand_written_rows=mixed) for path, mixed in known[0]]
    return Views(views, Ledger(views[0], *known[1:]))


def remember_views(repository: Repository, views: Views) -> None:
    """Note that these texts are what the repository's records yield."""
    kept = [view for view in views.all if view.text is not None]
    stamp = _stamp(repository, ((view.path, view.text) for view in kept))
    rows = [(view.path, view.has_hand_written_rows) for view in kept]
    cache.save(repository.worktree, "views", stamp, (rows, *views.ledger[1:]))


def _stamp(repository: Repository, texts: Iterable[tuple[str, str | None]]) -> str:
    items = repository.records.items.values()
    described = "".join([f"{it.path}\0{it.sha256}\0{it.state}\0" for some in items for it in some])
    stamp = hashlib.sha256(f"{repository.catalog}\0{described}".encode(errors="surrogateescape"))
    for path, text in sorted(texts):
        data = (text or "").encode(errors="surrogateescape")
        stamp.update(f"{path}\0{text is None}\0{len(data)}\0".encode(errors="surrogateescape"))
        stamp.update(data)
    return stamp.hexdigest()
