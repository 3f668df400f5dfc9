"""Bringing the views up to date with the records."""

import shutil
from pathlib import Path

from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.files import write_atomically
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.repository.changes import commit_message
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.history import History
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify, locked
from apex_refinery.repository.transaction import Action, perform
from apex_refinery.repository.views.plan import (
    Views,
    ledger_rows_in_history,
    plan_views,
    tables,
    views_on_demand,
)


class Synced(Struct):
    written: list[str]
    commit: str | None


def sync(folder: Path, notify: Notify, *, commit: bool = False) -> Synced:
    worktree = Worktree.containing(folder)
    with locked(worktree, notify):
        return sync_views(Repository(worktree), notify, commit=commit)


def sync_views(repository: Repository, notify: Notify, *, commit: bool = False) -> Synced:
    """Unite the records, the views' present rows and history. The caller holds the lock."""
    repository.records.require_readable()
    if repository.settings.light:
        return _export_views(repository, commit=commit)
    if commit:
        repository.worktree.require_ready_to_commit()
    restored = _restore_lost_views(repository)
    views = plan_views(repository, repository.records, ledger_rows_in_history(repository))
    before = repository.worktree.head()
    if views.stale or commit:
        message = commit_message(repository, "sync", "refresh the views") if commit else ""
        perform(repository, Action("sync", commit, views, message), notify)
    after = repository.worktree.head()
    written = sorted({*restored, *(view.path for view in views.stale)})
    return Synced(written, after if after != before else None)


def _export_views(repository: Repository, *, commit: bool) -> Synced:
    """A light repository's views are written to the untracked state, for reading."""
    if commit:
        raise ApexError(
            "A light repository commits no views.", "Leave out --commit, or run `apex init --full` first."
        )
    folder = repository.worktree.state_dir / "views"
    shutil.rmtree(folder, ignore_errors=True)
    views = views_on_demand(repository).all
    files = {folder / it.path.removeprefix(repository.prefix): it.text or "" for it in views}
    for file, text in files.items():
        write_atomically(file, text.encode())
    return Synced(sorted(map(str, files)), None)


def require_views_in_sync(
    repository: Repository, views: Views, notify: Notify, *, commit: bool, dry_run: bool
) -> bool:
    """Refresh views that are merely behind, and refuse any that were edited. True if it refreshed."""
    views.require_nothing_lost()
    for view in views.stale:
        if view.state not in ("behind", "missing"):
            raise Refusal(
                f"The registries are out of sync. {view.path}: {view.detail}.",
                "Run `apex sync --write` to rebuild them from the records.",
            )
    if not views.stale or not repository.keeps_views_here():
        return False
    behind = count(len(views.stale), "view")
    if dry_run:
        notify(f"Would first refresh {behind} that had fallen behind the records.")
        return False
    # A protected default branch takes no commits of ours; the views then go with the new branch.
    sync_views(repository, notify, commit=commit and not repository.settings.commit.branch_first)
    notify(f"Refreshed {behind} that had fallen behind the records.")
    return True


def _restore_lost_views(repository: Repository) -> list[str]:
    """A deleted or emptied view's hand-written rows are in no record, so it starts from its last commit."""
    files = {it.path: repository.root / it.path for it in tables(repository) if it.keeps_hand_written}
    lost = [path for path, file in files.items() if not file.exists() or not file.stat().st_size]
    if not lost or not repository.worktree.head():
        return []
    history = History(repository.worktree)
    committed = {path: text for path in lost if (text := history.text("HEAD", path))}
    for path, text in committed.items():
        write_atomically(repository.root / path, text.encode())
    return list(committed)
