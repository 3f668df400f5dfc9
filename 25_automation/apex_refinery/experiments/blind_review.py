"""Blind review: show the variants' outputs unnamed, take a person's picks, and file them as one record."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from apex_refinery.changes.proposals.records import named_by_content
from apex_refinery.changes.proposals.request import clean_text
from apex_refinery.changes.proposals.targets import Target
from apex_refinery.checks.check import require_sound_repository
from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.engine.cases.case import Message, user_turn
from apex_refinery.engine.graders.human import Rating, comparison_groups, shuffled
from apex_refinery.engine.trial import Trial
from apex_refinery.engine.values import digest
from apex_refinery.experiments.reports import case_of, find_run, result_of
from apex_refinery.experiments.saved_picks import SavedPicks, reviewer_of
from apex_refinery.experiments.transcripts import Transcript, transcripts_of
from apex_refinery.repository.changes import ChangeDraft, save_change, will_commit
from apex_refinery.repository.record_types import ReviewRecord
from apex_refinery.repository.session import Notify
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.workspace import Workspace, open_workspace


class Author(Struct):
    variant: str
    summary: str
    status: str
    """How the trial was graded."""


class Sheet(Struct):
    """One case and round. Until it has a `rating`, nothing in it tells which variant wrote which output."""

    experiment: str
    skill: str
    number: int
    case: str
    round: int
    turns: tuple[Message, ...]
    outputs: tuple[str, ...]
    seal: str
    """A hash of the outputs as shown, so that a pick cannot land on another order."""
    is_abridged: bool
    """Whether the texts are the record's, which are capped."""
    sheets: int
    rated: int
    unfiled: int
    next_unrated: int | None
    rating: Rating | None = None
    authors: tuple[Author, ...] = ()


class Pick(Struct):
    number: int
    seal: str
    choice: str
    """An output's position, counted from 1, or `tie`, or `none`."""
    comment: str = ""


class FiledReview(Struct):
    id: str
    path: str
    experiment: str
    ratings: int
    commit: str | None


def sheet(folder: Path, typed: str, number: int | None, notify: Notify) -> Sheet:
    """With no number, the first that is not rated, or else the last."""
    with _reviewing(folder, typed, notify) as review:
        return review.sheet(review.next_unrated(0) or len(review.groups) if number is None else number)


def sheets(folder: Path, typed: str, first: int, most: int, notify: Notify) -> list[Sheet]:
    with _reviewing(folder, typed, notify) as review:
        last = max(first, min(first + most - 1, len(review.groups)))
        return [review.sheet(number) for number in range(first, last + 1)]


def store_pick(folder: Path, typed: str, pick: Pick, notify: Notify) -> Sheet:
    """Returns the sheet with its authors. So a pick is final: a second one would not be blind."""
    with _reviewing(folder, typed, notify) as review:
        # The same pick may come twice, by a double click or after filing it failed.
        if _rating(review.trials_on(pick.number), pick) != review.ratings()[pick.number - 1]:
            review.picks.keep((*review.unfiled, _first_rating(review, pick)))
        return review.sheet(pick.number)


def file_review(folder: Path, typed: str, notify: Notify, *, commit: bool | None = None) -> FiledReview:
    """File the picks made so far."""
    with _reviewing(folder, typed, notify) as review:
        filed = _filed(review, review.unfiled, None, commit, notify)
        review.picks.keep(())
        return filed


def relay_review(folder: Path, typed: str, given: Sequence[Pick], agent: str, notify: Notify) -> FiledReview:
    """File what an agent passed on. Picks that the person made on the page stay their own."""
    if len({pick.number for pick in given}) < len(given):
        raise ApexError("A sheet is rated twice.", "Give one pick for each.")
    with _reviewing(folder, typed, notify) as review:
        return _filed(review, [_first_rating(review, pick) for pick in given], agent, None, notify)


def _first_rating(review: "_BlindReview", pick: Pick) -> Rating:
    shown = review.sheet(pick.number)
    if shown.rating:
        raise Refusal(f"Sheet {pick.number} is rated, and a pick is final.", "Go on to the next sheet.")
    if shown.seal != pick.seal:
        raise Refusal("The outputs are no longer in the order that you saw.", "Read the sheet again.")
    return _rating(review.trials_on(pick.number), pick)


def _filed(
    review: "_BlindReview",
    ratings: Sequence[Rating],
    relayed_by: str | None,
    commit: bool | None,
    notify: Notify,
) -> FiledReview:
    repository, target = review.repository, Target(review.record.subject)
    if not ratings:
        raise Refusal(f"No pick of {review.id} is waiting to be filed.", "Rate a sheet first.")
    commit = will_commit(repository, commit)
    require_sound_repository(review.workspace, "review")
    require_views_in_sync(repository, review.workspace.views, notify, commit=commit, dry_run=False)
    given = ReviewRecord(target.about, review.id, review.reviewer, True, relayed_by, list(ratings))
    record = named_by_content(repository, "REV", target.name, given)
    summary = f"{count(len(ratings), 'blind rating')} of {review.id}"
    draft = ChangeDraft("review", f"review {review.id}", summary, target.about.path, [record])
    saved = save_change(repository, draft, notify, commit=commit)
    return FiledReview(record.id, record.path, review.id, len(ratings), saved.commit)


