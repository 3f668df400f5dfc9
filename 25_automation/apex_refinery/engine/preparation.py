"""From a spec, variants and cases to an experiment that is known to be runnable.

What cannot be run or measured is refused here, by name, before anything is spent.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import PLAYER, Case, set_hash
from apex_refinery.engine.cases.discovery import case_material
from apex_refinery.engine.check_types.table import (
    local_data,
    rubrics_of,
    types_in,
)
from apex_refinery.engine.graders.judge import BUILT_IN_CONTROLS, KnownAnswer
from apex_refinery.engine.preconditions import (
    UnrunnableCases,
    check_problems,
    indistinct_variants,
    input_problems,
    require_runnable_cases,
    require_valid_variants,
)
from apex_refinery.engine.projection import Projection, budget_warnings, project, require_boundable
from apex_refinery.engine.runners.interface import PluginContext, RunnerContext, Variant
from apex_refinery.engine.runners.registry import make_runner
from apex_refinery.engine.sandbox.launcher import Launcher
from apex_refinery.engine.sandbox.policy import SandboxName, probe
from apex_refinery.engine.scheduler.budget import Budget
from apex_refinery.engine.scheduler.executor import TrialRunners
from apex_refinery.engine.scheduler.multi_step import MultiStepFactory
from apex_refinery.engine.spec import Spec, explained
from apex_refinery.engine.values import digest
from apex_refinery.engine.verdicts.design import QUALITY_OBJECTIVES, Design, Grading
from apex_refinery.engine.verdicts.power import Power, power_of


class ExperimentContext(Struct):
    # The experiment file's folder.
    base: Path
    # Kept from child processes: the repository, and case files outside it. The home always is.
    hidden: Sequence[Path] = ()
    # None: this process's own.
    environment: Mapping[str, str] | None = None
    plugin_context: PluginContext | None = None
    root: Path | None = None
    # Wraps the runner, for a subject whose trial is many steps.
    multi_step: MultiStepFactory | None = None

    @property
    def variables(self) -> Mapping[str, str]:
        return os.environ if self.environment is None else self.environment


class Caution(Struct):
    """A warning, with a topic by which a caller can leave out those that do not concern it."""

    topic: Literal[
        "runner", "encoding", "same variants", "judge", "unused judge", "objective", "sandbox", "budget"
    ]
    text: str


class Experiment(Struct):
    """Validated and planned. Nothing has been started or spent."""

    spec: Spec
    variants: Mapping[str, Variant]
    cases: tuple[Case, ...]
    context: ExperimentContext
    design: Design
    controls: tuple[KnownAnswer, ...]
    # Hashes all that decides results. The budget and concurrency are left out, so a resume may change them.
    fingerprint: str
    power: Power
    projection: Mapping[str, Projection]
    # None if the run starts no child process.
    sandbox: SandboxName | None
    cautions: tuple[Caution, ...]
    # Identifies what the checks read from this machine, such as a word list.
    local_data: Mapping[str, Mapping[str, str | int]]
    # Whether its result becomes a record. Such a run halts rather than end as invalid in an outage.
    will_be_filed: bool = False

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(it.text for it in self.cautions)

    @property
    def has_same_variants(self) -> bool:
        """Whether the runner would play a candidate exactly as it plays the baseline."""
        return any(it.topic == "same variants" for it in self.cautions)

    def with_budget(self, budget: Budget) -> "Experiment":
        return self.replace(spec=self.spec.replace(budget=budget))

    def make_runners(self, *hidden: Path) -> TrialRunners:
        """`hidden` is kept from child processes too."""
        context = self.context.replace(hidden=[*self.context.hidden, *hidden])
        return make_runners(self.spec, self.variants, context, self.design.grading)


def prepare(
    spec: Spec,
    variants: Mapping[str, Variant],
    cases: Sequence[Case],
    context: ExperimentContext,
    *,
    alone: bool = False,
    harm_only: Sequence[Case] = (),
) -> Experiment:
    """The first variant is the baseline. Raises ApexError for whatever could not be run or measured.

    `alone` allows a run of the baseline only, which gets no verdict. The cases in `harm_only` run too, and
    can show a loss but no gain.
    """
    if harm_only and spec.target_cases is None:
        spec = spec.replace(target_cases=tuple(case.id for case in cases if case.role == "regression"))
    cases = [*cases, *harm_only]
    variants = {name: _without_case_files(variant) for name, variant in variants.items()}
    grading = _grading(spec, cases)
    graded = grading in ("reference", "judge")
    scored = tuple(_as_scored(case, variants) if graded else case.replace(checks=()) for case in cases)
    spec = _with_needed_player(spec, cases)
    runners = make_runners(spec, variants, context, grading)
    with explained():
        require_valid_variants(variants, keys_of(runners, context), 1 if alone else 2)
    require_runnable_cases(scored, list(variants.values()), runners.runner.traits, graded)
    _require_measurable(spec, variants, runners, graded)
    controls = (*BUILT_IN_CONTROLS, *spec.controls) if runners.judge else ()
    design = _design(spec, variants, cases, grading, runners).replace(judge_controls=len(controls))
    design = design.replace(harm_only=tuple(sorted(case.id for case in harm_only)))
    projection = project(runners, list(variants.values()), scored, design, controls)
    require_boundable(spec.budget, projection)
    runs_code = any(kind.runs_code for kind in types_in(scored))
    sandbox = probe().sandbox if runs_code or any(it.traits.starts_processes for it in runners.all) else None
    pinned = spec.replace(budget=Budget(), concurrency=0, rounds_reason="")
    identities = [runner.traits.identity for runner in runners.all]
    cautions = (
        *_cautions(spec, variants, runners, sandbox),
        *(Caution("budget", it) for it in budget_warnings(spec.budget, design, projection)),
    )
    data = local_data(scored)
    fingerprint = digest([_as_hashed(pinned), variants, _as_hashed(design), identities, *data.values()])
    return Experiment(
        spec,
        variants,
        scored,
        context,
        design,
        controls,
        fingerprint,
        Power(False, False, None, None) if alone else power_of(design),
        projection,
        sandbox,
        cautions,
        data,
    )


def _as_hashed(settings: Spec | Design) -> dict[str, object]:
    """Newer fields are left out while they have their defaults, so that older runs still resume."""
    defaults = (("stopping", "fixed"), ("harm_only", ()))
    return {name: it for name, it in settings.as_dict().items() if (name, it) not in defaults}


def make_runners(
    spec: Spec, variants: Mapping[str, Variant], context: ExperimentContext, grading: Grading
) -> TrialRunners:
    launcher = Launcher(spec.side_effects, context.hidden, context.variables, spec.concurrency)
    common = RunnerContext(context.base, context.variables, launcher, root=context.root)
    with explained():
        own = common.replace(variants=list(variants.values()), plugin_context=context.plugin_context)
        multi_step = context.multi_step(spec.runner, own) if context.multi_step else None
        runner = multi_step or make_runner(spec.runner, own, "runner")
        judge = make_runner(spec.judge, common, "judge") if grading == "judge" else None
        player = make_runner(spec.player, common, PLAYER) if spec.player else None
    return TrialRunners(runner, judge, launcher, player, multi_step)


def keys_of(runners: TrialRunners, context: ExperimentContext) -> list[str]:
    traits = [runner.traits for runner in runners.all]
    named = [context.variables.get(name, "").strip() for each in traits for name in each.key_names]
    return [*named, *(key for each in traits for key in each.other_keys)]


def _with_needed_player(spec: Spec, cases: Sequence[Case]) -> Spec:
    played = next((case.id for case in cases if PLAYER in case.agent), None)
    if played and spec.player is None:
        remedy = "Add a `player`, such as {kind: anthropic, model: NAME}, to the experiment."
        reasons = {
            it.id: f"it needs a model to play the user. {remedy}" for it in cases if PLAYER in it.agent
        }
        raise UnrunnableCases(f"The case {played} needs a model to play the user.", remedy, reasons)
    return spec if played else spec.replace(player=None)


def _without_case_files(variant: Variant) -> Variant:
    hidden = case_material(variant.files)
    return variant.replace(files={name: data for name, data in variant.files.items() if name not in hidden})


def _as_scored(case: Case, variants: Mapping[str, Variant]) -> Case:
    """Against no skill at all, a check that only the skill can pass would be a gain for free."""
    if all(variant.files for variant in variants.values()):
        return case
    return case.replace(
        checks=tuple(check.replace(weight=0) if check.needs_skill else check for check in case.checks)
    )


def _grading(spec: Spec, cases: Sequence[Case]) -> Grading:
    if not cases:
        raise ApexError("There are no cases, so nothing could be shown.", "Add a case.")
    if len({case.id for case in cases}) < len(cases):
        raise ApexError("Two cases have the same id.", "Give each case its own.")
    if spec.grading in ("human", "metrics"):
        return spec.grading
    judged = next((case.id for case in cases if rubrics_of(case)), None)
    if judged and (spec.judge is None or spec.grading == "reference"):
        remedy = "Add a `judge`, such as {kind: anthropic, model: NAME}, and leave `grading` out."
        reasons = {case.id: f"a rubric needs a judge. {remedy}" for case in cases if rubrics_of(case)}
        message = f"The `llm-rubric` check of {judged} cannot be honoured without a judge."
        raise UnrunnableCases(message, remedy, reasons)
    if spec.grading == "judge" and not judged:
        raise ApexError("`grading` is `judge`, and no case has a rubric.", "Add `llm-rubric` checks.")
    return "judge" if judged else "reference"


def _require_measurable(
    spec: Spec, variants: Mapping[str, Variant], runners: TrialRunners, graded: bool
) -> None:
    abilities, guardrails = runners.runner.traits.abilities, spec.guardrails
    if (spec.objective == "cost" or guardrails.max_cost_increase is not None) and "cost" not in abilities:
        raise ApexError(
            "The objective or a guardrail is about cost, which is unknown.", "Give the runner `prices`."
        )
    selectors = [variant.selector or spec.selector for variant in variants.values()]
    if any(selector.file for selector in selectors) and "files" not in abilities:
        raise ApexError(
            "The selector names a file, and this runner writes none.", "Select the output or a path."
        )
    if not graded and (guardrails.min_pass_rate is not None or guardrails.max_broken_cases is not None):
        raise ApexError(
            "A guardrail is about passing, and nothing is graded.", "Remove it, or leave `grading` out."
        )
    if not graded and spec.objective == "score":
        raise ApexError("The objective is the score, and nothing is graded.", "Use tokens, cost or duration.")


def _design(
    spec: Spec,
    variants: Mapping[str, Variant],
    cases: Sequence[Case],
    grading: Grading,
    runners: TrialRunners,
) -> Design:
    regression = tuple(sorted(case.id for case in cases if case.role == "regression"))
    targets = regression if spec.target_cases is None else tuple(sorted(spec.target_cases))
    if unknown := set(targets) - set(regression):
        remedy = "Name cases whose `role` is `regression`."
        raise ApexError(
            f"`target_cases` names {min(unknown)}, which is no regression case of this set.", remedy
        )
    # A judge, a simulated user or a check on time varies between rounds, even if the subject does not.
    repeatable = all(kind.deterministic for kind in types_in(cases)) and not runners.player
    deterministic = runners.runner.traits.deterministic and grading == "reference" and repeatable
    ids = tuple(sorted(case.id for case in cases))
    design = Design(tuple(variants), ids, spec.rounds, regression, targets, spec.objective, spec.guardrails)
    return design.replace(
        grading=grading, deterministic=deterministic, case_set=set_hash(cases), stopping=spec.stopping
    )


def _cautions(
    spec: Spec, variants: Mapping[str, Variant], runners: TrialRunners, sandbox: SandboxName | None
) -> Iterator[Caution]:
    traits = runners.runner.traits
    yield from (Caution("runner", it) for it in traits.cautions)
    # Reading each variant's instructions here also refuses those that are not text, before any spend.
    for name in (name for name, variant in variants.items() if "\ufffd" in variant.instructions):
        text = f"The instructions of {name} hold characters that cannot be decoded. Save them as UTF-8."
        yield Caution("encoding", text)
    for name in indistinct_variants(variants, traits):
        text = (
            f"This runner cannot tell {name} from the baseline. A model sees other files only by `include`."
        )
        yield Caution("same variants", text)
    judge_model = runners.judge and runners.judge.traits.model
    if judge_model and judge_model in {variant.model or traits.model for variant in variants.values()}:
        text = f"The judge and a variant are the same model ({judge_model}): models favour their own text."
        yield Caution("judge", text)
    if spec.judge and not runners.judge:
        yield Caution("unused judge", "The judge is not used: no `llm-rubric` check is graded.")
    if spec.objective not in QUALITY_OBJECTIVES and spec.guardrails.min_pass_rate is None:
        text = (
            f"The objective is {spec.objective}, so a small loss of quality could win. Set `min_pass_rate`."
        )
        yield Caution("objective", text)
    if sandbox == "none":
        yield Caution("sandbox", no_sandbox_warning())


def no_sandbox_warning() -> str:
    return f"Commands would run with no sandbox, because {probe().why_not}."


def why_cases_cannot_run(
    spec: Spec, variants: Mapping[str, Variant], cases: Sequence[Case], context: ExperimentContext
) -> dict[str, tuple[str, str]]:
    """A reason and a remedy for each case that `prepare` would refuse, by its id."""
    given = [_without_case_files(variant) for variant in variants.values()]
    traits = make_runners(spec.replace(player=None), variants, context, "reference").runner.traits

    def problems(case: Case) -> Iterator[tuple[str, str]]:
        yield from input_problems(case, given, traits, given[0].instructions)
        yield from check_problems(case, given, traits)
        if spec.judge is None and rubrics_of(case):
            yield "a rubric needs a judge", "Pass --judge, or add a `judge` beside the runner."
        if spec.player is None and PLAYER in case.agent:
            yield "it needs a model to play the user", "Add a `player` beside the runner."

    return {case.id: problem for case in cases if (problem := next(problems(case), None))}
