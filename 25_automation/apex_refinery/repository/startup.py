"""Opening a working tree. It imports little, so that git can list the files while the rest loads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from apex_refinery.common.structs import Struct
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.journal import inside_own_commit
from apex_refinery.repository.session import Notify, locked, settled_worktree
from apex_refinery.repository.subjects.file_list import start_listing
from apex_refinery.repository.subjects.kinds import KINDS


class OpenWorktree(Struct):
    worktree: Worktree
    listing: Callable[[], str]


@contextmanager
def open_worktree(
    folder: Path, notify: Notify, *, to_write: bool = False, dry_run: bool = False, follows_link: bool = True
) -> Iterator[OpenWorktree]:
    worktree = settled_worktree(folder, notify, dry_run=dry_run, follows_link=follows_link)
    if not dry_run and not inside_own_commit():
        for kind in KINDS.values():
            kind.recover(worktree, notify)
    with locked(worktree, notify) if to_write and not dry_run else nullcontext():
        yield OpenWorktree(worktree, start_listing(worktree))
