"""`apex refine`: plan a refinement, then run or resume it. It never promotes."""

from collections.abc import Iterator
from pathlib import Path

from apex_refinery.changes.proposals.records import id_stem
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.budget import OutOfBudget
from apex_refinery.engine.verdicts.design import Design
from apex_refinery.experiments.refine import state as states
from apex_refinery.experiments.refine.brief import AwaitsDirective
from apex_refinery.experiments.refine.directive import Directive
from apex_refinery.experiments.refine.judgement import (
    Judgement,
    PlannedJudgement,
    file_proposal,
    judge,
    plan_judgement,
    removals,
)
from apex_refinery.experiments.refine.loop import Loop, OnRound
from apex_refinery.experiments.refine.proposers import give_up, proposer_of, question_for
from apex_refinery.experiments.refine.rejections import file_rejections
from apex_refinery.experiments.refine.report import Refined, Status, ending_of
from apex_refinery.experiments.refine.setup import RefineRequest, Setup, definition_of, set_up
from apex_refinery.experiments.refine.state import RefineState
from apex_refinery.experiments.refine.trials import Engine, RefineTrials, plain_engine
from apex_refinery.experiments.results import require_ready_to_file
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import Workspace, open_workspace


class RefineOptions(Struct):
    directive: Directive | None = None
    finish: bool = False
    """Propose nothing more, and judge what was kept."""
    restart: bool = False
    accept_criteria: bool = False
    commit: bool | None = None


class RefineStart(Struct):
    """What a refinement would do. Nothing has been written or spent."""

    setup: Setup
    folder: Path
    tuning: Experiment
    final: Experiment
    question: Experiment | None
    """A call of the proposer, if that is a runner."""
    earlier: RefineState | None
    """The unfinished run that would be resumed."""

    @property
    def search_design(self) -> Design:
        return self.setup.search_design(self.tuning)

    @property
    def trials_per_play(self) -> int:
        return self.search_design.trials

    @property
    def experiments(self) -> list[Experiment]:
        return [it for it in (self.tuning, self.final, self.question) if it]

    @property
    def needs_criteria_confirmed(self) -> bool:
        return self.setup.are_criteria_drafted and self.earlier is None

    def warnings(self) -> Iterator[str]:
        yield from self.setup.notes
        least, limit = 2 * self.trials_per_play + self.final.design.trials, self.setup.spec.budget.max_trials
        if limit is not None and limit < least:
            yield f"`max_trials` is {limit:,}. One directive and its judgement need {least:,}."
        if limit is not None and self.search_design.rounds > 1:
            yield "Every kept directive plays all the `rounds`. Leave them out to try more within the budget."
        yield from (it.text for it in self.tuning.cautions if it.topic in ("runner", "judge", "unused judge"))


def plan(folder: Path, request: RefineRequest, options: RefineOptions, notify: Notify) -> RefineStart:
    with open_workspace(folder, notify) as workspace:
        setup = set_up(workspace, definition_of(workspace, request, folder), request, folder)
        return start_of(workspace, setup, options)


def start_of(
    workspace: Workspace, setup: Setup, options: RefineOptions, owner: str = "person"
) -> RefineStart:
    require_ready_to_file(workspace, options.commit)
    folder, proposer = setup.worktree.state_dir / "refinements" / owner / setup.key(), setup.settings.proposer
    question = question_for(setup, proposer, "A brief.") if isinstance(proposer, dict) else None
    experiments = (setup.on_tuning_cases(()), setup.on_held_out_cases(()), question)
    earlier = _unfinished(folder, options)
    if options.finish and earlier is None:
        raise ApexError(
            f"No refinement of {setup.target.name} with these settings is under way.",
            "Give the same options as when it began, or leave out --finish to begin one.",
        )
    return RefineStart(setup, folder, *experiments, earlier)


