"""The views after one ordinary change, from the views before it.

Rendering ten thousand rows to add one would be most of a command's time. The result must equal that of
`plan_views`, so anything out of the ordinary is left to it.
"""

from collections.abc import Iterator

from apex_refinery.common import layout
from apex_refinery.repository.record_types import ChangeRecord
from apex_refinery.repository.records import Records
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.views import memory
from apex_refinery.repository.views.entries import entries_of
from apex_refinery.repository.views.ledger import Ledger, row_of
from apex_refinery.repository.views.plan import Views
from apex_refinery.repository.views.registries import build_registry, item_row
from apex_refinery.repository.views.rows import line_of
from apex_refinery.repository.views.stamp import known_text
from apex_refinery.repository.views.traceability import change_row
from apex_refinery.repository.views.view import View


class _NotOrdinary(Exception):
    pass


def extended(repository: Repository, before: Views, records: Records, change: ChangeRecord) -> Views | None:
    """`before` is from `known_current`. `records` has `change`, and what it names, too."""
    if before.stale or not _is_ordinary(repository, before, records, change):
        return None
    views = {view.path: view for view in before.all}
    try:
        for path, text in _changed_texts(repository, views, records, change, before.ledger):
            views[path] = views.get(path, View(path, None, "behind")).replace(text=text, state="behind")
    except _NotOrdinary:
        return None
    everything = list(views.values())
    return Views(everything, before.ledger.replace(view=everything[0]))


def _is_ordinary(repository: Repository, before: Views, records: Records, change: ChangeRecord) -> bool:
    """It is the newest, concerns one subject, lays nothing, and adds no record that another names."""
    newest_gone = max((str(row.get("date")) for row in before.ledger.reverted.values()), default="")
    return (
        change.action not in ("init", "restore", "upgrade", "redact")
        and all(memory.memory_key(about) == change.subject for about, _ in entries_of(change, records))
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
            yield with_row(
                str(kind.registry), item_row(kind.name, items[places[0]]), len(items) - places[0] - 1
            )
        elif (whole := build_registry(repository, records, kind, ledger)).state == "behind":
            yield whole.path, str(whole.text)
        else:
            raise _NotOrdinary
    yield from _changed_memories(repository, views, records, change, ledger)


def _changed_memories(
    repository: Repository, views: dict[str, View], records: Records, change: ChangeRecord, ledger: Ledger
) -> Iterator[tuple[str, str]]:
    for key, remembered in memory.memories(records, ledger, only={str(change.subject)}).items():
        path, title = (
            memory.path_of(repository, key, remembered, is_shared=False),
            memory.title_of(key, remembered),
        )
        is_own = path in views and str(known_text(repository, views[path])).startswith(title)
        is_free = not any(other.startswith(path.removesuffix(".md")) for other in views)
        if not (is_own or (is_free and not (repository.root / path).exists())):
            raise _NotOrdinary
        yield path, memory.text_of(key, remembered)
