"""The evidence for a change, as shown wherever a person decides: terminal, page, pull request, `why`."""

from collections import Counter
from collections.abc import Iterator, Mapping

from apex_refinery.common import layout
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, listed
from apex_refinery.engine.cases.case import WHOLE_OUTPUT
from apex_refinery.repository.assessment import AssessedRun, Assessment, UsedRunner
from apex_refinery.repository.attached_evidence import runs_with
from apex_refinery.repository.record_types import ReviewRecord
from apex_refinery.repository.subjects.candidate import Candidate
from apex_refinery.repository.subjects.edits import as_text
from apex_refinery.repository.workspace import Workspace


class RemovedText(Struct):
    lines: int
    """Removed or rewritten. Blank lines and lines that only moved are not counted."""
    of_lines: int
    words: int
    of_words: int


class HumanRatings(Struct):
    experiment: str
    reviewer: str | None
    is_blind: bool
    relayed_by: str | None
    picks: dict[str, int]


class EvidenceSummary(Struct):
    run: AssessedRun | None = None
    """The one that stands."""
    other_runs: tuple[AssessedRun, ...] = ()
    lost_cases: tuple[str, ...] = ()
    ratings: tuple[HumanRatings, ...] = ()
    removed: RemovedText | None = None
    """None where this clone lacks the earlier text."""

    def facts(self) -> dict[str, list[str]]:
        """Lines of plain text by label, in reading order. The verdict itself is not among them."""
        facts = {
            **(_of_run(self.run) if self.run else {}),
            "weakened": [_lost_text(self.lost_cases)] if self.lost_cases else [],
            "other runs": list(map(_other_text, self.other_runs)) or (["none"] if self.run else []),
            "ratings": list(map(_ratings_text, self.ratings)),
            "removes": [_removed_text(self.removed)] if self.removed else [],
        }
        return {label: lines for label, lines in facts.items() if lines}


def summarise_evidence(
    workspace: Workspace, assessment: Assessment, before: Candidate | None, after: Candidate | None
) -> EvidenceSummary:
    runs, ids = assessment.runs, {it.id for it in assessment.runs}
    reviews = (id for id, it in sorted(workspace.records.reviews.items()) if it.experiment in ids)
    return EvidenceSummary(
        run=runs[0] if runs else None,
        other_runs=runs[1:],
        lost_cases=assessment.lost_cases,
        ratings=tuple(_ratings(workspace.repository.read_record(ReviewRecord, id)) for id in reviews),
        removed=removed_text(before.files, after.files) if before and before.files and after else None,
    )


def removed_text(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> RemovedText:
    old, new = ("\n".join(as_text(data)[0] or "" for data in it.values()) for it in (before, after))
    old_lines, new_lines = (Counter(filter(None, map(str.strip, it.split("\n")))) for it in (old, new))
    old_words, new_words = Counter(old.split()), Counter(new.split())
    return RemovedText(
        (old_lines - new_lines).total(), old_lines.total(), (old_words - new_words).total(), old_words.total()
    )


def verdict_text(run: AssessedRun) -> str:
    caveat = f" It does not count: {run.caveat}." if run.caveat else ""
    return f"{run.verdict} in {run.id}{'' if run.is_on_record else ' (not on record)'}: {run.counts}.{caveat}"


def loader_notes(workspace: Workspace, path: str, digest: str | None) -> list[str]:
    """How the skills that load an attached file fared with these bytes of it."""
    by_verdict: dict[str, list[str]] = {}
    for skill, run in runs_with(workspace, path, digest).items():
        verdict = (
            run.verdict + f" (which does not count: {run.caveat})" * bool(run.caveat) if run else "untested"
        )
        broke = f", broke {listed(list(run.broken), 5)}" if run and run.broken else ""
        by_verdict.setdefault(verdict, []).append(skill + (f" ({run.id}{broke})" if run else ""))
    return [f"With this {path}, {verdict}: {listed(skills, 10)}." for verdict, skills in by_verdict.items()]


def _ratings(review: ReviewRecord) -> HumanRatings:
    picks = dict(Counter(it.pick for it in review.ratings).most_common())
    return HumanRatings(review.experiment, review.reviewer, review.blind, review.relayed_by, picks)


def _of_run(run: AssessedRun) -> dict[str, list[str]]:
    if run.coverage is None:
        return {}
    runner, judge, player = map(run.runners.get, ("runner", "judge", "player"))
    assert runner
    unbroken = "not known, as no check ran" if run.unchecked else "no case"
    return {
        "runner": [_runner_text(runner.replace(model=None))],
        "model": [runner.model or "not stated"],
        "judge": [_runner_text(judge) if judge else "none"],
        "player": [_runner_text(player)] if player else [],
        "graded": [run.selector] if run.selector and run.selector != str(WHOLE_OUTPUT) else [],
        "loaded": [f"the edited {listed(run.attached, 10)}"] if run.attached else [],
        "cases": list(_coverage_lines(run)),
        "broke": [f"{case}, {movement}" for case, movement in run.broken.items()] or [unbroken],
        "dropped": [f"{listed(list(run.dropped), 10)}, perhaps by chance"] if run.dropped else [],
    }


def _runner_text(used: UsedRunner) -> str:
    origin = f"named in {layout.SETTINGS}" if used.is_named else f"NOT named in {layout.SETTINGS}"
    return ", ".join(filter(None, (used.description, used.model, origin)))


def _coverage_lines(run: AssessedRun) -> Iterator[str]:
    coverage, rounds = run.coverage, count(run.rounds or 0, "round")
    assert coverage
    if run.unchecked:
        yield f"{count(run.unchecked, 'case')} ran for up to {rounds}, with no checks"
        return
    how = "with replays where one failed" if run.is_harm_test else f"for up to {rounds}"
    if coverage.total:
        yield f"{coverage.ran:,} of the subject's {count(coverage.total, 'case')} ran, {how}"
    else:
        yield f"the experiment's cases ran, {how}; the subject now has none of its own"
    if coverage.left_out:
        yield f"left out: {listed(coverage.left_out, 10)}"
    for reason in dict.fromkeys(coverage.unrunnable.values()):
        ids = [id for id, it in coverage.unrunnable.items() if it == reason]
        yield f"not run, as {reason}: {listed(ids, 10)}"
    if run.never_passed:
        yield f"{count(run.never_passed, 'case')} failed with and without the edit, and could show no harm"


def _lost_text(cases: tuple[str, ...]) -> str:
    return f"this branch removes or weakens {count(len(cases), 'case')}: {listed(cases, 10)}"


def _other_text(run: AssessedRun) -> str:
    runner = run.runners.get("runner")
    on = f" Run on {runner.model or runner.description}." if runner else ""
    return verdict_text(run) + on + (f" It broke {', '.join(run.broken)}." if run.broken else "")


def _ratings_text(ratings: HumanRatings) -> str:
    picks = ", ".join(f"{pick} {number:,}" for pick, number in ratings.picks.items())
    how = ("blind" if ratings.is_blind else "not blind", ratings.relayed_by and f"via {ratings.relayed_by}")
    return (
        f"{ratings.reviewer or 'Someone'} ({', '.join(filter(None, how))}) in {ratings.experiment}: {picks}"
    )


def _removed_text(removed: RemovedText) -> str:
    if not removed.lines:
        return "no text"
    share = f"{removed.words:,} of {count(removed.of_words, 'word')} ({removed.words / removed.of_words:.0%})"
    return f"{share}; {removed.lines:,} of {count(removed.of_lines, 'line')} removed or rewritten"
