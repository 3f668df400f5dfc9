"""One action, all or nothing: write and commit its records, then its views.

The records' commit is the commit point. Before it, any failure undoes the action. After it, the
action stands, and only derived files are left to write.
"""

import os
import posixpath
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from apex_refinery.base.errors import ApexError
from apex_refinery.store import layout
from apex_refinery.store.committer import Committer
from apex_refinery.store.files import TEMPORARY_NAME, content_hash, require_writable, write_atomically
from apex_refinery.store.git import Worktree, nul_split
from apex_refinery.store.journal import Journal
from apex_refinery.store.repository import Repository
from apex_refinery.store.views.plan import Views, plan_views


@dataclass
class Action:
    summary: str
    commit: bool
    views: Views | None
    views_message: str
    message: str = ""
    files: dict[str, bytes] = field(default_factory=dict)
    change_path: str | None = None
    untracked: Sequence[str] = ()
    """Files to write and not to commit, because git ignores them."""
    branch: str | None = None
    verify: Callable[[], None] = lambda: None
    """Runs between writing and committing. Raising undoes the action."""


def changed_underneath(path: str) -> ApexError:
    return ApexError(
        f"Hash mismatch: {path} changed while apex was working. Nothing was kept.",
        "A sync client (OneDrive, Dropbox), an editor or a formatting hook may have rewritten it. "
        "Let that finish, or exclude the path from it, then rerun.",
    )


def perform(repository: Repository, action: Action, notify: Callable[[str], None]) -> str | None:
    """Returns the records' commit. The caller holds the lock."""
    worktree = repository.worktree
    journal = _prepare(repository, action)
    committer = Committer(worktree)
    journal.open(worktree)
    try:
        with committer.holding_the_index() if action.commit else nullcontext():
            commit = _write_records(worktree, action, journal, committer)
            notes = _finish(repository, action.views, journal, committer)
    except BaseException:
        if not (journal.files and journal.reached_commit_point(worktree)):
            journal.undo(worktree, keep_altered=False)
            journal.close(worktree)
        raise
    journal.close(worktree)
    for note in notes:
        notify(note)
    return commit


def recover(worktree: Worktree) -> str | None:
    """Finish or undo an interrupted action, and say which. The caller holds the lock."""
    journal = Journal.pending(worktree)
    if journal is None:
        return None
    committer = Committer(worktree)
    committer.release_after_kill()
    if not journal.reached_commit_point(worktree):
        journal.undo(worktree, keep_altered=True)
        journal.close(worktree)
        return f"Undid an interrupted command ({journal.summary}). Run it again."
    repository = Repository(worktree)
    journal.commit = journal.commit and not worktree.unfinished_operation()
    views = None
    if journal.views_message is not None and not any(repository.records.unreadable()):
        views = plan_views(repository, repository.records)
        for folder in {posixpath.dirname(view.path) for view in views.all}:
            (worktree.root / folder / TEMPORARY_NAME).unlink(missing_ok=True)
    with committer.holding_the_index() if journal.commit else nullcontext():
        notes = _finish(repository, views, journal, committer, may_be_unchanged=True)
    journal.close(worktree)
    return " ".join([f"Finished an interrupted command ({journal.summary}).", *notes])


def _prepare(repository: Repository, action: Action) -> Journal:
    root = repository.root
    stale = [view.path for view in action.views.stale] if action.views else []
    if action.views:
        action.views.require_nothing_lost()
    for folder in sorted({posixpath.dirname(path) for path in (*action.files, *stale)}):
        require_writable(root, folder)
    for path in action.files:
        if os.path.lexists(root / path):
            raise ApexError(
                f"{path} already exists, and Apex overwrites nothing.", "Move it aside, then rerun."
            )
    parents = {str(parent) for path in action.files for parent in PurePosixPath(path).parents}
    return Journal(
        summary=action.summary,
        commit=action.commit,
        views_message=action.views_message if action.views else None,
        files={path: content_hash(data) for path, data in action.files.items()},
        change_path=action.change_path,
        new_folders=sorted(folder for folder in parents if not (root / folder).exists()),
        untracked=list(action.untracked),
        branch=action.branch,
        previous_branch=repository.worktree.branch() if action.branch else None,
    )


def _write_records(worktree: Worktree, action: Action, journal: Journal, committer: Committer) -> str | None:
    for path, data in action.files.items():
        write_atomically(worktree.root / path, data, durable=True)
    for path in journal.altered(worktree):
        raise changed_underneath(path)
    try:
        action.verify()
    except ApexError:
        journal.undo(worktree, keep_altered=False)
        raise
    if not (action.commit and action.files):
        return None
    before = worktree.head()
    if action.branch:
        worktree.git("update-ref", f"refs/heads/{action.branch}", "HEAD", "")
        worktree.git("symbolic-ref", "-m", "apex: start a branch", "HEAD", f"refs/heads/{action.branch}")
    commit = committer.commit(journal.tracked, action.message)
    for path in journal.altered(worktree):
        # A hook or a sync client got in between, so the commit may not hold what the packet hashed.
        worktree.git("update-ref", *(("HEAD", before) if before else ("-d", "HEAD")), str(commit))
        raise changed_underneath(path)
    return commit


def _finish(
    repository: Repository,
    views: Views | None,
    journal: Journal,
    committer: Committer,
    may_be_unchanged: bool = False,
) -> list[str]:
    committed, notes = journal.tracked, []
    try:
        if views is not None:
            _write_views(repository, views)
        if views is not None and journal.commit:
            paths = _view_paths(repository, views)
            unchanged = may_be_unchanged or not journal.files
            committer.commit(paths, str(journal.views_message), may_be_unchanged=unchanged)
            committed = [*committed, *paths]
    except (ApexError, OSError) as error:
        if not journal.files:
            raise
        notes.append(f"The records are saved, but the views are not: {error}\nRun `apex sync --commit`.")
    if journal.commit:
        committer.update_real_index(committed)
    return notes


def _write_views(repository: Repository, views: Views) -> None:
    # The ledger goes last: until it is written, it still explains the other views' older rows.
    for view in reversed(views.stale):
        if view.text is None:
            (repository.root / view.path).unlink(missing_ok=True)
        elif view.state != "unreadable":
            write_atomically(repository.root / view.path, view.text.encode())


def _view_paths(repository: Repository, views: Views) -> list[str]:
    """Every view, and any memory file that an earlier, uncommitted sync removed."""
    memory = f":(literal){repository.at(layout.MEMORY)}"
    removed = nul_split(repository.worktree.git("ls-files", "-z", "--deleted", "--", memory))
    return [*(view.path for view in views.all), *(path for path in removed if path.endswith(".md"))]
