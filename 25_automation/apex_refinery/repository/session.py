"""Opening a repository for a command: the one lock, and recovery from an interrupted command."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from apex_refinery.common import checkout_link, limits
from apex_refinery.common.errors import ApexError
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.journal import IN_TRANSACTION, Journal, inside_own_commit

Notify = Callable[[str], None]


def settled_worktree(
    folder: Path, notify: Notify, *, dry_run: bool = False, follows_link: bool = True
) -> Worktree:
    """The working tree with no action half done. Takes the lock only if one is."""
    worktree = Worktree.containing(_own_or_linked(folder, notify) if follows_link else folder)
    if Journal.location(worktree).exists() and not inside_own_commit():
        with locked(worktree, notify):
            pass
    return replace(worktree, keeps_caches=not dry_run)


def governed_checkout(folder: Path, notify: Notify) -> Path:
    """The root of the project that holds `folder` if it is governed, and else that of the linked checkout.

    Operations follow the link themselves: give them the working folder, so that relative paths keep
    their meaning. With no link, this is the project's root, governed or not.
    """
    return settled_worktree(folder, notify, dry_run=True).root


def _own_or_linked(folder: Path, notify: Notify) -> Path:
    linked = checkout_link.linked_root()
    if linked is None or checkout_link.own_root(str(folder)):
        return folder
    if not checkout_link.is_governed(linked):
        raise ApexError(
            f"This project is not governed, and the linked checkout {linked} is gone or no longer governed.",
            "Run `apex install AGENT --user` in the governed checkout, or `apex init` here.",
        )
    notify(f"This project is not governed, so Apex reads and files in the linked checkout {linked}.")
    return Path(linked)


@contextmanager
def locked(worktree: Worktree, notify: Notify) -> Iterator[None]:
    from filelock import FileLock, Timeout

    from apex_refinery.repository.transaction import recover

    worktree.state_dir.mkdir(exist_ok=True)
    lock = FileLock(worktree.state_dir / "lock")
    try:
        try:
            lock.acquire(timeout=0 if inside_own_commit() else 2)
        except Timeout:
            if inside_own_commit():
                raise ApexError(
                    "A git hook ran an apex command that writes, during a commit that apex is making.",
                    f"Have the hook skip that command when {IN_TRANSACTION} is set.",
                ) from None
            notify("Waiting for another apex command to finish.")
            lock.acquire(timeout=limits.LOCK_WAIT_SECONDS)
    except Timeout:
        raise ApexError("Another apex command is still writing here.", "Let it finish, then rerun.") from None
    try:
        recover(worktree, notify)
        yield
    finally:
        lock.release()
