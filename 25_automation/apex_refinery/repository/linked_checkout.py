"""From a working folder to the governed checkout that commands use there."""

from pathlib import Path

from apex_refinery.repository.session import Notify, settled_worktree


def governed_checkout(folder: Path, notify: Notify) -> Path:
    """The root of the project that holds `folder` if it is governed, and else that of the linked checkout.

    Operations follow the link themselves: give them the working folder, so that relative paths keep
    their meaning. With no link, this is the project's root, governed or not.
    """
    return settled_worktree(folder, notify, dry_run=True).root
