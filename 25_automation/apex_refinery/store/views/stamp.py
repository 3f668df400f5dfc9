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
    """As `plan_views` gives them for the records on disk, except that a current view may have no text."""
    paths = [*(table.path for table in tables(repository)), *memory_files(repository)]
    try:
        stamp = _stamp(repository, ((path, present_text(repository, path)) for path in paths))
    except Unreadable:
        stamp = None
    if known := stamp and cache.load(repository.worktree, "views", stamp):
        views, reverted, once_reverted = [View._make(row) for row in known[0]], known[1], known[2]
        return Views(views, Ledger(views[0], reverted, once_reverted))
    planned = plan_views(repository, repository.records)
    if not planned.stale:
        remember_views(repository, planned)
    return planned


def remember_views(repository: Repository, views: Views) -> None:
    """Note that these texts are what the repository's records yield."""
    kept = [view for view in views.all if view.text is not None]
    stamp = _stamp(repository, ((view.path, view.text) for view in kept))
    rows = [tuple(view._replace(text=None, state="current", detail="")) for view in kept]
    cache.save(repository.worktree, "views", stamp, (rows, *views.ledger[1:]))


def _stamp(repository: Repository, texts: Iterable[tuple[str, str | None]]) -> str:
    items = repository.records.items.values()
    described = "".join([f"{it.path}\0{it.sha256}\0{it.state}\0" for some in items for it in some])
    stamp = hashlib.sha256(f"{repository.catalog}\0{described}".encode(errors="surrogateescape"))
    for path, text in sorted(texts):
        stamp.update(f"{path}\0{text is None}\0{text}\0".encode(errors="surrogateescape"))
    return stamp.hexdigest()
