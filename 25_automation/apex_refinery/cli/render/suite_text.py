"""The plan and the result of `apex test`, for a terminal or a log."""

import re
import shlex
from collections.abc import Iterator

from apex_refinery.cli.render import output
from apex_refinery.cli.render.ci import without_commands
from apex_refinery.cli.render.tables import print_table
from apex_refinery.common.text import count, one_line
from apex_refinery.engine.trial import total_usage
from apex_refinery.experiments.suites import sentences
from apex_refinery.experiments.suites.plans import SuitePlan, SuiteRequest
from apex_refinery.experiments.suites.results import SkillTestResult, SuiteReport

_COLOURS = {"passed": "green", "failed": "red", "invalid": "yellow"}
_MOST_LINES, _MOST_NAMES = 12, 10


def plan_text(plan: SuitePlan) -> str:
    running = [it for it in plan.skills if it.experiment]
    runners = {it.runner.name: it.model for it in running}
    # A projection covers every variant, and the first tries play only the edit.
    likely = [
        (total_usage(role.likely for role in it.projection.values()), len(it.variants))
        for it in plan.experiments
    ]
    tokens, cost = (
        sum((getattr(usage, name) or 0) / variants for usage, variants in likely)
        for name in ("tokens", "cost")
    )
    spend = f", about {tokens:,.0f} tokens" * bool(tokens) + f" costing {cost:.2g}" * bool(tokens and cost)
    limits = (f"{name} {value:,g}" for name, value in plan.budget.as_dict().items() if value is not None)
    fields = {
        "base": plan.merge_base and f"{plan.request.base} at {plan.merge_base[:10]}",
        "runners": ", ".join(sentences.runner_label(name, model) for name, model in runners.items()),
        "first tries": f"{count(plan.fewest_trials, 'trial')}, {plan.concurrency} at a time{spend}",
        "budget": ", ".join(limits),
    }
    title = output.styled(f"Testing {count(len({it.name for it in running}), 'skill')}", bold=True)
    return "\n".join([title, *output.field_lines(fields)])


def print_report(report: SuiteReport, request: SuiteRequest) -> None:
    several = len({it.runner for it in report.skills}) > 1
    for result in report.skills:
        _print_breaks(result, f"{result.skill} on {result.runner}" if several else result.skill)
    if report.skills:
        output.say()
        print_table([row | {"skill": _inert(row["skill"])} for row in sentences.table_of(report)])
        output.say()
    for text, skills in sentences.notes_of(report).items():
        _say(f"{_some(skills)}: {text}")
    if report.untested:
        _say(f"Untested, with no cases: {_some(report.untested)}", fg="red" if request.strict else "yellow")
    _say(sentences.headline(report), fg=_COLOURS[report.status], bold=True)
    if missed := sentences.missable(report):
        _say(missed, dim=True)
    for command, why in _next_steps(report, request):
        output.next_step(command, why)


def _print_breaks(result: SkillTestResult, name: str) -> None:
    for detail in (it for it in result.details if it.state in ("broken", "unsettled") and it.is_telling):
        _say(f"\n{detail.state.upper()} {one_line(name)}: {one_line(detail.case)}", fg="red", bold=True)
        fields = sentences.fields_of(result, detail) | {"replay": detail.replay}
        output.fields({label: _shortened(text) for label, text in fields.items()})
    if loss := sentences.pooled_loss(result):
        _say(f"\nWORSE {one_line(name)}", fg="red", bold=True)
        output.fields({"why": loss, "replay": _inert(result.replay)})


def _next_steps(report: SuiteReport, request: SuiteRequest) -> Iterator[tuple[str, str]]:
    unbased = [it for it in report.skills if it.status == "failed" and request.base is None]
    for result in unbased[:1] if not request.is_partial else ():
        yield f"{result.replay} --accept", "only if these failures are expected"
    for name in report.untested[:1] if request.strict or not report.skills else ():
        yield f"apex cases list {shlex.quote(name)}", "see where its cases go"


def _say(text: str, **style: object) -> None:
    output.say(_inert(text), **style)


def _shortened(text: str) -> str:
    lines = text.strip().split("\n")
    rest = [f"[{count(len(lines) - _MOST_LINES, 'more line')}]"] if lines[_MOST_LINES:] else []
    return _inert("\n".join([*lines[:_MOST_LINES], *rest])) or "(empty)"


def _inert(text: str) -> str:
    """A model's output must not become a command to the CI system that shows this log."""
    return re.sub(r"(?m)^(\s*):(?=:)", r"\1: ", without_commands(text))


def _some(names: list[str]) -> str:
    rest = f" and {len(names) - _MOST_NAMES:,} more" if names[_MOST_NAMES:] else ""
    return ", ".join(map(one_line, names[:_MOST_NAMES])) + rest
