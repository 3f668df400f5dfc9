"""A finished experiment's figures in words, the same in a terminal, on the page and in a report."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from apex_refinery.common.text import count, one_line
from apex_refinery.engine.graders.human import Preferences, judge_agreement, preferences
from apex_refinery.engine.trial import OWN_ROLES, Control, Trial, Usage, reported_usage
from apex_refinery.engine.verdicts.comparison import Comparison
from apex_refinery.engine.verdicts.design import Objective
from apex_refinery.engine.verdicts.measures import Summary
from apex_refinery.engine.verdicts.statistics import Interval, mean
from apex_refinery.experiments.hooks import Table, hooks_of_record
from apex_refinery.experiments.reports import ExperimentResult, FiledRating


def headline(result: ExperimentResult) -> str:
    verdict = result.verdict
    return f"{result.record.id} is {verdict.verdict}" + (f": {verdict.winner} wins" if verdict.winner else "")


def variant_rows(result: ExperimentResult) -> Table:
    people = human_preferences(result)
    return [_variant_row(result, name, summary, people) for name, summary in result.verdict.variants.items()]


def case_rows(result: ExperimentResult, *, every_case: bool) -> Table:
    """Every case that changed. Just after a run, only those that got worse, and the regression cases."""
    rows: dict[str, dict[str, str]] = {}
    shown = set()
    for name, comparison in result.verdict.comparisons.items():
        for it in comparison.cases:
            row = rows.setdefault(it.case, {"case": it.case, "role": "regression" * it.regression})
            row.setdefault("A", f"{it.baseline.passed}/{it.baseline.graded}")
            change = "" if it.change == "same" else f" {it.change}"
            row[name] = f"{it.candidate.passed}/{it.candidate.graded}{change}"
            if it.regression or it.change not in (("same",) if every_case else ("same", "improved")):
                shown.add(it.case)
    return [row for case, row in rows.items() if case in shown]


def extra_tables(result: ExperimentResult) -> dict[str, Table]:
    """What the subject's kind adds, by title."""
    tables = hooks_of_record(result.record).tables(result.record, result.verdict)
    return {title: rows for title, rows in tables.items() if rows}


def extra_figures(result: ExperimentResult) -> dict[str, Any]:
    return hooks_of_record(result.record).figures(result.record, result.verdict)


def comment_rows(result: ExperimentResult) -> Table:
    return [
        {"case": it.case, "round": str(it.round), "pick": it.pick, "comment": it.comment}
        for it in (filed.rating for filed in result.ratings)
        if it.comment
    ]


def human_preferences(result: ExperimentResult) -> Preferences:
    return preferences([it.rating for it in result.ratings], result.verdict.variants)


def held_out_text(cases: int, uses: int) -> str | None:
    return f"{count(cases, 'case')}, used in {count(uses, 'experiment')} counting this one" if cases else None


def side_effects_text(mode: str, allow: tuple[str, ...], sandbox: str) -> str:
    wanted = f"{mode} to {', '.join(allow)}" if allow else mode
    return wanted + (", but NOT enforced: there is no sandbox" if sandbox == "none" else f", by {sandbox}")


def usage_text(usage: Usage) -> str:
    tokens = "tokens not reported" if usage.tokens is None else count(usage.tokens, "token")
    return tokens + ("" if usage.cost is None else f", cost {usage.cost:.4g}")


def _spent(usages: Sequence[Usage], is_partial: bool) -> tuple[str, str]:
    """Tokens and cost. Each is empty if nothing was reported, and says "at least" if only a part was."""
    known = reported_usage(usages)
    lacks_tokens, lacks_cost = any(it.tokens is None for it in usages), any(it.cost is None for it in usages)
    tokens = f"{'at least ' * (is_partial or lacks_tokens)}{known.tokens:,}"
    cost = f"{'at least ' * (is_partial or lacks_cost)}{known.cost:.4g}"
    return tokens if known.tokens or not lacks_tokens else "", cost if known.cost or not lacks_cost else ""


def _usages(trials: Sequence[Trial], *roles: str) -> tuple[list[Usage], bool]:
    """Also whether a trial's usage is a lower bound."""
    usages = [trial.usage[role] for trial in trials for role in roles if role in trial.usage]
    return usages, any(trial.usage_is_partial for trial in trials)


def spent_by(role: str, trials: Sequence[Trial], controls: Sequence[Control] = ()) -> str:
    usages, is_partial = _usages(trials, role)
    tokens, cost = _spent([*usages, *(it.usage for it in controls if role == "judge")], is_partial)
    said = f"{tokens} token{'s' * (tokens != '1')}" if tokens else "tokens not reported"
    return said + (f", cost {cost}" if cost else "")


