"""Experiments: their cases, drafting one, running it in the background, and reading its result."""

import time
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Required, TypedDict, Unpack

from apex_refinery.changes import cases
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import Role
from apex_refinery.engine.projection import Projection
from apex_refinery.engine.scheduler.budget import Budget
from apex_refinery.engine.verdicts.design import Grading, Objective, Stopping
from apex_refinery.engine.verdicts.power import Power
from apex_refinery.engine.verdicts.schedule import expected_trials
from apex_refinery.engine.verdicts.verdict import Verdict
from apex_refinery.experiments import reports, selection
from apex_refinery.experiments.drafts import Drafted
from apex_refinery.experiments.reports import RunStatus
from apex_refinery.experiments.stored_rows import trial_row
from apex_refinery.mcp.delegation import changes, experiments
from apex_refinery.mcp.delegation.bounds import SAMPLING_SETTINGS
from apex_refinery.mcp.tool import READS, RECORDS, SPENDS, Effects, Skill, Tool, ToolContext, Wait
from apex_refinery.repository.experiment_record import RecordedCase

_POLL_SECONDS = 0.5
_CHECK_TYPES_HELP = (
    "equals, contains, icontains, contains-any, contains-all, starts-with, regex, is-json, llm-rubric, "
    "file-exists, tool-used, cost or latency. `not-` before one negates it."
)


class _CheckArgument(TypedDict, total=False):
    type: Required[Annotated[str, _CHECK_TYPES_HELP]]
    value: str | float | list[str] | dict[str, Any]
    weight: float


class _ProcessInput(TypedDict, total=False):
    variables: Annotated[dict[str, Any], "For a process: its start variables."]
    fixtures: Annotated[
        dict[str, list[Any]], "By task, for each visit: an answer, {error: CODE} or {after: P2D}."
    ]
    events: Annotated[list[dict[str, Any]], "Each {message: NAME}, with any `after` and `variables`."]


class _DraftCaseInput(_ProcessInput, total=False):
    id: str
    prompt: str
    checks: list[_CheckArgument]
    role: Role


class _CaseInput(_ProcessInput, total=False):
    id: Annotated[str, "Using one again replaces that case."]
    should_trigger: Annotated[bool, "Whether an agent should load the skill for this prompt."]
    files: Annotated[dict[str, str], "Input files: each name, and its text."]


def add_case(
    call: ToolContext,
    skill: Skill,
    prompt: Annotated[str | list[str], "What the user says. A list is a conversation."],
    checks: Sequence[_CheckArgument] = (),
    proposal: Annotated[str | None, "Make it this proposal's regression case."] = None,
    role: Role | None = None,
    **extras: Unpack[_CaseInput],
) -> cases.AddedCases:
    """Put a test case for a skill on record, and commit it. Nothing is run."""
    fields = {
        "conversation": [prompt] if isinstance(prompt, str) else prompt,
        "assert": list(checks),
        **extras,
    }
    return changes.add_case(call.folder, skill, fields, cases.CaseOptions(proposal, role), call.notify)


def list_cases(call: ToolContext, skill: Skill) -> cases.CaseList:
    """List a skill's test cases: those on record, and those in its own files."""
    return changes.list_cases(call.folder, skill, call.notify)


class _SelectorInput(TypedDict, total=False):
    path: Annotated[str, "A dot path into JSON output, or into a process's data."]
    artifact: Annotated[str, "A process's artifact."]
    version: Annotated[str, "Of that: last, a number, or sha256:HASH."]


class _InteractionInput(TypedDict, total=False):
    mode: Required[Literal["scripted", "ai", "grouped"]]
    blind: Annotated[bool, "For grouped."]
    runner: Annotated[str, "For ai: a name from get_allowance."]
    personas: Annotated[list[str], "For ai: one for each voter."]


class _VariantInput(TypedDict, total=False):
    proposal: Annotated[str, "The skill with this proposal's edit."]
    append: Annotated[str, "The skill with this paragraph added."]
    path: Annotated[str, "An edited copy of the skill, from the git root."]
    files: Annotated[dict[str, str], "The whole new text of some of its files, by name."]
    without_skill: bool
    selector: _SelectorInput
    model: Annotated[str, "That of a named runner."]
    settings: Annotated[dict[str, str | float], f"Of {', '.join(SAMPLING_SETTINGS)}."]


