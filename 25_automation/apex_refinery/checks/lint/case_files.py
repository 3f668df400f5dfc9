"""Case and routing files that an experiment could not read."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.folders import FolderContents
from apex_refinery.common.findings import Finding
from apex_refinery.common.paths import relative
from apex_refinery.engine.cases.discovery import own_case_files

# Few skills have cases, so the readers load only for a skill with a file that starts like one.
_LIKELY = ("evals", "cases.", "tests/routing.", "tests/cases.", "promptfooconfig.")


def check_case_files(listing: FolderContents) -> Iterator[Finding]:
    if any(name.startswith(_LIKELY) for name in listing.files):
        folder = Path(listing.prefix or ".")
        yield from _problems(path for path in own_case_files(folder) if path.is_relative_to(folder))


def check_plugin_case_files(entries: Iterable[str]) -> Iterator[Finding]:
    """A plugin's `evals/evals.json` serves all of its skills, and is reported once."""
    plugins = {f"/{entry}".rpartition("/skills/")[0][1:] for entry in entries if "/skills/" in f"/{entry}"}
    return _problems(
        Path(it) for plugin in plugins if os.path.isfile(it := os.path.join(plugin, "evals/evals.json"))
    )


def _problems(paths: Iterable[Path]) -> Iterator[Finding]:
    for path in paths:
        from apex_refinery.engine.case_formats.reader import case_file_problem

        if problem := case_file_problem(path):
            rule = rules.UNSUPPORTED_CHECK if problem.unsupported else rules.BAD_CASE_FILE
            message = f"It cannot be used: {problem.reason}."
            yield rule.at(relative(str(problem.path)), message, problem.line, remedy=problem.remedy)
