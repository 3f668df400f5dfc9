"""`apex process`: looking at BPMN processes. Experiments and promotion are the same as for skills."""

from pathlib import Path

import click

from apex_refinery.cli.render import output
from apex_refinery.cli.render.tables import print_table
from apex_refinery.common.files import replace_file
from apex_refinery.common.findings import Finding
from apex_refinery.common.text import count, one_line
from apex_refinery.experiments.figures import usage_text
from apex_refinery.processes.drafts.bind import bind as draft_beside
from apex_refinery.processes.drafts.document import MARK
from apex_refinery.processes.experiment import artifacts
from apex_refinery.processes.experiment.overview import Overview, RecentRuns, StepSummary, overview, templates
from apex_refinery.processes.experiment.validation import validated


@click.group("process")
def process_command() -> None:
    """Bind and validate a BPMN process, and see its recent runs."""


@process_command.command("list")
@output.json_option
def list_() -> None:
    """List the governed processes."""
    found = templates(Path.cwd(), output.notify)
    rows = [
        {"name": it.name, "path": it.path, "active": it.active, "faults": len(it.findings)} for it in found
    ]
    output.json_result({"processes": rows})
    if rows:
        texts = [row | {"active": str(row["active"]).lower(), "faults": str(row["faults"])} for row in rows]
        print_table(texts)
    else:
        output.say("No process is governed here. One is NAME.bpmn, with NAME.bindings.yaml beside it.")


@process_command.command("bind")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path), metavar="FILE.bpmn")
@output.json_option
def bind(file: Path) -> int:
    """Draft the bindings beside a BPMN file. It overwrites nothing."""
    drafted = draft_beside(file)
    output.json_result(drafted)
    output.say(f"Wrote {drafted.path}", bold=True)
    if drafted.fill_in:
        output.say(f"It marks {count(len(drafted.fill_in), 'place')} with {MARK}, for you to check.")
    _print_findings(drafted.findings)
    is_sound = not drafted.findings
    output.say(
        "The process is valid with it." if is_sound else f"{count(len(drafted.findings), 'fault')} left."
    )
    return int(not is_sound)


@process_command.command("validate")
@click.argument("process", required=False)
@output.json_option
def validate(process: str | None) -> int:
    """Report each faulty element. The default is every process.

    PROCESS is a name, or the path of a file or a folder. A path needs no repository. In a governed one,
    the bound skills are looked up too.
    """
    found = validated(Path.cwd(), process, output.notify)
    findings = [finding for it in found for finding in it]
    output.json_result({"processes": len(found), "findings": findings})
    _print_findings(findings)
    output.say(f"{count(len(found), 'process', 'processes')}, {count(len(findings), 'fault')}.", bold=True)
    return int(bool(findings))


@process_command.command("show")
@click.argument("process")
@click.option("--runs", type=click.IntRange(0), default=20, metavar="N", help="The most runs. [default: 20]")
@output.json_option
def show(process: str, runs: int) -> None:
    """Show the definition, its recent runs and earlier experiments."""
    shown = overview(Path.cwd(), process, output.notify, runs)
    output.json_result(shown)
    if not output.wants_json():
        _print_overview(shown)


@process_command.command("artifact")
@click.argument("digest", metavar="HASH")
@click.option("--output", "path", type=click.Path(path_type=Path), metavar="FILE", help="Write it there.")
@output.json_option
def artifact(digest: str, path: Path | None) -> None:
    """Print a version of an artifact, such as one to pin as expected."""
    found = artifacts.artifact(Path.cwd(), digest, output.notify)
    if path:
        replace_file(path, found.text.encode())
    output.json_result(found)
    output.say(f"Wrote {found.digest} to {path}" if path else found.text.removesuffix("\n"))


def _print_findings(findings: list[Finding]) -> None:
    for it in findings:
        output.say(f"{it.path}:{it.line or 1}: {it.message} ({it.rule})\n  {it.remedy}")


def _print_overview(shown: Overview) -> None:
    template = shown.template
    output.say(template.name + " (inactive)" * (not template.active), bold=True)
    faults = "\n".join(it.message for it in template.findings)
    about = {"about": template.description, "path": template.path, "hash": template.hash, "faults": faults}
    if origin := template.origin:
        source = filter(None, (origin.action, origin.proposal, origin.experiment))
        about |= {"version": template.version or "", "came from": ", ".join(source)}
    output.fields({**about, "recent runs": _recent(shown.recent)})
    runs = shown.recent.runs
    failures = [{"run": it.experiment, "case": it.case, "failure": it.failure} for it in runs if it.failure]
    earlier = [
        {"experiment": it.id, "status": it.status, "hypothesis": it.hypothesis} for it in shown.experiments
    ]
    for rows in filter(None, [list(map(_step, template.steps)), failures, earlier]):
        output.say()
        print_table(rows)


def _step(step: StepSummary) -> dict[str, str]:
    given = ", ".join(it for key in ("options", "skills", "tools") for it in step.binding.get(key, ()))
    by = step.binding.get("key") or step.binding.get("model")
    done_by = step.done_by + (f" ({by})" if by else "")
    return {
        "task": step.id,
        "by": done_by,
        "with": given,
        "prompt": one_line(step.binding.get("prompt", ""), 60),
    }


def _recent(recent: RecentRuns) -> str:
    if not recent.runs:
        return "none of the process as it stands"
    time = "" if recent.mean_seconds is None else f", {recent.mean_seconds:.2f} s each"
    return f"{recent.failed:,} of {len(recent.runs):,} failed{time}, {usage_text(recent.usage)} in all"
