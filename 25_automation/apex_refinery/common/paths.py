"""One path as seen from another."""

import os


def relative(path: str | os.PathLike[str], folder: str | os.PathLike[str] = ".") -> str:
    """With forward slashes. It is absolute where no relative path leads there, as to another drive."""
    try:
        return os.path.relpath(path, folder).replace(os.sep, "/")
    except ValueError:
        return os.path.abspath(path).replace(os.sep, "/")
