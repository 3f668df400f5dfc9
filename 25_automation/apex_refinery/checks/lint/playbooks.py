"""Apex YAML skills: `SKILL_<NAME>_NNN.yaml`, and the playbook that holds its instructions."""

import os
import posixpath

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.front_matter import yaml_finding
from apex_refinery.checks.lint.scanned_file import quoted
from apex_refinery.common import limits, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.findings import Finding
from apex_refinery.common.paths import ancestors
from apex_refinery.repository.subjects.skill_kinds import PLAYBOOK_SUFFIX


def find_playbook(entry: str, text: str) -> tuple[str | None, list[Finding]]:
    """The playbook's path, and what is wrong with the definition in `text`."""
    beside = posixpath.splitext(entry)[0] + PLAYBOOK_SUFFIX
    usual = beside if os.path.lexists(beside) else None
    if len(text) > limits.SKILL_YAML_BYTES:
        message = f"The YAML passes the limit of {limits.SKILL_YAML_BYTES:,} characters."
        return usual, [rules.OVER_LIMIT.at(entry, message, 1)]
    try:
        definition = yaml_io.load(text)
    except Unreadable as error:
        return usual, [yaml_finding(entry, error)]
    if not isinstance(definition, dict):
        return usual, [rules.INVALID_YAML.at(entry, "The file is not `key: value` lines.", 1)]
    named = definition.get("playbook")
    if isinstance(named, str) and named.strip() and "\n" not in named:
        if found := _resolve(entry, named.replace("\\", "/")):
            return found, []
        message = f"The playbook {quoted(posixpath.basename(named))} is not there."
        return usual, [rules.MISSING_PLAYBOOK.at(entry, message, yaml_io.line_of(text, ["playbook"]))]
    # Some trees write the steps in the YAML itself.
    if usual or named or definition.get("steps"):
        return usual, []
    return None, [rules.MISSING_PLAYBOOK.at(entry, "It names no playbook, and none lies beside it.", 1)]


def _resolve(entry: str, named: str) -> str | None:
    """The path is relative to the root of the Apex tree, which may lie anywhere above or have moved."""
    folder = posixpath.dirname(entry)
    candidates = [posixpath.join(folder, posixpath.basename(named))]
    if not os.path.isabs(named) and ".." not in named.split("/"):
        levels = range(len(list(ancestors(folder or "."))))
        candidates += [posixpath.normpath(posixpath.join(folder, "../" * up, named)) for up in levels]
    return next(filter(os.path.isfile, candidates), None)
