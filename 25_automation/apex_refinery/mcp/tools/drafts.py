"""Drafting cases for a skill that has too few."""

import shlex
from typing import Annotated, Any, Literal

from msgspec import to_builtins

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.experiments.case_drafts.brief import INSTRUCTIONS
from apex_refinery.experiments.case_drafts.drafts import DroppedDraft
from apex_refinery.experiments.case_drafts.operations import CaseDraftPlan, CaseDraftRequest
from apex_refinery.mcp.delegation import provenance
from apex_refinery.mcp.delegation.case_drafts import pilot_or_follow
from apex_refinery.mcp.tool import SPENDS, Skill, Tool, ToolContext, Wait
from apex_refinery.repository.workspace import open_workspace


class CasesDrafted(Struct):
    status: Literal["brief", "running", "drafted", "all_dropped"]
    summary: str
    cases: list[dict[str, Any]] = []
    dropped: list[DroppedDraft] = []
    accept_with: str | None = None
    """The command for the user."""


def draft_cases(
    call: ToolContext,
    skill: Skill,
    cases: Annotated[list[dict[str, Any]] | None, "Yours, as the brief describes."] = None,
    untested: Annotated[bool, "Aim at lines that `apex ablate` found untested."] = False,
    pilot: bool = True,
    runner: Annotated[str | None, "A name from get_allowance."] = None,
    judge: str | None = None,
    wait_seconds: Wait = limits.TOOL_WAIT_SECONDS,
) -> CasesDrafted:
    """Without cases, get a brief for writing some. With them, screen and pilot them within the allowance.

    While it is `running`, call it again with the same arguments. Only the user accepts them.
    """
    request = CaseDraftRequest(skill=skill, untested=untested, rows=cases or (), author=call.agent)
    if not cases:
        with open_workspace(call.folder, call.notify) as workspace:
            plan = CaseDraftPlan(workspace, call.folder, request.replace(pilot=False))
            provenance.require_shared_cases(workspace, plan.target)
        return CasesDrafted("brief", f"{INSTRUCTIONS}\n{plan.brief}")
    request = request.replace(pilot=pilot, runner=runner, judge=judge)
    report = pilot_or_follow(call.folder, request, wait_seconds, call.notify)
    if isinstance(report, int):
        return CasesDrafted("running", f"{report:,} trials have finished.")
    if report.draft is None:
        return CasesDrafted("all_dropped", "No case is left. Draft others.", dropped=report.dropped)
    command = shlex.join(["apex", "cases", "draft", skill, "--accept", report.draft])
    return CasesDrafted("drafted", report.outlook, to_builtins(report.cases), report.dropped, command)


TOOLS = (Tool(draft_cases, SPENDS),)
