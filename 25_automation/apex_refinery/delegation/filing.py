"""Cases, plans and promotions for an agent: the usual operations, less what only a person may ask."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from apex_refinery.base.errors import Refusal
from apex_refinery.checks.inspection import inspecting
from apex_refinery.delegation.provenance import require_committed_settings, require_inside
from apex_refinery.experiments import cases
from apex_refinery.promotion import promoting
from apex_refinery.proposals import plan as plans
from apex_refinery.store.session import Notify
from apex_refinery.subjects.loose import skill_file_in

_INSTRUCTION_FILES = ("agents", "claude", "apex_protocol")


def add_case(
    folder: Path, skill: str, fields: dict[str, Any], filing: cases.Filing, notify: Notify
) -> cases.Added:
    """A case record is committed, so it must hold nothing that the agent did not spell out."""
    for check in fields.get("assert", ()):
        if str(check.get("type")).endswith("command") or str(check.get("value")).startswith("file://"):
            raise Refusal(
                "An agent's check may not run a command or read a file.",
                "Give the value itself. A person adds other checks with `apex cases add`.",
            )
    if not isinstance(fields.get("files", {}), dict):
        raise Refusal("An agent's case may not read files.", "Give each input file's name and its text.")
    return cases.add_case(folder, skill, fields, filing, notify)


def promote(
    folder: Path, proposal: str, options: promoting.PromoteOptions, notify: Notify
) -> promoting.Promoted:
    with inspecting(folder, notify) as inspection:
        require_committed_settings(inspection)  # It names the approvers, and the tests that are run.
    return promoting.promote(folder, proposal, options._replace(needs_person=True), notify)


def plan(folder: Path, given: Mapping[str, Any], options: plans.PlanOptions) -> plans.Plan:
    if options.output_path is not None:
        _require_plain_document(
            folder.resolve(), Path(os.path.realpath(folder / options.output_path.expanduser()))
        )
    return plans.plan(folder, given, options)


def _require_plain_document(project: Path, path: Path) -> None:
    """Agents take commands and instructions from dot folders, skills and a few well-known names."""
    require_inside(project, path)
    parts = path.relative_to(project).parts
    is_read_by_agents = (
        any(
            part.startswith(".") or part.lower() in ("commands", "slash_commands", "agents") for part in parts
        )
        or path.name.lower().partition(".")[0] in _INSTRUCTION_FILES
        or any(skill_file_in(it) for it in path.parents if it.is_relative_to(project))
    )
    if path.suffix != ".md" or is_read_by_agents:
        raise Refusal(
            "A plan goes to a Markdown file that no agent takes its instructions from.",
            "Choose another outputPath, such as plans/NAME.md, or leave it out.",
        )
    if path.is_file() and not path.read_bytes().startswith(b"# Proposal for "):
        raise Refusal(f"{path} exists, and is no earlier plan.", "Choose another outputPath.")
