"""All the views at once: planned in full, known to be current by a stamp, or extended by one change.

The stamp is a hash of every item and of every view's content, taken when they were seen to agree. It holds
no times, so it cannot go stale: any other content gives another stamp.
"""

from collections.abc import Iterable

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.repository.history import History
from apex_refinery.repository.records import Records
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.views.ledger import Ledger, build_ledger, ledger_table, row_of
from apex_refinery.repository.views.memory import build_memories
from apex_refinery.repository.views.registries import build_registry, registry_table
from apex_refinery.repository.views.rows import Row, json_row
from apex_refinery.repository.views.traceability import build_traceability, traceability_table
from apex_refinery.repository.views.view import Table, View


class Views(Struct):
    all: list[View]
    ledger: Ledger

    @property
    def stale(self) -> list[View]:
        return [view for view in self.all if view.state != "current"]

    def require_nothing_lost(self) -> None:
        for view in self.all:
            if view.state == "unreadable":
                place = f"{view.path}:{view.line}" if view.line else view.path
                raise ApexError(
                    f"{place}: {view.detail}. Rewriting it could lose what was written by hand.",
                    "Correct the file, or move it aside. Then run `apex sync --write`.",
                )


def tables(repository: Repository) -> list[Table]:
    kinds = [kind for kind in repository.catalog.values() if kind.registry and kind.name != "change"]
    return [ledger_table(repository), traceability_table(repository), *map(registry_table, kinds)]


def plan_views(repository: Repository, records: Records, from_history: Iterable[Row] = ()) -> Views:
    """Every view as `records` make it, beside the state of its file. Writes nothing."""
    ledger = build_ledger(repository, records, from_history)
    views = [ledger.view, build_traceability(repository, records, ledger)]
    for kind in repository.catalog.values():
        if kind.registry and kind.name != "change":
            views.append(build_registry(repository, records, kind, ledger))
    return Views([*views, *build_memories(repository, records, ledger)], ledger)


def views_on_demand(repository: Repository) -> Views:
    """A light repository's. They have no files that could lag, and history stands in for the ledger."""
    from_history = ledger_rows_in_history(repository) if repository.worktree.head() else []
    planned = plan_views(repository, repository.records, from_history)
    return planned.replace(all=[View(it.path, it.text, "current") for it in planned.all if it.text])


def ledger_rows_in_history(repository: Repository) -> list[Row]:
    """Rows that the ledger's file may have lost: its committed rows, and those of deleted records."""
    history, table = History(repository.worktree), ledger_table(repository)
    rows: list[Row] = []
    present = (repository.text(table.path, is_record=True) or "").split("\n")
    # Reverting a commit that held views too takes its rows away, so HEAD's parent is read as well.
    for commit in filter(None, map(history.commit, ("HEAD", "HEAD~", "MERGE_HEAD"))):
        lost = set((history.text(commit, table.path) or "").split("\n")).difference(present)
        rows += [row for row in map(json_row, sorted(lost)) if row and table.is_generated(row)]
    for path, blob in history.deleted(repository.catalog["change"].folder).items():
        item = repository.parse("change", path, history.read(blob))
        if item.state == "sound":
            rows.append(row_of(item.facts))
    return rows
