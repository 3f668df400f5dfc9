"""Reading cases from a file or folder in any supported format, which is detected from the content."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from apex_refinery.engine.case_formats import dialects, plugin_eval
from apex_refinery.engine.cases.case import Case, CaseNote, Entry, LeftOutCase
from apex_refinery.engine.cases.discovery import (
    CASE_FOLDER_FILES,
    is_case_folder,
    is_named_for_cases,
    suite_in,
)
from apex_refinery.engine.cases.size import SetTooLarge, within_limits
from apex_refinery.engine.cases.source import BadCaseFile, opened
from apex_refinery.engine.values import digest


def read_entries(
    path: Path,
    *,
    skill: str | None = None,
    template: str | None = None,
    root: Path | None = None,
    was_found: bool = False,
) -> list[Entry]:
    """Every case of a file or folder, or why it cannot run, and notes on what was not read.

    `skill` picks from a plugin's evals. `template` is the prompt for promptfoo tests that have none.
    Nothing outside `root` is read. A file that `was_found`, and not named by the user, may be no case file.
    """
    root = root or _root_of(path)
    try:
        entries = within_limits(_read(path, skill, template, root, was_found))
    except BadCaseFile as problem:
        return [problem.left_out()]
    except SetTooLarge as error:
        return [BadCaseFile(path, None, error.message, error.remedy).left_out()]
    return list(_once_each(_with_longer_ids(entries), path))


def case_file_problems(path: Path) -> list[BadCaseFile]:
    """For lint: what is wrong with a file that discovery found, each with its path, line and remedy."""
    entries = read_entries(path, was_found=True)
    return problems_in(entries, path) if entries or is_named_for_cases(path.name) else []


def problems_in(entries: Iterable[Entry], path: Path) -> list[BadCaseFile]:
    cases = [entry for entry in entries if not isinstance(entry, CaseNote)]
    if not cases:
        return [BadCaseFile(path, None, "it holds no cases", "Add a case: nothing can be shown without one.")]
    return [BadCaseFile.of(entry) for entry in cases if isinstance(entry, LeftOutCase)]


def _read(
    path: Path, skill: str | None, template: str | None, root: Path, was_found: bool
) -> Iterable[Entry]:
    if is_case_folder(path) or (path.name in CASE_FOLDER_FILES and os.path.isfile(path)):
        return plugin_eval.read_case(path if os.path.isdir(path) else path.parent, root)
    if os.path.isdir(path):
        return _renamed_apart(
            (it, read_entries(it, skill=skill, template=template, root=root, was_found=True))
            for it in suite_in(path)
        )
    may_be_other = was_found and not is_named_for_cases(path.name)
    try:
        with opened(path, root) as source:
            if reader := dialects.reader_for(source, skill, template, may_be_other):
                may_be_other = False
                return reader()
    except BadCaseFile:
        if not may_be_other:
            raise
    return []


def _renamed_apart(files: Iterable[tuple[Path, list[Entry]]]) -> Iterator[Entry]:
    """An id that two files use gains the name of the later one, or of its group."""
    taken: dict[str, Case] = {}
    for path, entry in ((path, entry) for path, read in files for entry in read):
        if not isinstance(entry, Case):
            yield entry
            continue
        case = entry
        while taken.get(case.id, case) != case:
            case = case.replace(id=f"{path.parent.name if path.is_dir() else path.stem}-{case.id}")
        if taken.setdefault(case.id, case) is case:
            yield case


def _with_longer_ids(entries: list[Entry]) -> list[Entry]:
    """An id made from a prompt has eight digits of its hash. In a large set, two prompts may share those."""
    uses = Counter(entry.id for entry in entries if isinstance(entry, Case))

    def longer(case: Case) -> Case:
        hash = digest(case.turns)
        return case.replace(id=case.id + hash[8:16]) if case.id.endswith(f"-{hash[:8]}") else case

    return [longer(it) if isinstance(it, Case) and uses[it.id] > 1 else it for it in entries]


def _once_each(entries: list[Entry], path: Path) -> Iterator[Entry]:
    uses = Counter(entry.id for entry in entries if isinstance(entry, Case))
    seen: set[Any] = set()
    for entry in entries:
        key = entry.id if isinstance(entry, Case) else entry
        if key not in seen or isinstance(entry, LeftOutCase):
            seen.add(key)
            yield entry
        elif isinstance(entry, Case):
            reason = f"the case {entry.id} ({entry.prompt[:40]!r}) appears {uses[entry.id]} times"
            problem = BadCaseFile(path, None, reason, "Give each case its own id, and each query one entry.")
            yield problem.left_out(entry.id, entry.prompt)


def _root_of(path: Path) -> Path:
    """The repository that holds the file; outside one, its plugin or skill; or else its folder."""
    folder = (path if os.path.isdir(path) else path.parent).resolve()
    for marker in (".git", ".claude-plugin", "SKILL.md"):
        for candidate in (folder, *folder.parents):
            if os.path.exists(candidate / marker):
                return candidate
    return folder.parent if folder.name in ("evals", "tests") else folder
