"""A finished experiment, for a terminal and as JSON."""

from collections import Counter
from statistics import fmean
from textwrap import indent
from typing import Any

from apex_refinery.base.errors import ApexError
from apex_refinery.base.text import count, one_line
from apex_refinery.cli import output
from apex_refinery.cli.experiment_text import held_out_text, side_effects_text, usage_text
from apex_refinery.experiments.reporting import Result
from apex_refinery.trials.verdicts.comparison import Comparison
from apex_refinery.trials.verdicts.measures import Summary
from apex_refinery.trials.verdicts.statistics import Interval

_COLOURS = {"better": "green", "fixed": "green", "worse": "red", "invalid": "red", "inconclusive": "yellow"}
_COPIED = (
    "id",
    "subject",
    "hypothesis",
    "design",
    "side_effects",
    "held_out_uses",
    "seconds",
    "reasons",
    "warnings",
)


def as_json(result: Result) -> dict[str, Any]:
    record, verdict = result.record, result.verdict
    variants = {
        name: {key: record["variants"][name][key] for key in ("summary", "digest", "proposal")}
        | summary._asdict()
        for name, summary in verdict.variants.items()
    }
    copied = {key: record[key] for key in _COPIED}
    return {**verdict._asdict(), **copied, "variants": variants, "state": "finished", "path": result.path}


def print_report(result: Result, *, every_case: bool) -> None:
    from apex_refinery.cli.tables import print_table

    record, verdict = result.record, result.verdict
    headline = verdict.verdict + (f": {verdict.winner} wins" if verdict.winner else "")
    output.say(f"{record['id']} is {headline}", fg=_COLOURS[verdict.verdict], bold=True)
    output.say("\n".join(f"  {one_line(text)}" for text in (record["hypothesis"], *record["reasons"])) + "\n")
    rows = [_variant_row(result, name, summary) for name, summary in verdict.variants.items()]
    print_table(rows, list(rows[0]))
    changes = _case_rows(result, every_case)
    if changes:
        output.say()
        print_table(changes, list(changes[0]))
    output.say()
    output.fields(_facts(result))
    for text in record["warnings"]:
        output.say(f"warning: {text}", fg="yellow")
    if verdict.winner and not result.selections:
        output.next_step(f"apex experiment select {record['id']} {verdict.winner} --reason TEXT", "choose it")
    else:
        output.next_step(f"apex experiment report {record['id']} --case NAME", "read a case's outputs")


def print_case(result: Result, name: str, as_json: bool) -> None:
    case = next((case for case in result.record["cases"] if case["id"] == name), None)
    if case is None:
        names = one_line(", ".join(case["id"] for case in result.record["cases"]), 300)
        raise ApexError(f"{result.record['id']} has no case '{one_line(name, 80)}'.", f"Use one of: {names}")
    trials = [trial for trial in result.record["trials"] if trial["case"] == name]
    if as_json:
        output.print_json({**case, "trials": trials})
        return
    output.say(f"{name} ({case['role']}): {case['prompt']}", bold=True)
    for trial in trials:
        colour = {"passed": "green", "failed": "red"}.get(trial["status"], "yellow")
        failed = (
            it["check"] + f" ({it.get('detail')})" * bool(it.get("detail"))
            for it in trial.get("checks", ())
            if not it["passed"]
        )
        why = one_line("; ".join(filter(None, [trial.get("error"), *failed])), 300)
        output.say(
            f"\n{trial['variant']}, round {trial['round']}: {trial['status']}  {why}".rstrip(), fg=colour
        )
        output.say(indent(trial.get("output", "").rstrip(), "  | ", lambda line: True))


def _variant_row(result: Result, name: str, summary: Summary) -> dict[str, str]:
    comparison, graded = result.verdict.comparisons.get(name), summary.passed + summary.failed
    used = summary.usage.get("subject")
    return {
        "variant": name,
        "verdict": comparison.verdict + ("" if comparison.eligible else ", ineligible") if comparison else "",
        "passed": f"{summary.passed:,}/{graded:,}" if graded else "",
        "errors": f"{summary.errors:,}" if summary.errors else "",
        "rate (95%)": _share(summary.pass_rate, summary.pass_rate_interval),
        "change (95%)": _change(comparison, result.record["design"]["objective"]) if comparison else "",
        "tokens": f"{used.tokens:,}" if used and used.tokens else "",
        "cost": f"{used.cost:.4g}" if used and used.cost else "",
        "s/trial": "" if summary.mean_seconds is None else f"{summary.mean_seconds:.2f}",
        "what": result.record["variants"][name]["summary"],
    }


def _share(rate: float | None, interval: Interval | None) -> str:
    spread = f" ({interval[0] * 100:.0f} to {interval[1] * 100:.0f})" if interval else ""
    return "" if rate is None else f"{rate:.0%}{spread}"


def _change(comparison: Comparison, objective: Any) -> str:
    difference = comparison.differences.get(objective)
    if difference is None:
        return ""
    is_share = objective in ("pass_rate", "score")
    change, *ends = (
        f"{it * 100:+.0f}" if is_share else f"{it:+.3g}"
        for it in (difference.change, *(difference.interval or ()))
    )
    return f"{change} {'points' if is_share else objective}" + (f" ({' to '.join(ends)})" if ends else "")


def _case_rows(result: Result, every_case: bool) -> list[dict[str, str]]:
    """Every case that changed. Just after a run, only those that got worse, and the regression cases."""
    rows: dict[str, dict[str, str]] = {}
    shown = set()
    for name, comparison in result.verdict.comparisons.items():
        for it in comparison.cases:
            row = rows.setdefault(
                it.case,
                {"case": it.case, "role": "regression" * it.regression, "A": "{}/{}".format(*it.baseline)},
            )
            row[name] = "{}/{}".format(*it.candidate) + ("" if it.change == "same" else f" {it.change}")
            if it.regression or it.change not in (("same",) if every_case else ("same", "improved")):
                shown.add(it.case)
    return [row for case, row in rows.items() if case in shown]


def _facts(result: Result) -> dict[str, str | None]:
    record, verdict, effects = result.record, result.verdict, result.record["side_effects"]
    completion = fmean(summary.completion for summary in verdict.variants.values())
    tallies = {name: Counter(case.change for case in it.cases) for name, it in verdict.comparisons.items()}
    errors = Counter(
        trial["error"] for trial in record["trials"] if trial["status"] == "error" and "error" in trial
    )
    return {
        "cases": "\n".join(
            f"{name}: " + ", ".join(f"{n} {change}" for change, n in sorted(it.items()))
            for name, it in tallies.items()
            if it
        ),
        "flags": "\n".join(
            f"{name}: {flag}" for name, it in verdict.comparisons.items() for flag in it.flags
        ),
        "trials": f"{len(record['trials']):,} in {record['seconds']:.1f} s, {completion:.0%} complete",
        "errors": "\n".join(
            f"{count(n, 'time')}: {one_line(text, 200)}" for text, n in errors.most_common(3)
        ),
        "spent": "\n".join(f"{role}: {usage_text(usage)}" for role, usage in verdict.usage.items()),
        "held out": held_out_text(
            sum(bool(case["held_out"]) for case in record["cases"]), record["held_out_uses"]
        ),
        "side effects": effects["sandbox"]
        and side_effects_text(effects["mode"], effects["allow"], effects["sandbox"]),
        "refused": ", ".join(effects["refused"]),
        "selected": ", then ".join(result.selections),
        "record": result.path,
    }
