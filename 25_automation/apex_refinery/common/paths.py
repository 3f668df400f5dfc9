"""Paths as strings with forward slashes. `pathlib` would double the time of a walk."""

import os
from collections.abc import Iterator


def relative(path: str | os.PathLike[str], folder: str | os.PathLike[str] = ".") -> str:
    """`path` relative to `folder`, or absolute if it is on another drive."""
    try:
        return os.path.relpath(path, folder).replace(os.sep, "/")
    except ValueError:
        return os.path.abspath(path).replace(os.sep, "/")


def ancestors(folder: str) -> Iterator[str]:
    """`folder` and those above it as absolute paths, up to the root of its repository."""
    folder = os.path.abspath(folder)
    while True:
        yield folder
        parent = os.path.dirname(folder)
        if parent == folder or os.path.lexists(os.path.join(folder, ".git")):
            return
        folder = parent


def prefix_of(folder: str) -> str:
    """What to put before a name to get its path."""
    return "" if folder in ("", ".") else folder.rstrip("/") + "/"


def real_path(path: str) -> str:
    return os.path.realpath(path).replace(os.sep, "/")
