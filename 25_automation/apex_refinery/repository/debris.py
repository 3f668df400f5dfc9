"""The names that file-sync clients give to the copies they make in a conflict."""

import re

_MARK = re.compile(
    r" ?\([^/]*?(?i:conflicted copy|case conflict|selective sync conflict|in konflikt stehende kopie"
    r"|copie en conflit|copia en conflicto)[^/]*\)"
    r"|\.sync-conflict-\d{8}-\d{6}(?:-\w+)?"
    r"|-(?:DESKTOP|LAPTOP)-[A-Z0-9]{6,8}(?:-\d+)?(?=[./]|\Z)"
    r"|-[^/.-]+['\u2019]s[ -](?:MacBook|iMac|Mac)[^/.]*"
)
_HINTS = ("(", "-conflict-", "TOP-", "Mac")


def original_of(path: str) -> str | None:
    """The path that `path` is a conflicted copy of, if its name says that it is one."""
    if not any(map(path.__contains__, _HINTS)):
        return None
    original, marks = _MARK.subn("", path)
    return original if marks else None


def could_hold_copies(listing: str) -> bool:
    return any(hint in listing for hint in _HINTS)