def _variant_row(
    result: ExperimentResult, name: str, summary: Summary, people: Preferences
) -> dict[str, str]:
    comparison, graded = result.verdict.comparisons.get(name), summary.passed + summary.failed
    tokens, cost = _spent(*_usages([it for it in result.record.trials if it.variant == name], *OWN_ROLES))
    return {
        "variant": name,
        "verdict": comparison.verdict + ("" if comparison.eligible else ", ineligible") if comparison else "",
        "passed": f"{summary.passed:,}/{graded:,}" if graded else "",
        "errors": f"{summary.errors:,}" if summary.errors else "",
        "rate (95%)": _share(summary.pass_rate, summary.pass_rate_interval),
        "change (95%)": _change(comparison, result.record.design.objective) if comparison else "",
        "picked by people": f"{people.wins[name]:,}/{people.rated:,}" if people.rated else "",
        "tokens": tokens if tokens != "0" else "",
        "cost": cost if cost != "0" else "",
        "s/trial": "" if summary.mean_seconds is None else f"{summary.mean_seconds:.2f}",
        "what": result.record.variants[name].summary,
    }


def _share(rate: float | None, interval: Interval | None) -> str:
    spread = f" ({interval.low * 100:.0f} to {interval.high * 100:.0f})" if interval else ""
    return "" if rate is None else f"{rate:.0%}{spread}"


def _change(comparison: Comparison, objective: Objective) -> str:
    difference = comparison.differences.get(objective)
    if difference is None:
        return ""
    is_share = objective in ("pass_rate", "score")
    change, *ends = (
        f"{it * 100:+.0f}" if is_share else f"{it:+.3g}"
        for it in (difference.change, *(difference.interval.as_tuple() if difference.interval else ()))
    )
    return f"{change} {'points' if is_share else objective}" + (f" ({' to '.join(ends)})" if ends else "")


def facts(result: ExperimentResult) -> dict[str, str]:
    record, verdict, effects = result.record, result.verdict, result.record.side_effects
    completion = mean([summary.completion for summary in verdict.variants.values()])
    # A test for harm plays the baseline only where it must.
    complete = "" if record.design.harm_test else f", {completion:.0%} complete"
    tallies = {name: Counter(case.change for case in it.cases) for name, it in verdict.comparisons.items()}
    errors = Counter(
        trial.error for trial in record.trials if trial.status == "error" and trial.error is not None
    )
    by_label = {
        "cases": "\n".join(
            f"{name}: " + ", ".join(f"{n} {change}" for change, n in sorted(it.items()))
            for name, it in tallies.items()
            if it
        ),
        "flags": "\n".join(
            f"{name}: {flag}" for name, it in verdict.comparisons.items() for flag in it.flags
        ),
        "people": _people(result),
        "judge": _agreement(result),
        **hooks_of_record(record).facts(record),
        "trials": f"{len(record.trials):,} in {record.seconds:.1f} s{complete}",
        "stopping": _stopping(result),
        "errors": "\n".join(
            f"{count(n, 'time')}: {one_line(text, 200)}" for text, n in errors.most_common(3)
        ),
        "spent": "\n".join(
            f"{role}: {spent_by(role, record.trials, record.controls)}" for role in verdict.usage
        ),
        "held out": held_out_text(sum(bool(case.held_out) for case in record.cases), record.held_out_uses),
        "side effects": effects.sandbox and side_effects_text(effects.mode, effects.allow, effects.sandbox),
        "refused": ", ".join(effects.refused),
        "selected": ", then ".join(result.selections),
        "record": result.path,
    }
    return {label: text for label, text in by_label.items() if text}


def _stopping(result: ExperimentResult) -> str | None:
    record = result.record
    if record.design.stopping == "fixed":
        return None
    stops = {name: it.stop for name, it in result.verdict.comparisons.items() if it.stop}
    lines = [f"early: {len(record.trials):,} of at most {count(record.most_trials, 'trial')}"]
    for name, stop in stops.items():
        later = {it.case for it in record.trials if it.variant == name and it.round > stop.round}
        doubtful = len(later - {case.id for case in record.cases if case.role == "regression"})
        played_on = f"; {count(doubtful, 'case')} played on, to see if broken" if doubtful else ""
        lines.append(f"{name}: {stop.when(record.design.rounds)}{played_on}")
    return "\n".join(lines)


def _people(result: ExperimentResult) -> str | None:
    people = human_preferences(result)
    picks = [f"{name} {wins:,}" for name, wins in people.wins.items()]
    picks += [f"tie {people.ties:,}", f"none acceptable {people.none_acceptable:,}"]
    reviewers = Counter(map(_reviewer, result.ratings))
    lines = [f"{', '.join(picks)}. These are no part of the verdict."]
    lines += [f"{count(number, 'rating')} by {who}" for who, number in reviewers.items()]
    return "\n".join(lines) if people.rated else None


def _agreement(result: ExperimentResult) -> str | None:
    found = judge_agreement([it.rating for it in result.ratings if it.blind], result.record.trials)
    said = f"agrees with {found.agreed:,} of {count(found.compared, 'blind rating')}"
    return f"{said}, and prefers another answer in {found.opposed:,}" if found.compared else None


def _reviewer(filed: FiledRating) -> str:
    relayed = f", relayed by {filed.relayed_by}" if filed.relayed_by else ""
    return one_line(
        f"{filed.reviewer or 'someone unnamed'}, {'blind' if filed.blind else 'not blind'}{relayed}"
    )
