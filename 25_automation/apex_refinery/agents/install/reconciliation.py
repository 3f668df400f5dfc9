"""Planning an install: compares the wanted setup with the files on disk and the last receipt."""

import os
from pathlib import Path

from apex_refinery.agents.install.receipt import RECEIPT, Receipt, read_receipt
from apex_refinery.agents.install.settings_file import ABSENT, SettingsFile
from apex_refinery.agents.interface import AgentSetup, InstallSite, SettingsEntry
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import content_hash
from apex_refinery.common.structs import Struct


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
