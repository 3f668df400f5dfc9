"""`apex process`: looking at BPMN processes. Experiments and promotion are the same as for skills."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from apex_refinery.cli import output
from apex_refinery.common.text import count, one_line

if TYPE_CHECKING:
    from apex_refinery.processes.experiment.overview import Overview, RecentRuns, StepSummary


@click.group("process")
def command() -> None:
    """Validate a BPMN process, and see how it has fared."""


@command.command("list")
@output.json_option
def list_(as_json: bool) -> None:
    """List the governed processes."""
    from apex_refinery.cli.tables import print_table
    from apex_refinery.processes.experiment.overview import templates

    found = templates(Path.cwd(), output.notify)
    rows = [
        {"name": it.name, "path": it.path, "active": it.active, "faults": len(it.findings)} for it in found
    ]
    if as_json:
        output.print_json({"processes": rows})
    elif rows:
        print_table(
            [
                {key: str(it).lower() if key == "active" else str(it) for key, it in row.items()}
                for row in rows
            ],
            list(rows[0]),
        )
    else:
        output.say("No process is governed here. One is NAME.bpmn, with NAME.bindings.yaml beside it.")


@command.command("validate")
@click.argument("process", required=False)
@output.json_option
def validate(process: str | None, as_json: bool) -> int:
    """Name each element at fault. The default is every process.

    Beyond what `apex lint` does, it looks up the bound skills.
    """
    from apex_refinery.processes.experiment import overview

    folder = Path.cwd()
    found = (
        [overview.overview(folder, process, output.notify, 0).template]
        if process
        else overview.templates(folder, output.notify)
    )
    findings = [finding for it in found for finding in it.findings]
    if as_json:
        output.print_json({"processes": len(found), "findings": findings})
    else:
        for it in findings:
            output.say(f"{it.path}:{it.line or 1}: {it.message} ({it.rule})\n  {it.remedy}")
        output.say(
            f"{count(len(found), 'process', 'processes')}, {count(len(findings), 'fault')}.", bold=True
        )
    return int(bool(findings))


@command.command("show")
@click.argument("process")
@click.option("--runs", type=click.IntRange(0), default=20, metavar="N", help="The most runs. [default: 20]")
@output.json_option
def show(process: str, runs: int, as_json: bool) -> None:
    """Show the definition, its recent runs and earlier experiments."""
    from apex_refinery.processes.experiment.overview import overview

    shown = overview(Path.cwd(), process, output.notify, runs)
    if as_json:
        output.print_json(shown)
    else:
        _print_overview(shown)


@command.command("artifact")
@click.argument("digest", metavar="HASH")
@click.option(
    "--output", "path", type=click.Path(path_type=Path), metavar="FILE", help="Write its exact bytes."
)
@output.json_option
def artifact(digest: str, path: Path | None, as_json: bool) -> None:
    """Print a version of an artifact, such as one to pin as expected."""
    from apex_refinery.common.files import replace_file
    from apex_refinery.processes.experiment import artifacts

    found = artifacts.artifact(Path.cwd(), digest, output.notify)
    if path:
        replace_file(path, found.text.encode())
    if as_json:
        output.print_json(found)
    else:
        output.say(f"Wrote {found.digest} to {path}" if path else found.text.removesuffix("\n"))


def _print_overview(shown: "Overview") -> None:
    from apex_refinery.cli.tables import print_table

    template = shown.template
    output.say(template.name + " (inactive)" * (not template.active), bold=True)
    faults = "\n".join(it.message for it in template.findings)
    about = {"about": template.description, "path": template.path, "hash": template.hash, "faults": faults}
    output.fields({**about, "recent runs": _recent(shown.recent)})
    failures = [
        {"run": it.experiment, "case": it.case, "failure": it.failure}
        for it in shown.recent.runs
        if it.failure
    ]
    earlier = [
        {"experiment": it.id, "status": it.status, "hypothesis": it.hypothesis} for it in shown.experiments
    ]
    for rows in filter(None, [list(map(_step, template.steps)), failures, earlier]):
        output.say()
        print_table(rows, list(rows[0]))


def _step(step: "StepSummary") -> dict[str, str]:
    given = [
        *step.binding.get("options", ()),
        *step.binding.get("skills", ()),
        *step.binding.get("tools", ()),
    ]
    by = step.binding.get("key") or step.binding.get("model")
    done_by = step.done_by + (f" ({by})" if by else "")
    return {
        "task": step.id,
        "by": done_by,
        "with": ", ".join(given),
        "prompt": one_line(step.binding["prompt"], 60),
    }


def _recent(recent: "RecentRuns") -> str:
    from apex_refinery.experiments.figures import usage_text

    if not recent.runs:
        return "none of the process as it stands"
    time = "" if recent.mean_seconds is None else f", {recent.mean_seconds:.2f} s each"
    return f"{recent.failed:,} of {len(recent.runs):,} failed{time}, {usage_text(recent.usage)} in all"