class _GuardrailsInput(TypedDict, total=False):
    max_token_increase: Annotated[str, "Such as 20%."]
    max_cost_increase: str
    max_duration_increase: str
    min_pass_rate: str
    max_broken_cases: int


_Stopping = Annotated[Stopping, "early ends the run once the answer is known. fixed plays every round."]


class _BudgetInput(TypedDict, total=False):
    max_trials: int
    max_tokens: int
    max_cost: float
    max_seconds: float


class _DesignInput(TypedDict, total=False):
    cases: Annotated[
        str | list[_DraftCaseInput],
        "A case file from the git root, or the cases. The default is the skill's own.",
    ]
    concurrency: Annotated[int, "Model calls at once."]
    budget: Annotated[_BudgetInput, "Within the allowance."]
    runner: Annotated[str, "A name from get_allowance."]
    judge: Annotated[str, "A name from get_allowance, for llm-rubric checks."]
    rounds: Annotated[int, "1, 5, 10 or 20, or another number with rounds_reason."]
    rounds_reason: str
    stopping: _Stopping
    objective: Objective
    guardrails: _GuardrailsInput
    grading: Grading
    selector: _SelectorInput
    interactions: Annotated[dict[str, _InteractionInput], "For a process: a mode for each human task's key."]
    split: Literal["all", "tuning", "held_out"]
    whole_suite: Annotated[bool, "Also run the rest of its cases. Evidence needs them."]
    trigger_cases: Annotated[bool, "False leaves them out, for a runner that is no agent."]


_Hypothesis = Annotated[str, "If this changes, then that follows."]
_Variants = Annotated[
    list[_VariantInput], "One to four. They become B to E, and A is the skill as it stands."
]


def get_allowance(call: ToolContext) -> experiments.Offer:
    """The runners that you may name, and what is left of the allowance for all agents' runs."""
    return experiments.offer(call.folder, call.notify)


def create_experiment(
    call: ToolContext,
    skill: Skill,
    hypothesis: _Hypothesis,
    variants: _Variants,
    **design: Unpack[_DesignInput],
) -> Drafted:
    """Draft an experiment file that compares variants of a skill or process. Nothing runs.

    A draft with the same hypothesis is returned unchanged instead. To try one proposal you need no draft.
    """
    fields = {"hypothesis": hypothesis, "variants": variants, **design}
    return experiments.create(call.folder, skill, fields, call.notify)


def update_experiment(
    call: ToolContext,
    path: Annotated[str, "As create_experiment gave it."],
    hypothesis: _Hypothesis | None = None,
    variants: _Variants | None = None,
    **design: Unpack[_DesignInput],
) -> Drafted:
    """Replace the given fields of a draft, and keep the others. Nothing runs."""
    fields = {"hypothesis": hypothesis, "variants": variants, **design}
    given = {key: it for key, it in fields.items() if it is not None}
    return experiments.update(call.folder, path, given, call.notify)


class _Size(TypedDict, total=False):
    rounds: Annotated[int, "1, 5, 10 or 20."]
    stopping: _Stopping
    trigger_cases: Annotated[bool, "False leaves them out, for a runner that is no agent."]


class Planned(Struct):
    skill: str
    hypothesis: str
    variants: dict[str, str]
    cases: int
    rounds: int
    trials: int
    stopping: Stopping
    expected_trials: int
    budget: Budget
    projection: Mapping[str, Projection]
    reach: Power
    warnings: list[str]


class Runs(Struct):
    experiments: list[reports.ExperimentRow]


def plan_experiment(
    call: ToolContext, source: Annotated[str, "A draft's path, or a proposal's id."], **size: Unpack[_Size]
) -> Planned:
    """What an experiment would spend, and whether it could reach a verdict. Nothing runs."""
    plan = experiments.plan(call.folder, source, size, call.notify)
    experiment, design = plan.experiment, plan.experiment.design
    variants = {name: it.summary for name, it in plan.variants.items()}
    sizes = len(design.cases), design.rounds, design.trials, design.stopping, expected_trials(design)
    outlook = experiment.spec.budget, experiment.projection, experiment.power
    return Planned(plan.target.name, plan.hypothesis, variants, *sizes, *outlook, plan.warnings)


