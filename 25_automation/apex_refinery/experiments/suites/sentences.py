"""A test's result in words, as plain text for every format to escape."""

import math
from collections import Counter
from collections.abc import Iterator

from apex_refinery.common.text import count, one_line
from apex_refinery.engine.verdicts.statistics import Tally
from apex_refinery.experiments.suites.results import CaseDetail, SkillTestResult, SuiteReport, shown_state

_MOST_IDS = 5


def runner_label(name: str, model: str | None) -> str:
    return name if model is None or name.endswith(f":{model}") else f"{name} ({model})"


def headline(report: SuiteReport) -> str:
    if not report.skills:
        return "No skill with cases changed." if report.base else "There are no cases, so nothing was tested."
    states = Counter(shown_state(case) for it in report.skills for case in it.cases)
    worse = sum(bool(pooled_loss(it)) for it in report.skills)
    counts = {
        "broken": states["broken"],
        "passed": states["passed"],
        "flaky": states["flaky"],
        "already failing": states["failing"],
        "unsettled": states["unsettled"],
        "not run": sum(len(it.design.cases) for it in report.skills if not it.outcome),
        "left out": report.left_out,
    }
    parts = [f"{number:,} {word}" for word, number in counts.items() if number]
    parts += [f"{count(worse, 'skill')} worse overall"] if worse else []
    parts += [f"{count(len(report.untested), 'skill')} untested"] if report.untested else []
    opening = {"passed": "Nothing broke", "failed": "Failed", "invalid": "Could not tell"}[report.status]
    tokens = sum(it.tokens for it in report.skills)
    at_least = "at least " * any(it.usage_is_partial for it in report.skills)
    spent = count(report.trials, "trial") + f", {at_least}{tokens:,} tokens" * bool(tokens)
    return f"{opening}: {', '.join(parts)} ({spent})."


def missable(report: SuiteReport) -> str:
    """What a pass does not rule out."""
    passing = (it for it in report.skills if it.status == "passed" and not it.design.deterministic)
    losses = {it.skill: it.outcome.missable_loss for it in passing if it.outcome and (it.passed or it.flaky)}
    if not losses:
        return ""
    skill = max(losses, key=losses.__getitem__)
    where = f"in {skill} (the most for any skill)" if len(losses) > 1 else "over all cases"
    return (
        f"It could have missed a loss of up to {math.ceil(100 * losses[skill])} points of pass rate {where}, "
        "or a case that now fails only part of the time."
    )


def table_of(report: SuiteReport) -> list[dict[str, str]]:
    """A row for each skill. With several runners, a column for each."""
    if len({it.skill for it in report.skills}) == len(report.skills):
        return [
            {"skill": it.skill, "status": it.status, "passed": passed_share(it), "trials": f"{it.trials:,}"}
            | {"against": it.against, "left out": f"{len(it.left_out):,}" if it.left_out else ""}
            for it in report.skills
        ]
    rows: dict[str, dict[str, str]] = {}
    for it in report.skills:
        cell = f"{passed_share(it)} {it.status}" + f", {len(it.left_out):,} left out" * bool(it.left_out)
        rows.setdefault(it.skill, {"skill": it.skill})[runner_label(it.runner, it.model)] = cell
    return list(rows.values())


def passed_share(result: SkillTestResult) -> str:
    flaky = f" ({len(result.flaky):,} flaky)" if result.flaky else ""
    return f"{result.passed}/{len(result.design.cases) + len(result.left_out)}{flaky}"


def fields_of(result: SkillTestResult, detail: CaseDetail) -> dict[str, str]:
    """A case's prompt, failed checks and both outputs, by label."""
    case = next(it for it in result.cases if it.case == detail.case)
    on_base = f", and {_tally(case.base)} on the base" if result.design.has_base else ""
    fields = {
        "prompt": detail.prompt,
        "check": "\n".join(detail.failed_checks) or None,
        "output": detail.output,
        "on base" if result.design.has_base else "before": detail.output_before,
        "error": detail.error,
        "passed": _tally(case.edit) + on_base,
    }
    return {label: text for label, text in fields.items() if text is not None}


def pooled_loss(result: SkillTestResult) -> str:
    pooled = result.outcome.pooled if result.outcome and result.status == "failed" else None
    if not (pooled and pooled.is_worse):
        return ""
    expected = f"at least {result.design.expected_rate:.0%} expected"
    against = f"{_tally(pooled.base)} on the base" if result.design.has_base else expected
    return f"Its cases pass less often overall: {_tally(pooled.edit)}, against {against}."


def notes_of(report: SuiteReport) -> dict[str, list[str]]:
    """Whatever is worth knowing and is no break, with the skills that each sentence is about."""
    notes: dict[str, list[str]] = {}
    has_columns = len({it.skill for it in report.skills}) < len(report.skills)
    for result in report.skills:
        for note in _notes(result):
            notes.setdefault(note, []).append(result.skill + f" on {result.runner}" * has_columns)
    for skill, ids in report.lost_cases.items():
        notes.setdefault(f"The branch removes or alters the base's {_ids(ids)}.", []).append(skill)
    return notes


def problem_of(result: SkillTestResult) -> str:
    return " ".join(filter(None, (*result.problems, result.remedy)))


def _notes(result: SkillTestResult) -> Iterator[str]:
    failing, flaky = [it.case for it in result.cases if it.state == "failing"], result.flaky
    if failing:
        where = "on the base too" if result.design.has_base else "as expected"
        yield f"{_ids(failing)} {'failed' if not result.is_accepted else 'will now fail'} {where}."
    if failing and result.status == "passed" and not (result.passed or flaky):
        yield "No case passes, so no loss could have shown."
    if flaky:
        yield f"{_ids(flaky)} passed only some of the time."
    causes: dict[tuple[str, str], list[str]] = {}
    for case in result.left_out:
        causes.setdefault((case.why_not.rstrip("."), case.remedy), []).append(case.id)
    for (why, remedy), ids in causes.items():
        yield f"{_ids(ids)} left out: {one_line(why, 300)}. {remedy}".strip()
    yield from result.warnings
    if result.problems:
        yield problem_of(result)


def _ids(ids: list[str]) -> str:
    rest = f" and {len(ids) - _MOST_IDS:,} more" if ids[_MOST_IDS:] else ""
    return f"{'cases' if ids[1:] else 'case'} {', '.join(one_line(it, 60) for it in ids[:_MOST_IDS])}{rest}"


def _tally(tally: Tally) -> str:
    return f"{tally.passed:,} of {tally.graded:,}"
