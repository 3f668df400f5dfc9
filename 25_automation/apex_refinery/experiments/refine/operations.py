"""`apex refine`: plan a refinement, then run or resume it. It never promotes."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from apex_refinery.changes.proposals.records import id_stem
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.engine.check_types.table import advice_on
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.budget import OutOfBudget
from apex_refinery.engine.trial import CheckOutcome
from apex_refinery.experiments.refine import state as states
from apex_refinery.experiments.refine.brief import AwaitsDirective, BriefWriter, NoUsableAnswer, Proposer
from apex_refinery.experiments.refine.critique import Failure, Playthrough, critique, weigh, why_unusable
from apex_refinery.experiments.refine.directive import Directive
from apex_refinery.experiments.refine.judgement import (
    Judgement,
    PlannedJudgement,
    file_proposal,
    judge,
    plan_judgement,
)
from apex_refinery.experiments.refine.proposers import give_up, proposer_of, question_for
from apex_refinery.experiments.refine.rejections import file_rejections
from apex_refinery.experiments.refine.report import Refined, Status, ending_of
from apex_refinery.experiments.refine.setup import RefineRequest, Setup, definition_of, set_up
from apex_refinery.experiments.refine.state import FINISHED, PATIENCE, Outcome, RefineState, Round
from apex_refinery.experiments.refine.trials import Engine, RefineTrials, plain_engine
from apex_refinery.experiments.runs import require_ready_to_file
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import Workspace, open_workspace

OnRound = Callable[[Round], None]


class Loop:
    """The rounds: run the tuning cases (a play), try one directive on the worst failure, keep it or not.

    `save` stores the state. Any step before it can be repeated at no cost, so a kill loses nothing.
    """

    def __init__(self, trials: RefineTrials, proposer: Proposer, save: Callable[[], None]) -> None:
        self._setup, self._state = trials.setup, trials.state
        self._trials, self._proposer, self._save = trials, proposer, save
        self._briefing, self._design = BriefWriter(self._setup), self._setup.on_tuning_cases(()).design

    def run(self, given: Directive | None, on_round: OnRound) -> None:
        """`given` is the caller's own next directive."""
        state = self._state
        while not state.has_ended:
            if given and not state.pending:
                self._take(given)
            given = None if given == state.pending else given
            on_round(self._round())

    def _take(self, given: Directive) -> None:
        """A caller can correct a refused directive, so it costs no round."""
        if objection := self._briefing.objection(given, self._state.kept):
            raise Refusal(f"The directive is refused. {objection}", "Nothing is lost. Give another.")
        self._state.pending = given
        self._save()

    def _round(self) -> Round:
        play = self._opening_play()
        failures = critique(play, self._setup.sides.tuning)
        self._take_notes(failures)
        if not failures:
            self._state.pending = None
            return self._close(play, failures, "converged", "All criteria hold.")
        return self._close(play, failures, *self._improve(play, failures))

    def _opening_play(self) -> Playthrough:
        state = self._state
        play = self._trials.play(state.play, state.kept)
        if problem := why_unusable(self._design, play):
            raise self._interrupted(problem)
        state.first_play = state.first_play or state.play
        if state.standing_play and not any(trial.status == "failed" for trial in play.trials):
            # One lucky play does not clear a text that has been seen to fail.
            return self._trials.play(state.standing_play, state.kept)
        state.standing_play = state.play
        return play

    def _interrupted(self, problem: str) -> ApexError:
        self._state.play += 2  # A log keeps its errors, so the round needs a new one.
        self._save()
        return ApexError(
            f"This round gave no usable results. {problem}", "Fix the cause, then run again to resume."
        )

    def _improve(self, play: Playthrough, failures: Sequence[Failure]) -> tuple[Outcome, str]:
        state = self._state
        try:
            directive = state.pending or self._proposer(self._briefing.brief(state.kept, failures))
        except NoUsableAnswer as problem:
            return "refused", str(problem)
        if directive is None:
            reason = FINISHED if self._proposer is give_up else "The proposer has nothing more to try."
            return "no_directive", reason
        state.pending = directive = directive.cleaned()
        self._save()
        if objection := self._briefing.objection(directive, state.kept):
            self._briefing.remember(directive, state.kept, objection, was_played=False)
            return "refused", objection
        return self._try(directive, play)

    def _try(self, directive: Directive, before: Playthrough) -> tuple[Outcome, str]:
        state = self._state
        after = self._trials.play(state.play + 1, [*state.kept, directive])
        if problem := why_unusable(self._design, after):
            if not state.was_unmeasured:
                state.was_unmeasured = True
                raise self._interrupted(problem)
            # The text without it has played well in between, so this was no outage.
            reason = f"It could not be measured, twice. {problem}"
            self._briefing.remember(directive, state.kept, reason, was_played=False)
            return "rejected", reason
        original = self._trials.play(state.first_play or state.play, ())
        helps, reason = weigh(self._design, original, before, after)
        if not helps:
            self._briefing.remember(directive, state.kept, reason, was_played=True)
        return "kept" if helps else "rejected", reason

    def _close(self, play: Playthrough, failures: Sequence[Failure], outcome: Outcome, reason: str) -> Round:
        state = self._state
        is_patient = outcome in ("rejected", "refused") and state.rounds_without_progress + 1 < PATIENCE
        seen = (len(play.trials), play.passed, str(failures[0]) if failures else None)
        done = Round(
            len(state.rounds) + 1, *seen, outcome, reason, state.pending, outcome == "kept" or is_patient
        )
        state.rounds.append(done)
        if outcome == "kept":
            self._drop_advice()
        state.pending, state.was_unmeasured = None, False
        # The play that kept a directive opens the next round. Otherwise that round plays afresh.
        state.play += 1 if outcome == "kept" else 2 if done.goes_on else 0
        state.standing_play = state.play if outcome == "kept" else state.standing_play
        self._save()
        return done

    def _take_notes(self, failures: Sequence[Failure]) -> None:
        failed = [failure.check for failure in failures]
        outcomes = (CheckOutcome(it.label, False, each.detail) for it in failures for each in it.examples)
        notes = (it.note for it in self._setup.criteria if it.note and it.check in failed)
        self._drop_advice()
        self._state.notes = list(dict.fromkeys([*self._state.notes, *notes, *advice_on(outcomes)]))

    def _drop_advice(self) -> None:
        """A check type's advice is about the text as it last played, so it ends with the failure."""
        own = {it.note for it in self._setup.criteria}
        self._state.notes = [it for it in self._state.notes if it in own]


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
    def trials_per_play(self) -> int:
        return len(self.tuning.cases) * self.tuning.design.rounds

    @property
    def experiments(self) -> list[Experiment]:
        return [it for it in (self.tuning, self.final, self.question) if it]

    @property
    def needs_criteria_confirmed(self) -> bool:
        return self.setup.are_criteria_drafted and self.earlier is None

    def warnings(self) -> Iterator[str]:
        least, limit = 2 * self.trials_per_play + self.final.design.trials, self.setup.spec.budget.max_trials
        if limit is not None and limit < least:
            yield f"`max_trials` is {limit:,}. One directive and its judgement need {least:,}."
        yield from (it for it in self.tuning.warnings if it.startswith(("The judge", "Each variant is")))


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
            Loop(self.trials, proposer, self._save).run(given and given.cleaned(), on_round)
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
        kept = [it.text for it in state.kept]
        return Refined(
            status, None, state.id, name, summary, state.rounds, kept, None, self.trials.spend, state.notes
        )

    def _planned_judgement(self) -> PlannedJudgement | None:
        kept = self.state.kept
        return plan_judgement(self.start.setup, kept, self.notify) if kept else None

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
