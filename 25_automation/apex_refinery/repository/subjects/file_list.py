"""git's list of the working tree. It is the slowest part of most commands, so it starts first."""

from collections.abc import Callable

from apex_refinery.repository.git import Worktree


def start_listing(worktree: Worktree) -> Callable[[], str]:
    """Tracked files and those that `git add` would take. git walks while Python does other work."""
    return worktree.in_background(
        "ls-files", "-z", "-t", "--stage", "--others", "--exclude-standard", "--exclude=__pycache__/"
    )
