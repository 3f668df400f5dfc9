"""The two tools that keep Pi's names and parameters. They need no governed repository."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from apex_refinery.changes.proposals.plan import PlanOptions, RefinementPlan
from apex_refinery.mcp.delegation import changes
from apex_refinery.mcp.delegation.evaluation import Evaluation, EvaluationJob
from apex_refinery.mcp.tool import READS, SPENDS, Effects, Skill, Tool, ToolContext, Wait


def skill_refinement_plan(
    call: ToolContext,
    skill: Skill,
    failure: Annotated[str, "What went wrong."],
    evidence: Sequence[str] = (),
    rootCauseHypothesis: str | None = None,
    patchSummary: str | None = None,
    regressionTest: str | None = None,
    verificationSteps: Sequence[str] = (),
    skillPackagePath: Annotated[str | None, "The skill's folder, or the package that holds it."] = None,
    outputPath: Annotated[str | None, "A .md file in the project. The default is a temporary file."] = None,
    overwrite: Annotated[bool, "Replace an earlier plan at outputPath."] = False,
    writeMemory: Annotated[bool, "Append to Pi's memory of the skill."] = True,
    dryRun: bool = False,
) -> RefinementPlan:
    """Write a plan for fixing a skill as one Markdown file. No skill is edited and nothing is committed.

    In a governed repository, prefer file_proposal.
    """
    given = {"target": skill, "failure": failure, "evidence": evidence, "root_cause": rootCauseHypothesis}
    given |= {"patch_summary": patchSummary, "regression_test": regressionTest, "verify": verificationSteps}
    package, output = (Path(it) if it else None for it in (skillPackagePath, outputPath))
    return changes.plan(call.folder, given, PlanOptions(package, output, overwrite, writeMemory, dryRun))


def skill_eval_run(
    call: ToolContext,
    skillPath: Skill,
    runner: Annotated[str | None, "For routing cases. The default is the first agent runner named."] = None,
    wait_seconds: Wait = 45,
) -> Evaluation:
    """Lint a skill, play its routing cases and run its configured tests: pass, warn or fail.

    Routing cases spend from the allowance. A part that could not be run warns, and says why.
    While the status is `running`, use get_skill_eval_run.
    """
    return EvaluationJob(call.folder, skillPath, runner).wait(wait_seconds, call.notify)


def get_skill_eval_run(call: ToolContext, id: str, wait_seconds: Wait = 0) -> Evaluation:
    """How far an evaluation is, or its result."""
    return EvaluationJob.with_id(id).wait(wait_seconds, call.notify)


def stop_skill_eval_run(call: ToolContext, id: str) -> Evaluation:
    """Play no more of an evaluation's routing cases."""
    return EvaluationJob.with_id(id).stop(call.notify)


TOOLS = (
    Tool(skill_refinement_plan, Effects(destructive=True)),
    Tool(skill_eval_run, SPENDS),
    Tool(get_skill_eval_run, READS),
    Tool(stop_skill_eval_run, Effects(idempotent=True)),
)