def start_experiment_run(
    call: ToolContext,
    source: Annotated[str, "A draft's path, a proposal's id, or the id of a run to resume."],
    idempotency_key: Annotated[str | None, "A second start with this key returns the first run."] = None,
    **size: Unpack[_Size],
) -> RunStatus:
    """Start an experiment in the background, within the allowance. Follow it with get_experiment_run.

    It calls a model, and commits its result when it ends. The skill is not edited.
    """
    id = experiments.start(call.folder, source, size, idempotency_key, call.notify)
    return reports.status(call.folder, id, call.notify)


def get_experiment_run(call: ToolContext, id: str, wait_seconds: Wait = 0) -> RunStatus:
    """How far a run is. Only the state `finished` has a verdict. `waiting` needs a person's answers."""
    deadline = time.monotonic() + wait_seconds
    status = reports.status(call.folder, id, call.notify)
    while status.state in ("running", "unfiled", "answered") and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        status = reports.status(call.folder, status.id, call.notify)
    return status


def stop_experiment(call: ToolContext, id: str) -> RunStatus:
    """Stop an agent's run. Its finished trials are kept, and start_experiment_run resumes it."""
    return experiments.stop(call.folder, id, call.notify)


def list_experiments(
    call: ToolContext, skill: Annotated[str | None, "Only this skill's or process's."] = None
) -> Runs:
    """List the runs in progress, and then the results."""
    return Runs(reports.list_runs(call.folder, call.notify, skill))


class ExperimentReport(Struct):
    id: str
    path: str
    hypothesis: str
    variants: dict[str, dict[str, str | None]]
    result: Verdict
    warnings: list[str]
    held_out_uses: int
    selections: list[str]
    ratings: tuple[reports.FiledRating, ...]


class CaseTrials(Struct):
    case: RecordedCase
    trials: list[dict[str, Any]]


def get_experiment_report(call: ToolContext, id: str) -> ExperimentReport:
    """A finished experiment's verdict and figures. Only a `winner` is evidence: a `leader` is not."""
    result = reports.report(call.folder, id, call.notify)
    return ExperimentReport(
        id=result.record.id,
        path=result.path,
        hypothesis=result.record.hypothesis,
        variants={name: variant.overview() for name, variant in result.record.variants.items()},
        result=result.verdict,
        warnings=result.record.warnings,
        held_out_uses=result.record.held_out_uses,
        selections=result.selections,
        ratings=result.ratings,
    )


def get_experiment_case(call: ToolContext, id: str, case: str) -> CaseTrials:
    """Each variant's outputs and check results on one case of a finished experiment."""
    result = reports.report(call.folder, id, call.notify)
    return CaseTrials(
        reports.case_of(result, case), [trial_row(it) for it in result.record.trials if it.case == case]
    )


def select_experiment_winner(
    call: ToolContext,
    id: str,
    variant: str,
    reason: str,
    failure: Annotated[str | None, "What went wrong, for the proposal that is filed."] = None,
    root_cause: Annotated[str | None, "Why. Approval needs it."] = None,
    regression_test: Annotated[str | None, "The default is the target cases."] = None,
    no_regression_test: Annotated[str | None, "Why none applies."] = None,
) -> selection.Selected:
    """Recommend the variant that the evidence favours, and file its proposal. This approves nothing."""
    choice = selection.Choice(variant, reason, None, failure, root_cause, regression_test, no_regression_test)
    try:
        return selection.select(call.folder, id, choice, call.notify)
    except selection.AgainstEvidence as refusal:
        refusal.remedy = "Only a person chooses against the evidence, with `apex experiment select`."
        raise


TOOLS = (
    Tool(add_case, RECORDS),
    Tool(list_cases, READS),
    Tool(get_allowance, READS),
    Tool(create_experiment, RECORDS),
    Tool(update_experiment, Effects(destructive=True, idempotent=True)),
    Tool(plan_experiment, READS),
    Tool(start_experiment_run, SPENDS),
    Tool(get_experiment_run, READS),
    Tool(stop_experiment, Effects(idempotent=True)),
    Tool(list_experiments, READS),
    Tool(get_experiment_report, READS),
    Tool(get_experiment_case, READS),
    Tool(select_experiment_winner, RECORDS),
)
