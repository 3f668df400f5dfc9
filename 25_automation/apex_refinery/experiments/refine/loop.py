"""The rounds: run the tuning cases (a play), try one directive on the worst failure, keep it or not."""

from collections.abc import Callable, Sequence

from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.engine.check_types.table import advice_on
from apex_refinery.engine.trial import CheckOutcome
from apex_refinery.experiments.refine.brief import BriefWriter, NoUsableAnswer, Proposer
from apex_refinery.experiments.refine.critique import Failure, Playthrough, critique, weigh, why_unusable
from apex_refinery.experiments.refine.directive import Directive
from apex_refinery.experiments.refine.proposers import give_up
from apex_refinery.experiments.refine.state import FINISHED, PATIENCE, Outcome, Round
from apex_refinery.experiments.refine.trials import RefineTrials

OnRound = Callable[[Round], None]


class Loop:
    """`save` stores the state. Any step before it can be repeated at no cost, so a kill loses nothing."""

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
        state.pending, state.was_unmeasured = None, False
        # The play that kept a directive opens the next round. Otherwise that round plays afresh.
        state.play += 1 if outcome == "kept" else 2 if done.goes_on else 0
        state.standing_play = state.play if outcome == "kept" else state.standing_play
        self._save()
        return done

    def _take_notes(self, failures: Sequence[Failure]) -> None:
        failed = [failure.check for failure in failures]
        outcomes = (
            CheckOutcome(it.label, False, example.detail) for it in failures for example in it.examples
        )
        notes = (it.note for it in self._setup.criteria if it.note and it.check in failed)
        self._state.notes = list(dict.fromkeys([*self._state.notes, *notes, *advice_on(outcomes)]))
