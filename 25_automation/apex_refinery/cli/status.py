from collections import Counter
from pathlib import Path

import click

from apex_refinery.cli.render import output
from apex_refinery.cli.render.tables import print_table, record_row, tested_row
from apex_refinery.common.text import count, one_line
from apex_refinery.failures.inbox.due import Due
from apex_refinery.overview import SuiteOverview, status

_MOST_SKILLS = 8


@click.command("status")
@output.json_option
def status_command() -> None:
    """Show where things stand, and what to do next."""
    state = status(Path.cwd(), output.notify)
    output.json_result(state)
    output.say(f"{state.name} on {state.branch or 'a detached HEAD'}", bold=True)
    changed = f", {len(state.drifted):,} changed with no record" if state.drifted else ""
    proposals = ", ".join(f"{number:,} {name}" for name, number in state.proposals.items())
    proposals += f" ({state.stale_proposals:,} stale)" if state.stale_proposals else ""
    verdict = f"fails with {count(state.errors, 'error')}" if state.errors else "passes"
    warnings = f", {count(state.warnings, 'warning')}" if state.warnings else ""
    rules = f" under the {state.policy} policy" if state.policy else ", not governed yet"
    output.fields(
        {
            "skills": f"{state.skills:,}{rules}{changed}",
            "tests": _tests_text(state.tests),
            "no cases": _names(state.tests.without_cases),
            "proposals": state.policy and (proposals or "none"),
            "mistakes": f"{state.unaddressed_mistakes:,} unaddressed" if state.unaddressed_mistakes else None,
            "inbox": f"{count(state.inbox, 'capture')} to file or dismiss" if state.inbox else None,
            "due": "\n".join(map(_due_line, state.due)),
            "copies": "\n".join(one_line(str(it)) for it in state.copies),
            "check": state.policy and verdict + warnings,
        }
    )
    output.say()
    if tested := [tested_row(it) for it in state.tests.skills if it["result"]][:_MOST_SKILLS]:
        print_table(tested, ("name", "cases", "result", "model", "age"))
        output.say()
    if state.recent:
        print_table([record_row(it) for it in state.recent], ("id", "status", "summary"))
        output.say()
    for step in state.next:
        output.next_step(step.command, step.why)


def _tests_text(tests: SuiteOverview) -> str:
    results = Counter("stale" if it["stale"] else it["result"] or "never run" for it in tests.skills)
    tally = ", ".join(f"{number:,} {word}" for word, number in results.items())
    return f"{count(tests.cases, 'case')} in {count(len(tests.skills), 'skill')}: {tally}" if tally else ""


def _names(names: list[str]) -> str:
    rest = f" and {len(names) - _MOST_SKILLS:,} more" if names[_MOST_SKILLS:] else ""
    return ", ".join(names[:_MOST_SKILLS]) + rest


def _due_line(due: Due) -> str:
    recurred = f", recurred after its fix {due.recurs_after}" if due.recurs_after else ""
    if due.predates:
        recurred = f", in a copy that predates its fix {due.predates}"
    return f"{due.skill} ({count(due.seen, 'time')}{recurred}): {one_line(due.text, 80)}"
