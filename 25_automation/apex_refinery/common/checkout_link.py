"""The governed checkout that `install --user` linked. A hook reads it on every prompt, so only `os` loads."""

import os

_SETTINGS = "apex.yaml"


def link_file() -> str:
    """One line: the checkout's path."""
    state = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA")
    return os.path.join(state or os.path.join(os.path.expanduser("~"), ".local", "state"), "apex", "link")


def linked_root() -> str | None:
    """The linked path, which may no longer exist."""
    try:
        with open(link_file(), "rb") as file:
            return os.fsdecode(file.read().rstrip(b"\r\n")) or None
    except (OSError, ValueError):
        return None


def is_governed(root: str) -> bool:
    return os.path.isfile(os.path.join(root, _SETTINGS)) and os.path.exists(os.path.join(root, ".git"))


def project_root(folder: str) -> str | None:
    """The git working tree that holds `folder`, found without starting git."""
    folder = os.path.realpath(folder)
    while not os.path.exists(os.path.join(folder, ".git")):
        folder, last = os.path.split(folder)
        if not last:
            return None
    return folder


def own_root(folder: str) -> str | None:
    """The project that holds `folder`, if it is governed itself."""
    root = project_root(folder)
    return root if root and is_governed(root) else None


def governed_root(folder: str) -> str | None:
    """The project's own root if it is governed, or else the linked checkout, if that is governed."""
    root = own_root(folder) or linked_root()
    return root if root and is_governed(root) else None
