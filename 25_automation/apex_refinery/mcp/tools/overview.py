"""Where things stand, and why."""

from collections.abc import Sequence
from typing import Annotated

from apex_refinery import overview
from apex_refinery.changes import lists, lookup
from apex_refinery.changes.proposals.context import ContextPacket
from apex_refinery.changes.provenance.why import Why, why
from apex_refinery.checks.check import GATES, check
from apex_refinery.common.findings import Finding
from apex_refinery.common.structs import Struct
from apex_refinery.mcp.overflow import OverflowPage
from apex_refinery.mcp.tool import READS, Skill, Tool, ToolContext
from apex_refinery.repository.session import governed_checkout

_DEFAULT_CONTEXT_CHARACTERS = 16_000


class Checked(Struct):
    passed: bool
    skills: int
    errors: int
    findings: list[Finding]


def get_status(call: ToolContext) -> overview.Status:
    """Where the governed repository stands: skills, drift, proposals, and what to do next."""
    return overview.status(call.folder, call.notify)


def list_records(
    call: ToolContext,
    kind: Annotated[
        str, "proposals, skills, mistakes, changes, or another kind in the catalog."
    ] = "proposals",
    skill: Skill | None = None,
    status: Annotated[str | None, "Such as draft, open or stale."] = None,
) -> lists.ItemList:
    """List proposals, skills or other records, newest first."""
    return lists.list_items(call.folder, kind, call.notify, skill=skill, status=status)


def show_record(
    call: ToolContext, id: Annotated[str, "An id, a unique part of one, or a skill's name."]
) -> lookup.ShownItem:
    """Show one proposal, skill or other record in full, with its status."""
    return lookup.show(call.folder, id, call.notify)


def get_context(
    call: ToolContext,
    skill: Skill | None = None,
    task: Annotated[str | None, "What you are about to do. It steers the related skills."] = None,
    persona: str | None = None,
    characters: Annotated[int, {"minimum": 500}] = _DEFAULT_CONTEXT_CHARACTERS,
) -> ContextPacket:
    """What to read before proposing a change: the skill, its history, the rules and related skills."""
    return lookup.context(call.folder, skill, call.notify, persona=persona, task=task, budget=characters)


def explain_skill(call: ToolContext, skill: Annotated[str, "SKILL, or SKILL:LINE for one line."]) -> Why:
    """Why a skill, or a line of it, is as it is: the failure, the trials and the person who approved."""
    return why(call.folder, skill, call.notify)


def run_checks(
    call: ToolContext,
    gates: Annotated[Sequence[Annotated[str, {"enum": list(GATES)}]], "The default is all."] = (),
    base: Annotated[str | None, "A git ref whose policy and records to judge against."] = None,
) -> Checked:
    """Run the gates that CI runs: structure, schemas, drift, evidence and policy. Findings have remedies."""
    report = check(governed_checkout(call.folder, call.notify), call.notify, gates, base)
    errors_first = sorted(report.findings, key=lambda it: it.severity != "error")
    return Checked(not report.errors, report.skills, len(report.errors), errors_first)


def read_whole_result(
    call: ToolContext, handle: str, offset: Annotated[int, {"minimum": 0}] = 0
) -> OverflowPage:
    """Read a result that came back with `cut`, as JSON text, a page at a time. Nothing is run again."""
    return call.overflow.page(handle, offset)


TOOLS = tuple(
    Tool(it, READS)
    for it in (
        get_status,
        list_records,
        show_record,
        get_context,
        explain_skill,
        run_checks,
        read_whole_result,
    )
)