def refine(
    start: RefineStart,
    options: RefineOptions,
    notify: Notify,
    on_round: OnRound = lambda done: None,
    engine: Engine | None = None,
) -> Refined:
    """After Ctrl-C, a kill or a spent budget, the same call resumes the refinement."""
    if start.needs_criteria_confirmed and not options.accept_criteria:
        raise unconfirmed(start)
    with journal.held(start.folder):
        state = _unfinished(start.folder, options) or states.fresh(id_stem(start.setup.target.name))
        trials = RefineTrials(start.setup, state, engine or plain_engine())
        session = _RefineSession(start, state, trials, options, notify)
        try:
            return session.run(on_round)
        except OutOfBudget as bound:
            return session.report("out_of_budget", str(bound))
        except AwaitsDirective as brief:
            summary = f"Round {len(state.rounds) + 1} needs a directive."
            return session.report("needs_directive", summary).replace(brief=str(brief))


def unconfirmed(start: RefineStart) -> ApexError:
    listed = "".join(f"\n  - {it}" for it in start.setup.criteria)
    return ApexError(
        f"No criteria are stated, so these were drafted. Nothing was started.{listed}",
        "Confirm them with --accept-criteria, or write your own under `refine.criteria`.",
    )


def _unfinished(folder: Path, options: RefineOptions) -> RefineState | None:
    state = None if options.restart else states.load(folder)
    return None if state is None or state.is_closed else state


class _RefineSession(Struct):
    start: RefineStart
    state: RefineState
    trials: RefineTrials
    options: RefineOptions
    notify: Notify

    def run(self, on_round: OnRound) -> Refined:
        given = self.options.directive
        self._save()
        proposer = give_up if self.options.finish else proposer_of(self.trials)
        try:
            Loop(self.trials, self.start.search_design, proposer, self._save).run(
                given and given.cleaned(), on_round
            )
        except OutOfBudget as bound:
            if (planned := self._planned_judgement()) is None:
                raise
            if not (planned.earlier or self.trials.affords(planned.plan.experiment)):
                needed = planned.plan.experiment.design.trials
                raise OutOfBudget(f"{bound} Judging what was kept needs {needed:,} trials.") from None
            return self._concluded(planned, str(bound))
        refined = self._concluded(self._planned_judgement(), None)
        self.state.is_closed = True
        self._save()
        return refined

    def report(self, status: Status, summary: str) -> Refined:
        state, name = self.state, self.start.setup.target.name
        kept = list(map(str, state.kept))
        remarks = [*state.notes, *removals(self.start.setup.working_copy, state)]
        return Refined(
            status, None, state.id, name, summary, state.rounds, kept, None, self.trials.spend, remarks
        )

    def _planned_judgement(self) -> PlannedJudgement | None:
        setup, kept = self.start.setup, self.state.kept
        if not setup.working_copy.is_changed_by(kept):
            return None
        return plan_judgement(setup, kept, self.state.judgement_rounds, self.notify)

    def _concluded(self, planned: PlannedJudgement | None, bound: str | None) -> Refined:
        """`bound` says why the budget cut the rounds short."""
        setup, commit, proposal = self.start.setup, self.options.commit, None
        judgement = self._judged(planned) if planned else None
        if judgement and judgement.is_gain:
            proposal = file_proposal(self.trials, judgement, commit, self.notify)
        file_rejections(setup.worktree, setup.target, self.state, commit, self.notify)
        ending = ending_of(self.state, judgement, bound)
        return self.report(*ending).replace(proposal=proposal, held_out=judgement)

    def _judged(self, planned: PlannedJudgement) -> Judgement:
        if planned.earlier:
            self.notify(
                f"These bytes were already judged on these cases, in {planned.id}. That verdict stands."
            )
        elif planned.id not in self.state.experiments:
            self.state.experiments.append(planned.id)
            self.state.judgement_rounds = planned.plan.experiment.spec.rounds
            self._save()
        judgement = judge(planned, self.trials, self.options.commit, self.notify)
        if judgement.verdict == "invalid":
            raise ApexError(
                " ".join([f"{judgement.experiment} gave no usable results.", *judgement.reasons]),
                "Fix the cause, then run again to resume.",
            )
        return judgement

    def _save(self) -> None:
        states.save(self.start.folder, self.state)
