"""Reading cases from a file or folder in any supported format, which is detected from the content."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from apex_refinery.common import limits
from apex_refinery.common.validation import (
    Fields,
    Keys,
    MaybeBlank,
    ValidationError,
    parse,
    require_known_version,
)
from apex_refinery.engine.case_formats import native, plugin_eval, promptfoo, promptfoo_csv, skill_creator
from apex_refinery.engine.cases.case import Case, LeftOutCase
from apex_refinery.engine.cases.discovery import CASE_FOLDER_FILES
from apex_refinery.engine.cases.fields import first_of, one_or_more
from apex_refinery.engine.cases.source import BadCaseFile, CaseFile, opened
from apex_refinery.engine.values import digest


class _ListedCases(Fields):
    cases: list[Any] = []
    schema_version: Any = None


def read_cases(path: Path, *, skill: str | None = None, template: str | None = None) -> list[Case]:
    """At least one case, or BadCaseFile.

    `skill` picks from a plugin's evals. `template` is the prompt for promptfoo tests that have none.
    """
    cases = _read(path, skill, template)
    if not cases:
        raise BadCaseFile(path, None, "it holds no cases", "Add a case: nothing can be shown without one.")
    return cases


def read_all(paths: Iterable[Path], *, skill: str | None = None) -> list[Case]:
    """The cases of several files as one set. An id that two files use gains the later file's name."""
    found: dict[str, Case] = {}
    for path in paths:
        for case in _read(path, skill, None):
            name = case.id
            while found.get(name, case) != case:
                name = f"{path.stem}-{name}"
            found[name] = case.replace(id=name)
    return list(found.values())


def read_entries(
    path: Path, *, skill: str | None = None, root: Path | None = None
) -> list[Case | LeftOutCase]:
    """Every case of a file or folder, or why it cannot run. Nothing outside `root` is read."""
    try:
        return [*_read(path, skill, None, root)]
    except BadCaseFile as problem:
        return [problem.left_out()]


def case_file_problem(path: Path) -> BadCaseFile | None:
    """For lint: the first thing wrong with a case or routing file, with its path, line and remedy."""
    try:
        read_cases(path)
    except BadCaseFile as problem:
        return problem
    return None


def _read(path: Path, skill: str | None, template: str | None, root: Path | None = None) -> list[Case]:
    root = root or _root_of(path)
    if os.path.isdir(path):
        folders = [path] if plugin_eval.is_case_folder(path) else sorted(path.glob("*"))
        cases = [plugin_eval.read_case(each, root) for each in folders if plugin_eval.is_case_folder(each)]
    elif path.name in CASE_FOLDER_FILES and os.path.isfile(path):
        cases = [plugin_eval.read_case(path.parent, root)]
    else:
        with opened(path, root) as source:
            cases = _from_file(source, skill, template)
    if len(cases) > limits.CASES_PER_SET:
        raise BadCaseFile(path, None, f"it holds more than {limits.CASES_PER_SET:,} cases", "Split the set.")
    cases = _with_longer_ids(cases)
    for name, uses in Counter(case.id for case in cases).items():
        if uses > 1:
            prompt = next(case.prompt for case in cases if case.id == name)
            reason = f"the case {name} ({prompt[:40]!r}) appears {uses} times"
            raise BadCaseFile(path, None, reason, "Give each case its own id, and each query one entry.")
    return cases


def _with_longer_ids(cases: list[Case]) -> list[Case]:
    """An id made from a prompt has eight digits of its hash. In a large set, two prompts may share those."""
    uses = Counter(case.id for case in cases)

    def longer(case: Case) -> Case:
        hash = digest(case.turns)
        return case.replace(id=case.id + hash[8:16]) if case.id.endswith(f"-{hash[:8]}") else case

    return [longer(case) if uses[case.id] > 1 else case for case in cases]


def _root_of(path: Path) -> Path:
    """The repository that holds the file; outside one, its skill or plugin; or else its folder."""
    folder = (path if os.path.isdir(path) else path.parent).resolve()
    for marker in (".git", ".claude-plugin", "SKILL.md"):
        for candidate in (folder, *folder.parents):
            if os.path.exists(candidate / marker):
                return candidate
    return folder.parent if folder.name in ("evals", "tests") else folder


def _from_file(source: CaseFile, skill: str | None, template: str | None) -> list[Case]:
    if promptfoo_csv.is_csv(source):
        return promptfoo.read_tests(source, template)
    document = source.parsed()
    if not isinstance(document, dict):
        return _from_list(parse(document, list[Any]), (), source, skill, template)
    if "evals" in document:
        evals = first_of(document, list[Any], "evals")
        if _has(evals, "query"):
            return skill_creator.read_queries(evals, ("evals",))
        owner = first_of(document, MaybeBlank, "skill_name", default="")
        return skill_creator.read_evals(evals, ("evals",), source, skill, owner)
    if document.keys() & {"should_trigger", "should_not_trigger"}:
        return skill_creator.read_routing(document)
    if document.keys() & {"tests", "prompts", "defaultTest"}:
        return promptfoo.read_config(document, source, template)
    require_known_version(document)
    if "cases" not in document:
        raise ValidationError(
            (), "this is no known case format: expected a list, or `cases`, `evals` or `tests`"
        )
    return _from_list(parse(document, _ListedCases).cases, ("cases",), source, skill, template)


def _from_list(
    items: list[Any], keys: Keys, source: CaseFile, skill: str | None, template: str | None
) -> list[Case]:
    if _has(items, "query"):
        return skill_creator.read_queries(items, keys)
    if _has(items, "expectations", "assertions", "expected_output"):
        return skill_creator.read_evals(items, keys, source, skill)
    if _has(items, "vars") and not _has(items, "prompt", "conversation"):
        return promptfoo.read_tests(source, template)
    return [native.read_native_case(item, source, *place) for item, place in one_or_more(items, *keys)]


def _has(items: list[Any], *keys: str) -> bool:
    return any(isinstance(item, dict) and item.keys() & keys for item in items)
