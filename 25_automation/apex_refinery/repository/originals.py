"""The files that `init` wrote, as they shipped. An upgrade compares with them to find local edits.

They are kept in the tree, because a squash or a shallow clone leaves history without them.
"""

import json
import re
from collections.abc import Iterable
from typing import Protocol

from apex_refinery import __version__
from apex_refinery.common import layout
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.formats import SCHEMA_VERSION, refuse_newer
from apex_refinery.common.schemas import parse_json, unusable_file
from apex_refinery.common.structs import Struct


class GovernedFiles(Protocol):
    """What this module needs of a `Repository`, which itself reads the originals."""

    prefix: str

    def text(self, path: str) -> str | None: ...


class Originals(Struct):
    apex: str
    """The version that shipped them."""
    files: dict[str, str]
    """By place in the layout."""
    partial: bool = False
    """A light repository lists only the files that it has copied."""

    def as_text(self) -> str:
        document = {"schema_version": SCHEMA_VERSION, "apex": self.apex, "files": self.files}
        document |= {"partial": True} if self.partial else {}
        return json.dumps(document, indent=2, sort_keys=True) + "\n"

    def as_bytes(self) -> bytes:
        return self.as_text().encode()

    @property
    def are_newer(self) -> bool:
        return _release(self.apex) > _release(__version__)

    @property
    def are_behind(self) -> bool:
        shipped = shipped_originals(only=self.files if self.partial else None)
        differ = any(self.files.get(place) != text for place, text in shipped.files.items())
        return not self.are_newer and (self.apex != __version__ or differ)


def shipped_originals(workflow: bytes | None = None, only: Iterable[str] | None = None) -> Originals:
    """The workflow differs between repositories, so the caller brings it. `only` makes a partial list."""
    places = layout.required_files() if only is None else sorted({*only} & {*layout.required_files()})
    files = {place: layout.shipped_text(place) for place in places}
    files |= {layout.WORKFLOW: workflow.decode()} if workflow else {}
    return Originals(__version__, files, partial=only is not None)


def read_originals(repository: GovernedFiles) -> Originals | None:
    path = repository.prefix + layout.ORIGINALS
    text = repository.text(path)
    if text is None:
        return None
    try:
        document = parse_json(text)
        refuse_newer(document, path)
        match document:
            case {"apex": str(apex), "files": dict(files)} if all(type(it) is str for it in files.values()):
                return Originals(apex, files, partial=document.get("partial") is True)
        raise Unreadable("it should hold `apex`, and each file's text under `files`")
    except Unreadable as error:
        raise unusable_file(path, error) from None


def awaits_upgrade(repository: GovernedFiles, path: str) -> bool:
    """Whether this version ships a file that did not exist when the repository last took its copies."""
    place = path.removeprefix(repository.prefix)
    originals = read_originals(repository) if place in layout.required_files() else None
    return originals is not None and place not in originals.files


def _release(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,9}", version)[:3]]
