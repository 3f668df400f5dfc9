"""One action, all or nothing: write and commit its records, then its views.

The records' commit is the commit point. Before it, any failure undoes the action. After it, the
action stands, and only derived files are left to write.
"""

import os
import posixpath
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from apex_refinery.common import layout, limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import (
    TEMPORARY_NAME,
    content_hash,
    file_hash,
    remove,
    require_writable,
    write_atomically,
)
from apex_refinery.common.structs import Struct
from apex_refinery.repository.committer import Committer
from apex_refinery.repository.git import Worktree, nul_split
from apex_refinery.repository.journal import Journal
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.views.memory import memory_files
from apex_refinery.repository.views.plan import Views, ledger_rows_in_history, plan_views

_WORTH_A_PROCESS = limits.MEGABYTE


class Rewrite(Struct):
    """A file's new content (None removes it), and the hash that it must have now (None if it is new)."""

    data: bytes | None
    expected: str | None
    executable: bool = False
    """Only for a new file. An existing one keeps its mode."""


@dataclass
class Action:
    summary: str
    commit: bool
    views: Views | None
    views_message: str
    message: str = ""
    files: dict[str, bytes] = field(default_factory=dict)
    rewrites: Mapping[str, Rewrite] = field(default_factory=dict)
    change_path: str | None = None
    untracked: Sequence[str] = ()
    """Files to write and not to commit, because git ignores them."""
    branch: str | None = None
    discards: Sequence[str] = ()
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
    committer, commit, is_saved = Committer(worktree), None, False
    journal.open(worktree)
    try:
        with committer.holding_the_index() if action.commit else nullcontext():
            with _storing_large_views(worktree, action):
                commit, is_saved = _write_records(worktree, action, journal, committer), bool(action.files)
            _finish(repository, action.views, journal, committer, notify)
        journal.close(worktree)
    except BaseException as error:
        # Views alone have nothing to undo, so unless git refused them, the next command finishes.
        stands = journal.reached_commit_point(worktree) if journal.files else not isinstance(error, ApexError)
        if not (is_saved or stands):
            journal.undo(worktree, keep_altered=False)
            journal.close(worktree)
        if not (is_saved and isinstance(error, OSError)):
            raise
        notify(f"The records are saved, but then: {error}. The next apex command will finish the rest.")
    return commit


def recover(worktree: Worktree, notify: Callable[[str], None]) -> None:
    """Finish or undo an interrupted action, and say which. The caller holds the lock."""
    committer, journal = Committer(worktree), Journal.pending(worktree)
    if journal is None:
        return
    committer.release_after_kill()
    if not journal.reached_commit_point(worktree):
        journal.undo(worktree, keep_altered=True)
        journal.close(worktree)
        notify(f"Undid an interrupted command ({journal.summary}). Run it again.")
        return
    repository, views = Repository(worktree), None
    journal.commit = journal.commit and not worktree.unfinished_operation()
    if journal.views_message is not None and not any(repository.records.unreadable()):
        from_history = () if journal.files else ledger_rows_in_history(repository)
        views = plan_views(repository, repository.records, from_history)
        for folder in {posixpath.dirname(view.path) for view in views.all}:
            (worktree.root / folder / TEMPORARY_NAME).unlink(missing_ok=True)
    with committer.holding_the_index() if journal.commit else nullcontext():
        _finish(repository, views, journal, committer, notify, is_recovery=True)
    journal.close(worktree)
    notify(f"Finished an interrupted command ({journal.summary}).")


@contextmanager
def _storing_large_views(worktree: Worktree, action: Action) -> Iterator[None]:
    """Have git compress them on another core. A failure is ignored, because staging stores them anyway."""
    from concurrent.futures import ThreadPoolExecutor  # Late, because it loads `logging`.

    with ThreadPoolExecutor(1) as pool:
        for view in action.views.stale if action.views and action.commit and action.files else ():
            if view.text and len(view.text) >= _WORTH_A_PROCESS:
                store = ("hash-object", "-w", "--stdin", f"--path={view.path}")
                pool.submit(worktree.git, *store, stdin=view.text.encode())
        yield


