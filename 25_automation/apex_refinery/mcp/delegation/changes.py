"""Cases, plans and promotions for an agent: the usual operations, without what needs a person."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from apex_refinery.changes import cases
from apex_refinery.changes.promotion import promotion
from apex_refinery.changes.promotion.promotion import Promoted, PromoteOptions
from apex_refinery.changes.proposals import plan as plans
from apex_refinery.changes.proposals.targets import resolve_skill
from apex_refinery.common import layout
from apex_refinery.common.errors import Refusal
from apex_refinery.engine.check_types.table import type_named
from apex_refinery.experiments.reports import ExperimentResult, find_run, result_of
from apex_refinery.experiments.selection import selected_proposal
from apex_refinery.mcp.delegation.provenance import (
    require_committed_settings,
    require_inside,
    require_shared_cases,
    uncommitted,
)
from apex_refinery.repository.evidence import experiment_digest
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.loose import skill_file_in
from apex_refinery.repository.workspace import Workspace, open_workspace

_INSTRUCTION_FILES = re.compile(r"(?:agents?|claude|gemini|qwen|apex_protocol|)\..*|.*\.playbook\.md")
# The numbered folders are Apex's own, from which a context packet is compiled.
_INSTRUCTION_FOLDERS = re.compile(r"\..*|\d\d_.*|(?:slash_)?commands|agents|skills|prompts|rules")


def add_case(
    folder: Path, skill: str, fields: dict[str, Any], options: cases.CaseOptions, notify: Notify
) -> cases.AddedCases:
    require_own_words(fields)
    return cases.add_case(folder, skill, fields, options, notify)


def require_own_words(fields: dict[str, Any]) -> None:
    """A case gets committed, so it must hold nothing that the agent did not write itself."""
    for check in fields.get("assert", ()):
        if type_named(check["type"]).runs_code or str(check.get("value")).startswith("file://"):
            raise Refusal(
                "An agent's check may not run a command or read a file.",
                "Give the value itself. A person adds other checks with `apex cases add`.",
            )
    if not isinstance(fields.get("files", {}), dict):
        raise Refusal("An agent's case may not read files.", "Give each input file's name and its text.")


def list_cases(folder: Path, skill: str, notify: Notify) -> cases.CaseList:
    """A prompt may come from any file that a case names."""
    with open_workspace(folder, notify) as workspace:
        require_shared_cases(workspace, resolve_skill(workspace, skill, folder))
    return cases.list_cases(folder, skill, notify)


def promote(folder: Path, proposal: str, options: PromoteOptions, notify: Notify) -> Promoted:
    with open_workspace(folder, notify) as workspace:
        require_committed_settings(workspace)  # It names the approvers, and the tests that are run.
        _require_committed_decisions(workspace)
    return promotion.promote(folder, proposal, options.replace(needs_person=True), notify)


def _require_committed_decisions(workspace: Workspace) -> None:
    """An agent that can write files could write an approval, or delete a rejection."""
    repository = workspace.repository
    folders = (repository.catalog[kind].folder for kind in ("approval", "change"))
    places = [repository.root / it for it in (repository.at(layout.CATALOG), *folders)]
    changed = uncommitted(repository.worktree, places, ignored=True)
    for path in (it for it in changed if it.endswith((".yaml", ".yml", ".json"))):
        raise Refusal(
            f"{path} is not committed, and only a committed decision is taken for a person's.",
            "Ask the user to review and commit it, or to run `apex promote`.",
        )


def plan(folder: Path, given: Mapping[str, Any], options: plans.PlanOptions) -> plans.RefinementPlan:
    if options.output_path is not None:
        output = Path(os.path.realpath(folder / os.path.expanduser(options.output_path)))
        _require_plain_document(folder.resolve(), output)
        options = options.replace(output_path=output)
    return plans.plan(folder, given, options)


def _require_plain_document(project: Path, path: Path) -> None:
    """Agents take commands and instructions from dot folders, skills and a few well-known names."""
    require_inside(project, path)
    parts = path.relative_to(project).parts
    is_read_by_agents = (
        any(_INSTRUCTION_FOLDERS.fullmatch(part.lower()) for part in parts[:-1])
        or _INSTRUCTION_FILES.fullmatch(path.name.lower())
        or any(skill_file_in(it) for it in path.parents if it.is_relative_to(project))
    )
    if path.suffix != ".md" or is_read_by_agents:
        raise Refusal(
            "A plan goes to a Markdown file that no agent takes its instructions from.",
            "Choose another outputPath, such as plans/NAME.md, or leave it out.",
        )
    if path.is_file() and not path.read_bytes().startswith(b"# Proposal for "):
        raise Refusal(f"{path} exists, and is no earlier plan.", "Choose another outputPath.")


def promote_winner(folder: Path, typed: str, options: PromoteOptions, notify: Notify) -> Promoted:
    with open_workspace(folder, notify) as workspace:
        result = result_of(workspace, find_run(workspace, typed))
        winner, proposal = _selected(workspace, result)
        options = options.replace(expect_candidate=result.record.variants[winner].digest)
        _require_current_evidence(workspace, result, proposal, options)
    return promote(folder, proposal, options, notify)


def _selected(workspace: Workspace, result: ExperimentResult) -> tuple[str, str]:
    """The variant that was last selected, and the newest draft of its proposal."""
    id, winner = result.record.id, result.selections[-1] if result.selections else None
    proposal = winner and selected_proposal(workspace, id, winner)
    if not (winner and proposal):
        raise Refusal(f"No new variant of {id} is selected.", "Select its winner first.")
    return winner, proposal


def _require_current_evidence(
    workspace: Workspace, result: ExperimentResult, proposal: str, options: PromoteOptions
) -> None:
    record = result.record
    if experiment_digest(workspace.repository, record.id) not in options.expect_evidence:
        raise Refusal(f"That is not the hash of {record.id}.", "Read the experiment again.")
    if any(it.proposal == proposal for it in workspace.records.decisions.promotions.values()):
        return  # The promotion itself answers a repeated call.
    about = record.subject
    found = workspace.proof.evidence(str(about.path), about.digest, options.expect_candidate)
    caveats = (workspace.proof.as_of_now(it).caveat for it in found if it.id == record.id)
    for caveat in filter(None, caveats):
        raise Refusal(f"{record.id} says nothing about this change now: {caveat}.", "Run a new experiment.")
