"""Planning an install: compares the wanted setup with the files on disk and with the last receipt."""

import json
import os
import posixpath
from pathlib import Path, PureWindowsPath
from typing import Any

from apex_refinery.agents.install.settings_file import ABSENT, SettingsFile
from apex_refinery.agents.interface import AgentSetup, InstallSite, SettingsEntry
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import content_hash
from apex_refinery.common.formats import refuse_newer
from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import Keys

RECEIPT = "apex-install.json"
_VERSION = 1
# The only files that are edited outside an agent's folder.
_OUTSIDE = ("../.mcp.json", "../.claude.json")


class Receipt(Struct):
    """What `install` added. It is kept in the same folder, so that a teammate can update or undo that."""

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
    files = {_inside(path): str(digest) for path, digest in document["files"].items()}
    rows = document["entries"]
    entries = [SettingsEntry(_editable(file), _keys(keys), it, bool(item)) for file, keys, it, item in rows]
    containers = [(_editable(file), _keys(keys) if keys else ()) for file, keys in document["containers"]]
    return Receipt(files, entries, containers)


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


class InstallPlan(Struct):
    writes: dict[Path, bytes | None]
    """In a safe order. None removes the file."""
    kept: list[str]
    """Files and entries that the user changed, and that are left alone."""


def reconcile(site: InstallSite, wanted: AgentSetup) -> InstallPlan:
    """Writes nothing. An empty `wanted` plans an undo."""
    work = _Reconciliation(site)
    for name in sorted({*wanted.files, *work.before.files}):
        work.plan_file(name, wanted.files.get(name))
    for name in sorted({entry.file for entry in (*wanted.entries, *work.before.entries)}):
        work.plan_settings(name, [entry for entry in wanted.entries if entry.file == name])
    return work.finish()


class _Reconciliation:
    def __init__(self, site: InstallSite) -> None:
        self._site, self._plan = site, InstallPlan({}, [])
        self.before, self._after = read_receipt(site), Receipt()

    def plan_file(self, name: str, text: str | None) -> None:
        path, data = self._path(name), None if text is None else text.encode()
        present = content_hash(path.read_bytes()) if path.exists() else None
        wanted, written = None if data is None else content_hash(data), self.before.files.get(name)
        if present not in (None, wanted, written):
            self._plan.kept.append(str(path))
            wanted = wanted and written
        elif present != wanted:
            self._plan.writes[path] = data
        elif written is None:
            return
        if wanted:
            self._after.files[name] = wanted

    def plan_settings(self, name: str, wanted: list[SettingsEntry]) -> None:
        settings = SettingsFile(path := self._path(name))
        made = {keys for file, keys in self.before.containers if file == name}
        for entry in self.before.entries:
            if entry.file == name and entry not in wanted:
                self._take_out(settings, entry, is_replaced=any(it.keys == entry.keys for it in wanted))
        for entry in wanted:
            if self._needs_adding(settings, entry):
                made.update(settings.add(entry), [] if settings.exists else [()])
        for keys in sorted(made - {()}, key=len, reverse=True):
            if settings.get(keys) in ({}, []):
                settings.remove(keys)
        if settings.edited is not None:
            self._plan.writes[path] = None if () in made and settings.is_blank else settings.edited
        self._after.containers.extend((name, keys) for keys in made if wanted)

    def _take_out(self, settings: SettingsFile, entry: SettingsEntry, *, is_replaced: bool) -> None:
        if place := settings.place_of(entry):
            settings.remove(place)
        elif not (is_replaced or entry.is_item or settings.get(entry.keys) is ABSENT):
            self._keep(entry)

    def _needs_adding(self, settings: SettingsFile, entry: SettingsEntry) -> bool:
        is_present = settings.place_of(entry) is not None
        needs_adding = not is_present and (entry.is_item or settings.get(entry.keys) is ABSENT)
        if needs_adding or entry in self.before.entries:
            self._after.entries.append(entry)
        if not (is_present or needs_adding):
            self._keep(entry)
        return needs_adding

    def _keep(self, entry: SettingsEntry) -> None:
        self._plan.kept.append(f"{'.'.join(map(str, entry.keys))} in {self._path(entry.file)}")

    def finish(self) -> InstallPlan:
        """The receipt is written first and removed last, so that a rerun completes an interrupted run."""
        path, writes, kept = self._path(RECEIPT), self._plan.writes, self._plan.kept
        if self._after == Receipt():
            return InstallPlan(writes | ({path: None} if path.exists() else {}), kept)
        is_same = self._after.as_bytes() == self.before.as_bytes()
        return InstallPlan(writes if is_same else {path: self._after.as_bytes(), **writes}, kept)

    def _path(self, name: str) -> Path:
        path, project = Path(os.path.normpath(self._site.folder / name)), self._site.project
        if project and not Path(os.path.realpath(path)).is_relative_to(project):
            raise ApexError(
                f"{path} leads outside this project, to {os.path.realpath(path)}. Nothing was changed.",
                "Use --user for your own settings, or replace the link with a real file or folder.",
            )
        return path