def _prepare(repository: Repository, action: Action) -> Journal:
    root = repository.root
    stale = [view.path for view in action.views.stale] if action.views else []
    if action.views:
        action.views.require_nothing_lost()
    written = {**action.files, **{path: it.data for path, it in action.rewrites.items()}}
    originals = {path: it.expected for path, it in action.rewrites.items() if it.expected}
    for folder in sorted({posixpath.dirname(path) for path in (*written, *stale)}):
        require_writable(root, folder)
    for path in written:
        _require_as_expected(root, path, originals.get(path))
    parents = {str(parent) for path in written for parent in PurePosixPath(path).parents}
    new_programs = (path for path, it in action.rewrites.items() if it.executable and not it.expected)
    return Journal(
        summary=action.summary,
        commit=action.commit,
        views_message=action.views_message if action.views else None,
        files={path: None if data is None else content_hash(data) for path, data in written.items()},
        originals=list(originals),
        change_path=action.change_path,
        new_folders=sorted(folder for folder in parents if not (root / folder).exists()),
        untracked=list(action.untracked),
        executable=[path for path in new_programs if path not in action.untracked],
        discards=list(action.discards),
        branch=action.branch,
        previous_branch=repository.worktree.branch() if action.branch else None,
    )


def _require_as_expected(root: Path, path: str, expected: str | None) -> None:
    file = root / path
    if expected is None and os.path.lexists(file):
        raise ApexError(f"{path} already exists, and Apex overwrites nothing.", "Move it aside, then rerun.")
    if expected and (file.is_symlink() or not file.is_file() or file_hash(file) != expected):
        raise changed_underneath(path)


def _rewrite(root: Path, path: str, rewrite: Rewrite) -> None:
    if rewrite.data is None:
        remove(root, path)
    else:
        mode = (root / path).stat().st_mode if rewrite.expected else 0o755 if rewrite.executable else None
        write_atomically(root / path, rewrite.data, durable=True, mode=mode)


def _write_records(worktree: Worktree, action: Action, journal: Journal, committer: Committer) -> str | None:
    for path, rewrite in action.rewrites.items():
        _rewrite(worktree.root, path, rewrite)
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
    commit = committer.commit(journal.tracked, action.message, executable=journal.executable)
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
    notify: Callable[[str], None],
    *,
    is_recovery: bool = False,
) -> None:
    committed = journal.tracked
    for folder in journal.discards:
        shutil.rmtree(repository.worktree.state_dir / folder, ignore_errors=True)
    if views is not None:
        _write_views(repository, views)
    if views is not None and journal.commit:
        paths, views_only = _view_paths(repository, views), not journal.files
        try:
            committer.commit(paths, str(journal.views_message), skip_if_empty=is_recovery or views_only)
            committed = [*committed, *paths]
        except ApexError as error:
            if views_only and not is_recovery:
                raise
            notify(
                f"The views are written, but not committed. {error}\nFix that, then run `apex sync --commit`."
            )
    if journal.commit:
        committer.update_real_index(committed, journal.executable)


def _write_views(repository: Repository, views: Views) -> None:
    # The ledger goes last: until it is written, it still explains the other views' older rows.
    for view in reversed(views.stale):
        if view.text is None:
            (repository.root / view.path).unlink(missing_ok=True)
        elif view.state != "unreadable":
            write_atomically(repository.root / view.path, view.text.encode())


def _view_paths(repository: Repository, views: Views) -> list[str]:
    """Every view, and any memory file that an earlier, uncommitted sync removed."""
    folder = f"{repository.at(layout.MEMORY)}/"
    listed = repository.worktree.ask("--literal-pathspecs", "ls-tree", "-z", "--name-only", "HEAD", folder)
    removed = set(nul_split(listed or "")).difference(memory_files(repository))
    return sorted({*(view.path for view in views.all), *(path for path in removed if path.endswith(".md"))})
