"""A subject, and its digest."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

_LEFT_OUT = re.compile(
    r"(?s)evals/|tests/routing\.json\Z|(?:.*/)?(?:\.DS_Store|Thumbs\.db|desktop\.ini|(?:\.[0-9a-f]{8})?\.apex\.tmp)\Z"
).match


class Subject(NamedTuple):
    kind: str
    """As records store it. For what the kind does, use `kinds.kind_of`."""
    path: str
    """Its identity: a skill's folder, or the file. The same on every checkout."""
    entry: str
    """The file that names it, from the git root."""
    prefix: str
    """What turns one of its file names into a path from the git root."""
    hashes: Mapping[str, str]
    """The hash of each of its files, by name."""
    digest: str
    row: str
    """Its row in `kinds.KINDS`."""

    @property
    def entry_name(self) -> str:
        return self.entry[len(self.prefix) :]


def digest_of(hashes: Mapping[str, str]) -> str:
    manifest = "".join(sorted([f"{name}\0{hash}\n" for name, hash in hashes.items()]))
    if not manifest.isascii():
        normal = (unicodedata.normalize("NFC", f"{name}\0{hash}\n") for name, hash in hashes.items())
        manifest = "".join(sorted(normal))
    return "sha256:" + hashlib.sha256(manifest.encode(errors="surrogateescape")).hexdigest()


def identity(path: str) -> str:
    """A path in one Unicode form, and as valid text whatever bytes the file system allowed."""
    if path.isascii():
        return path or "."
    return unicodedata.normalize(
        "NFC", path.encode(errors="surrogateescape").decode(errors="backslashreplace")
    )


def folder_prefix(file: str) -> str:
    return file[: file.rfind("/") + 1]


def counts_in_digest(name: str) -> bool:
    """Desktop litter is left out. So are eval cases: adding one must not invalidate evidence."""
    return not _LEFT_OUT(name)
