"""The rounds of a refinement: find the worst failure, try one directive on it, and keep that or not."""

from collections.abc import Callable, Sequence

from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.engine.check_types.table import advice_on
from apex_refinery.engine.scheduler.budget import Budget
from apex_refinery.engine.trial import CheckOutcome
from apex_refinery.engine.verdicts.comparison import compare
from apex_refinery.engine.verdicts.design import NO_GUARDRAILS, Design
from apex_refinery.engine.verdicts.measures import by_case
from apex_refinery.experiments.refine.brief import BriefWriter, NoUsableAnswer, Proposer
from apex_refinery.experiments.refine.critique import Failure, Playthrough, critique
from apex_refinery.experiments.refine.directive import Directive
from apex_refinery.experiments.refine.proposers import give_up
from apex_refinery.experiments.refine.screens import (
    AFTER,
    BEFORE,
    SCREEN_CASES,
    Screened,
    Screening,
    Survey,
)
from apex_refinery.experiments.refine.state import FINISHED, MOST_REFUSALS, PATIENCE, Outcome, Round
from apex_refinery.experiments.refine.trials import RefineTrials, UnusableRun

OnRound = Callable[[Round], None]


class Loop:
    """`save` stores the state. Any step before it can be repeated at no cost, so a kill loses nothing."""

    def __init__(
        self, trials: RefineTrials, design: Design, proposer: Proposer, save: Callable[[], None]
    ) -> None:
        self._setup, self._state = trials.setup, trials.state
        self._trials, self._proposer, self._save = trials, proposer, save
        self._briefing, self._design = BriefWriter(self._setup), design
        self._has_budget = self._setup.spec.budget != Budget()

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
        known = self._surveyed()
        # With no budget there are few rounds, and they all go to the worst failure.
        failures = critique(known, self._setup.sides.tuning, self._state.misses if self._has_budget else None)
        self._take_notes(failures)
        if not failures:
            self._state.pending = None
            return self._close(known, failures, "converged", Screened(False, "All criteria hold."))
        return self._close(known, failures, *self._improve(known, failures))

    def _surveyed(self) -> Playthrough:
        state, known = self._state, self._trials.known()
        if Survey(self._design, known.trials).next_batch({}):
            experiment = self._setup.on_tuning_cases(state.kept).replace(design=self._design)
            try:
                self._trials.follow(Survey(self._design, known.trials), experiment)
            except UnusableRun as problem:
                raise self._interrupted(problem) from None
            state.first_play = state.first_play or state.play
            state.plays.append((state.play, AFTER))
            state.play += 1
            self._save()
        return self._trials.known()

    def _interrupted(self, problem: UnusableRun) -> ApexError:
        self._state.play += 1  # A log keeps its errors, so the round needs a new one.
        self._save()
        return ApexError(
            f"This round gave no usable results. {problem}", "Fix the cause, then run again to resume."
        )

    def _improve(self, known: Playthrough, failures: Sequence[Failure]) -> tuple[Outcome, Screened]:
        state = self._state
        try:
            directive = state.pending or self._proposer(self._briefing.brief(state.kept, failures))
        except NoUsableAnswer as problem:
            return "refused", Screened(False, str(problem))
        if directive is None:
            reason = FINISHED if self._proposer is give_up else "The proposer has nothing more to try."
            return "no_directive", Screened(False, reason)
        state.pending = directive = directive.cleaned()
        self._save()
        if objection := self._briefing.objection(directive, state.kept):
            self._briefing.remember(directive, state.kept, objection, was_played=False)
            return "refused", Screened(False, objection)
        screened = self._try(directive, known, failures)
        return "kept" if screened.helps else "rejected", screened

    def _try(self, directive: Directive, known: Playthrough, failures: Sequence[Failure]) -> Screened:
        state = self._state
        experiment = self._setup.on_tuning_cases([*state.kept, directive], baseline=state.kept)
        try:
            screened = self._trials.follow(
                Screening(self._design, known.trials, failures), experiment.replace(design=self._design)
            )
        except UnusableRun as problem:
            return self._unmeasured(directive, problem)
        if screened.helps and (objections := self._broken_guardrails()):
            screened = Screened(False, objections)
        if screened.helps:
            state.plays = [(state.play, AFTER)]
        else:
            state.plays.append((state.play, BEFORE))
            self._briefing.remember(directive, state.kept, screened.reason, was_played=True)
        return screened

    def _unmeasured(self, directive: Directive, problem: UnusableRun) -> Screened:
        """Once may be an outage. Twice, if the text without it plays well, the directive is the cause."""
        state = self._state
        if not state.was_unmeasured:
            state.was_unmeasured = True
            raise self._interrupted(problem)
        state.play += 1
        alone = self._design.replace(cases=self._design.cases[:SCREEN_CASES], rounds=1, deterministic=True)
        try:
            self._trials.follow(
                Survey(alone, ()), self._setup.on_tuning_cases(state.kept).replace(design=alone)
            )
        except UnusableRun as outage:
            raise self._interrupted(outage) from None
        reason = f"It could not be measured, twice. {problem}"
        self._briefing.remember(directive, state.kept, reason, was_played=False)
        return Screened(False, reason)

    def _broken_guardrails(self) -> str:
        """They count from the original. The least pass rate is for the finished text to reach."""
        ceilings = self._design.guardrails.replace(min_pass_rate=None)
        if ceilings == NO_GUARDRAILS:
            return ""
        plays = (self._state.first_play or 1, self._state.play)
        original, edited = (by_case(self._trials.played(it, AFTER).trials) for it in plays)
        return " ".join(
            compare(
                self._design.replace(guardrails=ceilings, variants=(BEFORE, AFTER)), original, edited
            ).ineligible
        )

    def _close(
        self, known: Playthrough, failures: Sequence[Failure], outcome: Outcome, screened: Screened
    ) -> Round:
        state, worst = self._state, next(iter(failures), None)
        seen = (len(known.trials), known.passed, str(worst) if worst else None)
        done = Round(
            len(state.rounds) + 1, *seen, outcome, screened.reason, state.pending, self._goes_on(outcome)
        )
        if worst:
            cases = screened.mended or tuple(case.id for case in worst.cases[:SCREEN_CASES])
            done = done.replace(check=worst.label, cases=cases)
        state.rounds.append(done)
        if outcome == "kept":
            self._drop_advice()
        state.pending, state.was_unmeasured = None, False
        state.play += 1
        self._save()
        return done

    def _goes_on(self, outcome: Outcome) -> bool:
        if outcome not in ("rejected", "refused"):
            return outcome == "kept"
        if not self._has_budget:
            return self._state.rounds_without_progress + 1 < PATIENCE
        latest = [*(it.outcome for it in self._state.rounds), outcome][-MOST_REFUSALS:]
        return latest != ["refused"] * MOST_REFUSALS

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
