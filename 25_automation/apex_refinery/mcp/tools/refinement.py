"""Refining a subject, with the calling agent as the proposer unless it names another."""

from pathlib import Path
from typing import Annotated, Literal, TypedDict, Unpack

from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.experiments.refine.directive import Directive
from apex_refinery.experiments.refine.operations import RefineOptions
from apex_refinery.experiments.refine.report import Refined
from apex_refinery.experiments.refine.setup import RefineRequest
from apex_refinery.experiments.refine.state import Round
from apex_refinery.mcp.delegation.refinement import RefineJob
from apex_refinery.mcp.tool import READS, SPENDS, WAIT_RANGE, Effects, Skill, Tool, ToolContext

_Wait = Annotated[float, "Wait this long for it to end or pause.", WAIT_RANGE]
_LATEST: dict[Path, RefineJob] = {}


class _RefinementStep(TypedDict, total=False):
    directive: Annotated[str, "One general rule that answers the last `brief`."]
    clarifies: Annotated[str, "The exact passage that it goes after. Otherwise it is appended."]
    replaces: Annotated[str, "The exact passage that it replaces. With no directive, that is deleted."]
    why: Annotated[str, "The likely cause of the failure."]
    finish: Annotated[bool, "Try no more, and judge what was kept."]
    accept_criteria: Annotated[bool, "Only once the user has confirmed the drafted criteria."]


class Refinement(Struct):
    running: bool
    rounds_done: int
    latest_round: Round | None
    result: Refined | None


def refine_subject(
    call: ToolContext,
    skill: Skill,
    source: Annotated[str | None, "An experiment file. The default is the subject's own cases."] = None,
    aim: Literal["instructions", "description"] | None = None,
    proposer: Annotated[str, "`caller` (you), `checks`, or a runner's name."] = "caller",
    wait_seconds: _Wait = 30,
    **given: Unpack[_RefinementStep],
) -> Refinement:
    """Improve a subject on a private copy, within the allowance, and end in a proposal. It never promotes.

    At `needs_directive`, read `brief` and repeat the call with a `directive`. Do not read the case files:
    some cases are held out. While it is running, use get_refinement.
    """
    if call.folder in _LATEST and _LATEST[call.folder].is_running:
        raise Refusal("A refinement is still going.", "Follow it with get_refinement, or stop it.")
    parts = (
        given.get("directive", ""),
        given.get("clarifies", ""),
        given.get("why", ""),
        given.get("replaces", ""),
    )
    directive, finish = Directive(*parts) if any(parts) else None, given.get("finish", False)
    options = RefineOptions(directive, finish, accept_criteria=given.get("accept_criteria", False))
    request = RefineRequest(skill, source, {}, aim, proposer)
    _LATEST[call.folder] = RefineJob(call.folder, request, options, call.notify)
    return get_refinement(call, wait_seconds)


def get_refinement(call: ToolContext, wait_seconds: _Wait = 0) -> Refinement:
    """How far the latest refinement is, or its result."""
    job = _latest(call)
    result = job.wait(wait_seconds, call.notify)
    return Refinement(result is None, len(job.rounds), job.rounds[-1] if job.rounds else None, result)


def stop_refinement(call: ToolContext) -> Refinement:
    """Stop it. Its finished trials are kept, and refine_subject resumes it."""
    job = _latest(call)
    job.stop()
    return Refinement(False, len(job.rounds), job.rounds[-1] if job.rounds else None, None)


def _latest(call: ToolContext) -> RefineJob:
    if call.folder not in _LATEST:
        raise ApexError("This server has started no refinement.", "Start or resume one with refine_subject.")
    return _LATEST[call.folder]


TOOLS = (
    Tool(refine_subject, SPENDS),
    Tool(get_refinement, READS),
    Tool(stop_refinement, Effects(idempotent=True)),
)
