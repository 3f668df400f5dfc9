"""Testing skills: did an edit break anything?"""

import shlex
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import to_builtins

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.experiments.proofs.plans import ProofRequest
from apex_refinery.experiments.suites import sentences
from apex_refinery.experiments.suites.plans import SuiteRequest
from apex_refinery.experiments.suites.results import SkillTestResult
from apex_refinery.mcp.delegation.suites import prove_or_follow, start_or_follow
from apex_refinery.mcp.tool import SPENDS, Tool, ToolContext, Wait

_SHOWN = ("skill", "runner", "model", "status", "trials", "broken")


class SkillsTested(Struct):
    status: Literal["passed", "failed", "invalid", "running"]
    summary: str
    untested: list[str] = []
    skills: list[dict[str, Any]] = []


def test_skills(
    call: ToolContext,
    skills: Annotated[Sequence[str], "The default is all, or with base those that changed."] = (),
    base: Annotated[str | None, "A git ref, such as main, to compare with."] = None,
    runners: Annotated[Sequence[str], "Names from get_allowance."] = (),
    judge: Annotated[str | None, "One of those, for llm-rubric checks."] = None,
    cases: Annotated[Sequence[str], "Only these ids."] = (),
    wait_seconds: Wait = limits.TOOL_WAIT_SECONDS,
) -> SkillsTested:
    """Run skills' cases within the allowance, and say whether an edit broke any. Nothing is committed.

    While it is `running`, call it again with the same arguments. `invalid` is not a pass.
    """
    request = SuiteRequest(
        skills=list(skills), base=base, runners=list(runners), judge=judge, cases=list(cases)
    )
    report = start_or_follow(call.folder, request, wait_seconds, call.notify)
    if isinstance(report, int):
        return SkillsTested("running", f"{report:,} trials have finished.")
    for note, names in sentences.notes_of(report).items():
        call.notify(f"{', '.join(names)}: {note}")
    summary = f"{sentences.headline(report)} {sentences.missable(report)}".strip()
    return SkillsTested(report.status, summary, report.untested, [_row(it) for it in report.skills])


def _row(result: SkillTestResult) -> dict[str, Any]:
    breaks = [to_builtins(it) for it in result.details if it.state == "broken"]
    more = {"breaks": breaks, "worse": sentences.pooled_loss(result), "left_out": len(result.left_out)}
    return {key: getattr(result, key) for key in _SHOWN} | {key: it for key, it in more.items() if it}


class EditsProven(Struct):
    status: Literal["passed", "failed", "invalid", "running"]
    summary: str
    changes: list[dict[str, Any]] = []


def prove_edits(
    call: ToolContext,
    reason: Annotated[str, "Why the skills changed."],
    skills: Annotated[Sequence[str], "The default is all that the branch changed."] = (),
    runner: Annotated[str | None, "A name from get_allowance."] = None,
    wait_seconds: Wait = limits.TOOL_WAIT_SECONDS,
) -> EditsProven:
    """Test the branch's edits within the allowance, and commit the evidence. Only a person approves.

    While it is `running`, call it again with the same arguments. The first verdict on an edit stands.
    """
    request = ProofRequest(reason=reason, skills=list(skills), runner=runner)
    report = prove_or_follow(call.folder, request, wait_seconds, call.notify)
    if isinstance(report, int):
        return EditsProven("running", f"{report:,} trials have finished.")
    ready = [it.path for it in report.changes if it.is_ready and it.kind != "loads"]
    summary = (
        f"A person can now run `apex approve {shlex.join(ready)}`."
        if ready
        else "Nothing is ready to approve."
    )
    rows = [{key: it for key, it in to_builtins(change).items() if it} for change in report.changes]
    return EditsProven(report.status, summary, rows)


TOOLS = (Tool(test_skills, SPENDS), Tool(prove_edits, SPENDS))
