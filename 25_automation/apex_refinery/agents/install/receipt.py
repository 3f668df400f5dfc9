"""A list of what `install` added, kept in the same folder so that a teammate can update or undo it."""

import json
import posixpath
from pathlib import PureWindowsPath
from typing import Any

from apex_refinery.agents.interface import InstallSite, SettingsEntry
from apex_refinery.common.errors import ApexError
from apex_refinery.common.formats import refuse_newer
from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import Keys

RECEIPT = "apex-install.json"
_VERSION = 1
# The only files that are edited outside an agent's folder.
_OUTSIDE = ("../.mcp.json", "../.claude.json")


class Receipt(Struct):
    files: dict[str, str] = {}
    """The hash of each file as it was written."""
    entries: list[SettingsEntry] = []
    containers: list[tuple[str, Keys]] = []
    """The lists and mappings that were created to hold entries. Empty keys mean the file itself."""

    def as_bytes(self) -> bytes:
        rows: dict[str, list[Any]] = {
            "entries": [it.as_tuple() for it in self.entries],
            "containers": sorted(self.containers),
        }
        lists = (f'"{name}": [\n' + ",\n".join(map(json.dumps, it)) + "\n]" for name, it in rows.items())
        files = json.dumps(self.files, indent=0, sort_keys=True)
        return (f'{{"schema_version": {_VERSION},\n"files": {files},\n' + ",\n".join(lists) + "}\n").encode()


def has_receipt(site: InstallSite) -> bool:
    return (site.folder / RECEIPT).is_file()


def read_receipt(site: InstallSite) -> Receipt:
    if not has_receipt(site):
        return Receipt()
    try:
        document = json.loads((site.folder / RECEIPT).read_bytes())
        refuse_newer(document, site.folder / RECEIPT)
        return _parsed(document)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise ApexError(
            f"{site.folder / RECEIPT} does not say what was installed: {error}. Nothing was changed.",
            "Restore it from git, or delete it and remove Apex's entries by hand.",
        ) from None


def _parsed(document: Any) -> Receipt:
    if document["schema_version"] != _VERSION:
        raise ValueError("its schema_version is unknown")
    return Receipt(
        {_inside(path): str(digest) for path, digest in document["files"].items()},
        [
            SettingsEntry(_editable(file), _keys(keys), it, bool(item))
            for file, keys, it, item in document["entries"]
        ],
        [(_editable(file), _keys(keys) if keys else ()) for file, keys in document["containers"]],
    )


def _keys(keys: list[Any]) -> Keys:
    first, *rest = map(str, keys)
    return (first, *rest)


def _editable(path: str) -> str:
    return path if path in _OUTSIDE else _inside(path)


def _inside(path: str) -> str:
    """A receipt may come with a clone, and must not point an undo at other files."""
    if PureWindowsPath(path).anchor or ".." in PureWindowsPath(path).parts or posixpath.normpath(path) == ".":
        raise ValueError(f"{path!r} is outside the agent's folder")
    return path
