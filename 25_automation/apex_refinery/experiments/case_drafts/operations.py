"""`apex cases draft`: get a draft, screen it, pilot it, and keep it for a person to accept."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from apex_refinery.changes.case_sets import subject_cases
from apex_refinery.changes.proposals.targets import Target, resolve_skill
from apex_refinery.common import yaml_io
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.engine.cases.case import Case, Check, user_turn
from apex_refinery.engine.check_types.table import should_trigger
from apex_refinery.engine.preparation import Experiment, prepare
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.scheduler.budget import Budget
from apex_refinery.engine.scheduler.history import read_transcripts
from apex_refinery.engine.session import OnProgress
from apex_refinery.engine.spec import parse_spec
from apex_refinery.experiments.case_drafts.brief import INSTRUCTIONS, brief_for
from apex_refinery.experiments.case_drafts.drafts import CaseDraft, DroppedDraft, rows_in, screen
from apex_refinery.experiments.case_drafts.pilot import (
    ROUNDS,
    PilotResult,
    outlook,
    pilot_experiments,
    run_pilot,
)
from apex_refinery.experiments.case_drafts.store import keep_draft
from apex_refinery.experiments.plans import environment_of
from apex_refinery.experiments.run_series import NamedSeries, series_stem
from apex_refinery.experiments.suites.preparation import prepare_suite
from apex_refinery.experiments.suites.runners import RunnerChoice, RunnerChoices
from apex_refinery.experiments.trial_options import TrialOptions
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.case_files import LocatedCase
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.workspace import Workspace

_DRAFTER = Variant({"drafter.md": INSTRUCTIONS.encode()}, "drafter.md")


class CaseDraftRequest(Struct, kw_only=True):
    skill: str
    number: int = 12
    untested: bool = False
    rows: Sequence[Any] | None = None
    """Cases that the caller drafted. Without them, `drafter` is asked, or else the runner."""
    author: str = "a model"
    """Of `rows`."""
    drafter: str | None = None
    runner: str | None = None
    judge: str | None = None
    pilot: bool = True
    overrides: dict[str, Any] = {}


class DraftedCase(Struct):
    id: str
    kind: str
    """`normal`, `boundary` or `trigger`."""
    prompt: str
    checks: list[str]
    pilot: PilotResult


class DraftReport(Struct, kw_only=True):
    skill: str
    draft: str | None
    """The id by which a person accepts it. None if every case was dropped."""
    cases: list[DraftedCase]
    dropped: list[DroppedDraft]
    can_reach_verdict: bool | None
    outlook: str
    trials: int
    path: str | None = None
    """Where it was written, once it is accepted."""


class CaseDraftPlan:
    """Making one spends nothing. It only reads the repository, so it may outlive the opened workspace."""

    def __init__(self, workspace: Workspace, cwd: Path, request: CaseDraftRequest) -> None:
        self.workspace, self.request = workspace, request
        self.target = resolve_skill(workspace, request.skill, cwd)
        assert self.target.subject
        self.subject = self.target.subject
        self.existing = [it.case for it in subject_cases(workspace, self.target).cases]
        _require_a_folder(self.target)
        self.brief = brief_for(
            workspace, self.target, self.existing, request.number, untested=request.untested
        )
        self.runner = self._choice(cwd, request.runner) if request.pilot else None
        self.drafter = self._choice(cwd, request.drafter or request.runner) if request.rows is None else None
        self.question = self._question(self.drafter) if self.drafter else None

    @property
    def budget(self) -> Budget:
        chosen = self.runner or self.drafter
        return chosen.definition.spec.budget if chosen else Budget()

    def summary(self) -> str:
        """What a person agrees to."""
        cases = self.request.number if self.request.rows is None else len(self.request.rows)
        steps = []
        if self.drafter:
            steps.append(f"sends the skill and its captured failures to {_model_of(self.drafter)}")
        if self.runner:
            pilot = f"pilots {count(cases, 'case')} on {_model_of(self.runner)}"
            steps.append(f"{pilot}, in about {2 * ROUNDS * cases:,} trials")
        return f"This {', and '.join(steps)}."

    def samples(self) -> list[Experiment]:
        """Stand-ins for the real runs, so that a fault of the set-up shows before anything is spent."""
        checks = [Check("contains", "it"), Check("llm-rubric", "It helps.")]
        pilots, _ = self.pilot_of([Case(it.type, user_turn("Hello"), (it,)) for it in checks])
        return [*filter(None, [self.question]), *pilots]

    def _choice(self, cwd: Path, name: str | None) -> RunnerChoice:
        request = self.request
        choices = RunnerChoices(self.workspace, cwd, [name] if name else [], request.judge, request.overrides)
        return choices.of(self.subject)[0]

    def _question(self, drafter: RunnerChoice) -> Experiment:
        """The call is a trial, so it is budgeted, confined and resumable. Side effects stay blocked."""
        spec = parse_spec({"runner": drafter.definition.spec.runner, "grading": "metrics", "rounds": 1})
        context = environment_of(self.workspace, drafter.definition, self.subject).context
        cases = [Case("brief", user_turn(self.brief))]
        return prepare(spec, {"A": _DRAFTER}, cases, context.replace(plugin_context=None), alone=True)

    def screened(self, rows: Sequence[Any]) -> tuple[list[CaseDraft], list[DroppedDraft]]:
        return screen(rows, self.existing, self.target.name, self.workspace.repository.root)

    def pilot_of(self, cases: Sequence[Case]) -> tuple[list[Experiment], dict[str, str]]:
        """Its runs, and why each other case is not in them."""
        if self.runner is None or not cases:
            return [], dict.fromkeys((it.id for it in cases), "no pilot was asked for")
        located = [LocatedCase(it, "the draft") for it in cases]
        suite = prepare_suite(self.workspace, self.target, located, self.runner.definition, None)
        experiments = pilot_experiments(suite.experiment) if suite.experiment else []
        return experiments, {it.id: it.why_not for it in suite.left_out}


def _model_of(runner: RunnerChoice) -> str:
    return runner.model or runner.name


def _require_a_folder(target: Target) -> None:
    if target.subject and not kind_of(target.subject).is_folder:
        remedy = f"Put cases on record with `apex cases add {target.name}`."
        raise ApexError(f"{target.name} has no folder of its own, so it has no `evals/` for drafts.", remedy)


def draft_cases(
    plan: CaseDraftPlan, options: TrialOptions, notify: Notify, on_progress: OnProgress | None = None
) -> DraftReport:
    """Nothing is written into the skill. Raises ApexError if the budget ends it, and then it can resume."""
    request, worktree = plan.request, plan.workspace.repository.worktree
    source = plan.question.fingerprint if plan.question else repr(request.rows)
    stem = series_stem("PILOT", plan.target.name, plan.target.about, source, options.owner)
    series = NamedSeries(worktree, stem, plan.budget, options, notify, on_progress)
    reply = _ask(plan.question, series) if plan.question else ""
    try:
        drafts, dropped = plan.screened(rows_in(reply) if request.rows is None else request.rows)
    except ApexError:
        series.end()
        raise
    experiments, left_out = plan.pilot_of([it.case for it in drafts])
    results = run_pilot(experiments, series)
    results |= {id: PilotResult("not_piloted", why_not=why) for id, why in left_out.items()}
    # Kept before the series ends, so that a full disk does not cost the pilot again.
    draft = keep_draft(worktree, plan.subject, _file_text(plan, drafts, results)) if drafts else None
    series.end()
    can_reach, words = outlook(list(results.values()), len(plan.existing))
    return DraftReport(
        skill=plan.target.name,
        draft=draft,
        cases=[_shown(it.case, results[it.case.id]) for it in drafts],
        dropped=dropped,
        can_reach_verdict=can_reach,
        outlook=words,
        trials=series.spend.trials,
    )


def _ask(question: Experiment, series: NamedSeries) -> str:
    run = series.play(question)
    if not run.trials or run.trials[0].error:
        raise series.failure(run, "The drafter could not be asked.")
    return str(list(read_transcripts(series.folder_for(question)))[-1]["output"])


def _shown(case: Case, result: PilotResult) -> DraftedCase:
    kind = case.role if should_trigger(case) is None else "trigger"
    return DraftedCase(case.id, kind, case.prompt, [it.label for it in case.checks], result)


def _file_text(plan: CaseDraftPlan, drafts: Sequence[CaseDraft], results: dict[str, PilotResult]) -> str:
    """Each case says that it is model-written, so that the mark survives a move to another file."""
    author = _model_of(plan.drafter) if plan.drafter else plan.request.author
    piloted = f" Piloted on {_model_of(plan.runner)}." if plan.runner else ""
    text = f"# {one_line(f'Model-written: drafted by {author} through `apex cases draft`.{piloted}')}\n"
    for draft in drafts:
        row = draft.written | {"description": f"Model-written. {draft.case.description}".strip()}
        text += f"\n# {one_line(str(results[draft.case.id]))}\n{yaml_io.dump([row])}"
    return text
