"""The cases that lie in a subject's files, in the working tree or in a commit."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from apex_refinery.common.structs import Struct
from apex_refinery.engine.case_formats.reader import problems_in, read_entries
from apex_refinery.engine.cases.case import Case, CaseNote, Entry, LeftOutCase, case_hash
from apex_refinery.engine.cases.discovery import case_files, files_in_places, places_for, suite_folders
from apex_refinery.engine.cases.fields import is_inner_name
from apex_refinery.engine.cases.size import SetSize, SetTooLarge
from apex_refinery.engine.cases.source import BadCaseFile
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.subjects.sources import FileSource, WorkingFiles
from apex_refinery.repository.subjects.subject import Subject

# A path that leads upwards, or a plugin's manifest that keeps its evals in another folder.
_LEADS_ELSEWHERE = re.compile(rb'\.\.[/\\]+[\w*]|working_dir|"evals"\s*:\s*"')


class LocatedCase(Struct):
    case: Case
    origin: str
    """A record's id, or a path."""
    proposal: str | None = None
    is_protected: bool = False


class SubjectCases(Struct):
    cases: list[LocatedCase] = []
    left_out: list[LeftOutCase] = []
    notes: list[CaseNote] = []
    """On what the files hold that was not read."""


def cases_in_files(inventory: Inventory, subject: Subject) -> SubjectCases:
    """The inventory may be of a commit. No case or file, however broken, keeps the rest from being read."""
    source = inventory.source
    read = partial(_cases_under, inventory, subject)
    if isinstance(source, WorkingFiles):
        return read(inventory.repository.root.resolve())
    # The readers take paths, so the commit's files are written out: all of them only if a case needs that.
    folders = tuple(suite_folders(subject.prefix)) if kind_of(subject).is_folder else ()
    near = [path for path in source.paths if path.startswith(folders)]
    if any(not path.startswith(subject.prefix) and "/evals/" in f"/{path}" for path in near):
        # Whose case a plugin's is depends on the names of all its skills.
        near += (it for it in source.paths if it.endswith("/SKILL.md") and not it.startswith(folders))
    if not (configured_places(inventory, subject) or _lead_elsewhere(source, near)):
        found = _among(source, near, read)
        if not found.left_out:
            return found
    return _among(source, source.paths, read)


def configured_places(inventory: Inventory, subject: Subject) -> list[str]:
    """The paths and globs that `skills.cases` gives for the subject, with `{skill}` filled in."""
    return list(_configured(inventory, subject))


def _configured(inventory: Inventory, subject: Subject) -> dict[str, bool]:
    if not (setting := inventory.repository.settings.skills.cases):
        return {}
    return places_for(setting, inventory.name(subject), subject.path, inventory.own_name(subject))


def case_paths(inventory: Inventory, subject: Subject, root: Path) -> list[Path]:
    """The files and case folders that serve the subject, in a tree at `root`."""
    found = case_files(root, subject.prefix, inventory.name(subject)) if kind_of(subject).is_folder else []
    return list(dict.fromkeys([*found, *files_in_places(root, _configured(inventory, subject))]))


def _cases_under(inventory: Inventory, subject: Subject, root: Path) -> SubjectCases:
    named = {root / place for place in configured_places(inventory, subject)}
    paths = case_paths(inventory, subject, root)
    read = partial(read_entries, skill=inventory.name(subject), root=root)
    files = ((path, read(path, was_found=path.exists() and path not in named)) for path in paths)
    return _sorted_out(_one_set(files), root)


def cases_in_named_files(
    paths: Sequence[Path], root: Path, skill: str, template: str | None = None
) -> SubjectCases:
    """For files that a person names. Raises ApexError if one is missing, or if no case at all can be read."""
    files = _one_set((path, read_entries(path, skill=skill, template=template)) for path in paths)
    has_cases = any(isinstance(entry, Case) for _, entries in files for entry in entries)
    for path, entries in files:
        is_empty = all(isinstance(entry, CaseNote) for entry in entries)
        if not has_cases or is_empty or not os.path.exists(path):
            raise problems_in(entries, path)[0]
    return _sorted_out(files, root.resolve())


def _one_set(files: Iterable[tuple[Path, list[Entry]]]) -> list[tuple[Path, list[Entry]]]:
    """The limits hold for all the files together. A set that passes them is left out whole."""
    size, kept = SetSize(), []
    for path, entries in files:
        try:
            kept.append((path, list(map(size.add, entries))))
        except SetTooLarge as error:
            reason = f"with the case files before it, {error.message}"
            return [(path, [BadCaseFile(path, None, reason, error.remedy).left_out()])]
    return kept


def _sorted_out(files: Iterable[tuple[Path, list[Entry]]], root: Path) -> SubjectCases:
    """Origins become paths from `root`, so that they read the same for every checkout and commit."""
    found = SubjectCases()

    def shown(text: str) -> str:
        return text.replace(f"{root}{os.sep}", "").replace(str(root), "the repository")

    for path, entries in files:
        for entry in entries:
            origin = Path(shown(str(path) if isinstance(entry, Case) else entry.origin)).as_posix()
            if isinstance(entry, Case):
                found.cases.append(LocatedCase(entry, origin))
            elif isinstance(entry, CaseNote):
                found.notes.append(entry.replace(origin=origin))
            else:
                found.left_out.append(entry.replace(origin=origin, why_not=shown(entry.why_not)))
    return found.replace(cases=distinct(found.cases))


def distinct(cases: Iterable[LocatedCase]) -> list[LocatedCase]:
    """Copies count once, the first one's role winning. A different case whose id is taken gains a suffix."""
    by_id: dict[str, LocatedCase] = {}
    for each in cases:
        case, earlier = each.case, by_id.get(each.case.id)
        if earlier and earlier.case.replace(role=case.role) != case:
            case = case.replace(id=f"{case.id}-{case_hash(case)[:6]}")
        by_id.setdefault(case.id, each.replace(case=case))
    return list(by_id.values())


def _lead_elsewhere(source: FileSource, paths: list[str]) -> bool:
    data = (path for path in paths if path.endswith((".yaml", ".yml", ".json", ".jsonl", ".csv")))
    return not source.links.isdisjoint(paths) or any(_LEADS_ELSEWHERE.search(source.read(it)) for it in data)


def _among(source: FileSource, paths: list[str], read: Callable[[Path], SubjectCases]) -> SubjectCases:
    with TemporaryDirectory(prefix="apex-cases-") as folder:
        root = Path(folder).resolve()
        # Links come last, so that no file is written through one.
        for path in sorted(filter(is_inner_name, paths), key=source.links.__contains__):
            file = root / path
            with suppress(OSError):  # A case that needs this file is left out, for want of it.
                if path not in source.links:
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(source.read(path))
                elif file.parent.resolve().is_relative_to(root):
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.symlink_to(os.fsdecode(source.read(path)))
        return read(root)
