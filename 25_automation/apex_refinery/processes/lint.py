"""A BPMN process and its bindings. Only their bytes are read, so this needs no workflow engine."""

import posixpath
from contextlib import suppress

from apex_refinery.checks.lint import rules, suppressions
from apex_refinery.checks.lint.discovery import LintTarget
from apex_refinery.checks.lint.folders import IgnoredPaths
from apex_refinery.checks.lint.skill import SkillResult
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.findings import Finding
from apex_refinery.common.text import read_bytes
from apex_refinery.processes.kind import BINDINGS, graph_beside, listed_files
from apex_refinery.processes.model.faults import Fault
from apex_refinery.processes.model.process import read_process


def lint_process(target: LintTarget, ignored: IgnoredPaths, run_tests: bool) -> SkillResult:
    name = posixpath.basename(target.entry).removesuffix(BINDINGS)
    levels = suppressions.levels_for(target.config.settings_for(target.entry, (name,)), [])
    return SkillResult(list(suppressions.apply_levels(findings_at(target.entry), levels)), levels)


def findings_at(bindings: str) -> list[Finding]:
    contents, listed = [], []
    for path in (graph_beside(bindings), bindings):
        try:
            contents.append(read_bytes(path))
        except (OSError, Unreadable) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            return [rules.UNREADABLE_FILE.at(path, f"It cannot be read: {reason}.")]
    for name in listed_files(contents[1]):
        with suppress(OSError, Unreadable):  # Reading the process reports it.
            listed.append((name, read_bytes(posixpath.join(posixpath.dirname(bindings), name))))
    return [as_finding(it, bindings) for it in read_process(contents[0], contents[1], tuple(listed))[1]]


def as_finding(fault: Fault, bindings: str) -> Finding:
    path = bindings if fault.in_bindings else graph_beside(bindings)
    return rules.RULES[f"process-{fault.kind}"].at(path, str(fault), fault.line, remedy=fault.remedy)
