"""Case files that no run could use: in a skill, its plugin or a parallel tree, or named in the settings."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.discovery import LintTarget
from apex_refinery.checks.lint.folders import ENTRY, FolderContents
from apex_refinery.common import limits
from apex_refinery.common.findings import Finding
from apex_refinery.common.paths import relative
from apex_refinery.engine.cases import discovery
from apex_refinery.repository.subjects.skill_kinds import PLAYBOOK_SUFFIX

# Few skills have cases, so the readers load only for a skill with a file that starts like one.
_CASE_FILE_STARTS = ("eval", "cases.", "tests/", "promptfooconfig.", "trigger_tests.")


def check_own_case_files(listing: FolderContents) -> Iterator[Finding]:
    if any(name.startswith(_CASE_FILE_STARTS) for name in listing.files):
        folder = Path(listing.prefix or ".")
        for path in discovery.own_case_files(folder):
            yield from _problems(path) if path.is_relative_to(folder) else ()


def check_outside_case_files(
    skills: Iterable[tuple[LintTarget, str | None]],
) -> Iterator[tuple[str, Finding]]:
    """Takes each skill with its name. Reads each file once, and names the first skill that it serves."""
    is_folder = cache(os.path.isdir)
    plugins, seen = set(), set()
    for target, name in skills:
        files = _configured(target, name)
        plugin, is_in_plugin, _ = f"/{target.entry}".rpartition("/skills/")
        if name and is_in_plugin and plugin not in plugins:
            plugins.add(plugin)
            files += ((it, False) for it in discovery.suite_in(discovery.plugin_evals(Path(plugin[1:]))))
        if target.entry.endswith(f"/{ENTRY}"):
            for folder in filter(
                is_folder, discovery.parallel_folders(target.entry[: -len(ENTRY)], is_folder)
            ):
                files += ((it, False) for it in discovery.parallel_suite(Path(), folder))
        for path, is_named in files:
            if os.path.abspath(path) not in seen:
                seen.add(os.path.abspath(path))
                yield from ((target.entry, found) for found in _problems(path, is_named=is_named))


def _configured(target: LintTarget, name: str | None) -> list[tuple[Path, bool]]:
    """The files that `skills.cases` adds, each with whether the setting gives its very path."""
    if not target.config.cases:
        return []
    root, file = Path(target.config.folder), Path(os.path.abspath(target.entry))
    if file.name == ENTRY:
        path, own_name, own = file.parent, file.parent.name, discovery.own_case_files(file.parent)
    else:
        path, own_name, own = file, posixpath.splitext(file.name.replace(PLAYBOOK_SUFFIX, ".md"))[0], []
    places = discovery.places_for(target.config.cases, name or own_name, relative(path, root), own_name)
    named = {root / place for place in places}
    return [(it, it in named) for it in discovery.files_in_places(root, places) if it not in own]


def _problems(path: Path, *, is_named: bool = False) -> Iterator[Finding]:
    """A file that was only found may hold something else. One that the settings name must hold cases."""
    from apex_refinery.engine.case_formats.reader import case_file_problems, problems_in, read_entries

    problems = problems_in(read_entries(path), path) if is_named else case_file_problems(path)
    for problem in problems[: limits.LINT_FINDINGS_PER_RULE_AND_FILE]:
        rule = rules.UNSUPPORTED_CHECK if problem.unsupported else rules.BAD_CASE_FILE
        message = f"It is left out of every run: {problem.reason}."
        yield rule.at(relative(str(problem.path)), message, problem.line, remedy=problem.remedy)
