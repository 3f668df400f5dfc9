"""A subject, and its digest."""

import hashlib
import unicodedata
from collections.abc import Mapping
from typing import Literal, NamedTuple

SubjectKind = Literal["skill", "apex-skill", "file"]

_DESKTOP_LITTER = frozenset((".DS_Store", "Thumbs.db", "desktop.ini"))


class Subject(NamedTuple):
    kind: SubjectKind
    path: str
    """Its identity: a skill's folder, or the file. The same on every checkout."""
    entry: str
    """The file that names it, from the git root."""
    prefix: str
    """What turns one of its file names into a path from the git root."""
    hashes: Mapping[str, str]
    """The hash of each of its files, by name."""
    digest: str


def digest_of(hashes: Mapping[str, str]) -> str:
    lines = [f"{name}\0{hash}\n" for name, hash in hashes.items()]
    if not all(map(str.isascii, lines)):
        lines = [unicodedata.normalize("NFC", line) for line in lines]
    lines.sort()
    return "sha256:" + hashlib.sha256("".join(lines).encode(errors="surrogateescape")).hexdigest()


def identity(path: str) -> str:
    """A path in one Unicode form, and as valid text whatever bytes the file system allowed."""
    if path.isascii():
        return path or "."
    return unicodedata.normalize(
        "NFC", path.encode(errors="surrogateescape").decode(errors="backslashreplace")
    )


def counts_in_digest(name: str) -> bool:
    """Eval cases are left out, so that adding one does not invalidate evidence about the skill."""
    return not (
        name.startswith("evals/")
        or name == "tests/routing.json"
        or name.rpartition("/")[2] in _DESKTOP_LITTER
    )