class _BlindReview:
    """One person's review of one experiment."""

    def __init__(self, workspace: Workspace, typed: str, notify: Notify) -> None:
        self.workspace, self.repository, self._notify = workspace, workspace.repository, notify
        self._result = result_of(workspace, find_run(workspace, typed, finished=True))
        self.record, self.id = self._result.record, self._result.record.id
        self.groups = comparison_groups(self.record.trials, len(self.record.variants))
        if not self.groups:
            raise Refusal(f"No case of {self.id} has an output from every variant.", "Run it again.")
        self.reviewer = reviewer_of(self.repository.worktree)
        own = (it.rating for it in self._result.ratings if it.reviewer == self.reviewer)
        self._filed = {(it.case, it.round): it for it in own}
        self.picks = SavedPicks(self.repository.worktree, self.id, self.reviewer)
        if self.picks.is_new:
            self.picks.keep(())  # This fixes the order of every sheet.

    @property
    def unfiled(self) -> tuple[Rating, ...]:
        """A kill just after filing leaves picks behind that are on record."""
        return tuple(it for it in self.picks.ratings if (it.case, it.round) not in self._filed)

    def trials_on(self, number: int) -> list[Trial]:
        if not 1 <= number <= len(self.groups):
            raise ApexError(f"{self.id} has no sheet {number}.", f"Use 1 to {len(self.groups)}.")
        return shuffled(self.groups[number - 1], self.picks.seed)

    def next_unrated(self, after: int) -> int | None:
        unrated = [number for number, rating in enumerate(self.ratings(), 1) if not rating]
        return min((it for it in unrated if it != after), key=lambda it: (it < after, it), default=None)

    def sheet(self, number: int) -> Sheet:
        trials, ratings = self.trials_on(number), self.ratings()
        transcripts = transcripts_of(self.repository, self.id, trials, self._notify)
        is_abridged = any(it.source == "record" for it in transcripts)
        case = trials[0].case
        outputs = tuple(it.trial.output if is_abridged else _whole_output(it) for it in transcripts)
        turns = _shared_turns(transcripts) or user_turn(case_of(self._result, case).prompt)
        shown = (case, trials[0].round, turns, outputs, digest([number, outputs]), is_abridged)
        progress = (len(ratings), sum(map(bool, ratings)), len(self.unfiled), self.next_unrated(number))
        blind = Sheet(self.id, self.record.subject.name, number, *shown, *progress)
        if ratings[number - 1] is None:
            return blind
        variants = self.record.variants
        authors = tuple(Author(it.variant, variants[it.variant].summary, it.status) for it in trials)
        return blind.replace(rating=ratings[number - 1], authors=authors)

    def ratings(self) -> list[Rating | None]:
        """One for each sheet, filed or not."""
        given = {(it.case, it.round): it for it in self.picks.ratings} | self._filed
        return [given.get((trials[0].case, trials[0].round)) for trials in self.groups]


@contextmanager
def _reviewing(folder: Path, typed: str, notify: Notify) -> Iterator[_BlindReview]:
    with open_workspace(folder, notify, to_write=True) as workspace:
        yield _BlindReview(workspace, typed, notify)


def _rating(trials: list[Trial], pick: Pick) -> Rating:
    comment = clean_text(pick.comment)
    if len(comment) > limits.COMMENT_CHARACTERS:
        raise ApexError(f"The comment is over {limits.COMMENT_CHARACTERS:,} characters.", "Shorten it.")
    rating = Rating(trials[0].case, trials[0].round, "winner", None, redact(comment) or None)
    if pick.choice in ("tie", "none"):
        return rating.replace(choice="tie" if pick.choice == "tie" else "none")
    winners = {str(position): trial.variant for position, trial in enumerate(trials, 1)}
    if pick.choice not in winners:
        raise ApexError("That is not one of the choices.", f"Pick {', '.join(winners)}, tie or none.")
    return rating.replace(variant=winners[pick.choice])


def _shared_turns(transcripts: list[Transcript]) -> tuple[Message, ...]:
    """A turn that only some variants have would give them away."""
    return tuple(turn for turn in transcripts[0].turns if all(turn in it.turns for it in transcripts))


def _whole_output(transcript: Transcript) -> str:
    """What the selector chose, with its end where the record cut that off."""
    graded = transcript.output if transcript.continues_the_record else transcript.trial.output
    return transcript.selected or graded
