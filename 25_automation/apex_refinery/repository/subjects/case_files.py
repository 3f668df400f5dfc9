"""The cases that lie in a subject's files, in the working tree or in a commit."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from apex_refinery.common.structs import Struct
from apex_refinery.engine.case_formats.reader import read_entries
from apex_refinery.engine.cases.case import Case, LeftOutCase, case_hash
from apex_refinery.engine.cases.discovery import own_case_files, suite_folders
from apex_refinery.engine.cases.fields import is_inner_name
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.subjects.sources import FileSource, WorkingFiles
from apex_refinery.repository.subjects.subject import Subject

_PATH_UPWARDS = re.compile(rb"\.\.[/\\]+[\w*]")


class LocatedCase(Struct):
    case: Case
    origin: str
    """A record's id, or a path."""
    proposal: str | None = None
    is_protected: bool = False


class SubjectCases(Struct):
    cases: list[LocatedCase] = []
    left_out: list[LeftOutCase] = []


def cases_in_files(inventory: Inventory, subject: Subject) -> SubjectCases:
    """The inventory may be of a commit. No case or file, however broken, keeps the rest from being read."""
    if not kind_of(subject).is_folder:
        return SubjectCases()
    source, name = inventory.source, inventory.name(subject)
    if isinstance(source, WorkingFiles):
        return cases_in_folder(inventory.repository.root, subject.prefix, name)
    # The readers take paths, so the commit's files are written out: all of them only if a case needs that.
    folders = tuple(suite_folders(subject.prefix))
    near = [path for path in source.paths if path.startswith(folders)]
    if not _lead_elsewhere(source, near):
        found = _cases_among(source, near, subject.prefix, name)
        if not found.left_out:
            return found
    return _cases_among(source, source.paths, subject.prefix, name)


def cases_in_folder(root: Path, prefix: str, skill: str) -> SubjectCases:
    """Of the skill at `root / prefix`. It needs no repository. Origins are paths from `root`."""
    cases, left_out, root = [], [], root.resolve()

    def shown(text: str) -> str:
        return text.replace(f"{root}{os.sep}", "").replace(str(root), "the repository")

    for path in own_case_files(root / prefix):
        for entry in read_entries(path, skill=skill, root=root):
            if isinstance(entry, Case):
                cases.append(LocatedCase(entry, Path(shown(str(path))).as_posix()))
            else:
                origin = Path(shown(entry.origin)).as_posix()
                left_out.append(entry.replace(origin=origin, why_not=shown(entry.why_not)))
    return SubjectCases(distinct(cases), left_out)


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
    return not source.links.isdisjoint(paths) or any(_PATH_UPWARDS.search(source.read(it)) for it in data)


def _cases_among(source: FileSource, paths: list[str], prefix: str, skill: str) -> SubjectCases:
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
        return cases_in_folder(root, prefix, skill)
