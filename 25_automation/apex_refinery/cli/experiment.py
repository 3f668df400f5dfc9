import shlex
from pathlib import Path
from typing import Any

import click

from apex_refinery.cli import experiment_run, options, output
from apex_refinery.cli.run_consent import design_options, overrides_from
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import one_line

_PATH = click.Path(path_type=Path)


@click.group("experiment")
def command() -> None:
    """Find out whether an edit helps, with a controlled experiment."""


command.add_command(experiment_run.command)


@command.command("new")
@click.argument("skill")
@click.option("--hypothesis", metavar="TEXT", required=True, help="If this changes, then that follows.")
@click.option("--proposal", metavar="ID", multiple=True, help="A variant with this proposal's edit.")
@options.text_option("--append", multiple=True, help="A variant with this text added.")
@click.option("--path", metavar="DIR", multiple=True, help="A variant from this copy of the skill.")
@click.option("--model", metavar="NAME", multiple=True, help="A variant on this model.")
@click.option("--without-skill", is_flag=True, help="A variant with no skill at all.")
@click.option("--cases", type=click.Path(exists=True, path_type=Path), help="[default: the skill's own]")
@output.json_option
def new(
    skill: str, hypothesis: str, cases: Path | None, without_skill: bool, as_json: bool, **flags: Any
) -> None:
    """Draft an experiment file. Each variant option is repeatable."""
    from apex_refinery.experiments.drafts import new_draft

    variants = [{key: value} for key, values in flags.items() for value in values]
    variants += [{"without_skill": True}] * without_skill
    if not variants:
        raise ApexError(
            "No variant is given.", "Add --proposal, --append, --path, --model or --without-skill."
        )
    drafted = new_draft(Path.cwd(), skill, hypothesis, variants, cases, output.notify)
    if as_json:
        output.print_json(drafted)
        return
    said = "Drafted" if drafted.created else "A draft with this hypothesis exists, so use or edit it:"
    output.say(f"{said} {drafted.path}", bold=True)
    output.next_step(f"apex experiment plan {shlex.quote(drafted.path)}", "see what it would cost and show")


@command.command("plan")
@click.argument("source", metavar="FILE|PROPOSAL")
@design_options
@click.option(
    "--sample", "samples", type=_PATH, multiple=True, help="Preview the result selector on this output."
)
@output.json_option
def plan(source: str, samples: tuple[Path, ...], as_json: bool, **flags: Any) -> int:
    """Show the design, its cost and what it can detect. Nothing runs.

    It exits 1 where no result could reach a verdict.
    """
    from apex_refinery.cli import experiment_text
    from apex_refinery.experiments import plans

    planned = plans.plan(Path.cwd(), source, overrides_from(flags), output.notify)
    selections = plans.preview_selection(planned, samples) if samples else {}
    if as_json:
        output.print_json({**experiment_text.plan_as_json(planned), "selections": selections})
    else:
        output.say_styled(experiment_text.plan_text(planned))
        output.fields({name: f"{it.kind}: {one_line(it.text, 200)}" for name, it in selections.items()})
        output.next_step(f"apex experiment run {shlex.quote(source)}", "run it")
    return int(planned.experiment.design.claims_quality and bool(planned.experiment.power.obstacle))


@command.command("status")
@click.argument("id", required=False)
@output.json_option
def status(id: str | None, as_json: bool) -> None:
    """Show how far a run is. The default is the newest."""
    from apex_refinery.cli import experiment_text
    from apex_refinery.experiments import reports

    experiment_text.print_status(reports.status(Path.cwd(), id, output.notify), as_json)


@command.command("answer")
@click.argument("id", metavar="[BUNDLE]", required=False)
@click.argument("answers", metavar="[ITEM=ANSWER]...", nargs=-1)
@click.option(
    "--comment", "comments", metavar="ITEM=TEXT", multiple=True, help="A reason, or what to change."
)
@click.option("--by", metavar="NAME", help="Whose answers these are, if you only relay them.")
@click.option("--relayed-by", metavar="AGENT", help="The agent that passes them on.")
@click.option("--idempotency-key", metavar="KEY", help="A second submission with this key counts once.")
@click.option("--resume/--no-resume", default=True, help="Whether the run then goes on in the background.")
@output.json_option
def answer(id: str | None, answers: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Answer the human tasks that a process's run waits on.

    With no bundle it lists them, and with no answers it shows one. Every item needs an answer. The item
    `all` stands for each, where their prompts are the same.
    """
    from apex_refinery.cli import experiment_answer

    experiment_answer.perform(id, answers, as_json, flags)


@command.command("stop")
@click.argument("id", required=False)
@output.json_option
def stop(id: str | None, as_json: bool) -> None:
    """Stop a run. Its finished trials are kept, and `run` resumes it."""
    from apex_refinery.cli import experiment_text
    from apex_refinery.experiments import reports

    experiment_text.print_status(reports.stop(Path.cwd(), id, output.notify), as_json)


@command.command("report")
@click.argument("id", required=False)
@click.option("--case", metavar="NAME", help="Show this case's trials, with their outputs.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "html", "markdown", "json"]),
    help="[default: by FILE's suffix, or text]",
)
@click.option("--output", "path", type=_PATH, metavar="FILE", help="Write the report there.")
@output.json_option
def report(id: str | None, case: str | None, form: str | None, path: Path | None, as_json: bool) -> None:
    """Show a finished experiment's verdict and figures. The default is the newest.

    HTML is the page of `apex review` as one file, with the transcripts.
    """
    from apex_refinery.cli import experiment_formats

    form = experiment_formats.chosen(form, path, as_json)
    if path is None:
        experiment_formats.print_as(form, id, case)
        return
    experiment_formats.write_as(form, id, case, path)
    if as_json:
        output.print_json({"path": str(path), "format": form})
    else:
        output.say(f"Wrote {path}")


@command.command("select")
@click.argument("id")
@click.argument("variant")
@click.option("--reason", metavar="TEXT", required=True, help="Why this variant.")
@options.text_option("--override-reason", help="Needed where it is not the leader, or is ineligible.")
@options.text_option("--failure", help="What went wrong, for the proposal that is filed.")
@options.text_option("--root-cause", help="Why it happened. The proposal needs one to be approved.")
@options.text_option("--regression-test", help="For the proposal. The default is the target cases.")
@options.text_option("--no-regression-test", help="The reason why no regression test applies.")
@options.commit_option
@output.json_option
def select(id: str, commit: bool | None, as_json: bool, **flags: Any) -> None:
    """Record the chosen variant, and file a proposal for it if it has none."""
    from apex_refinery.experiments import selection

    selected = selection.select(Path.cwd(), id, selection.Choice(**flags), output.notify, commit=commit)
    if as_json:
        output.print_json(selected)
        return
    verb = "Selected" if selected.created else "Already selected:"
    output.say(
        f"{verb} {selected.variant} of {selected.experiment}. No skill was changed.", fg="green", bold=True
    )
    proposal = selected.proposal and selected.proposal + (" (new)" if selected.proposal_created else "")
    committed = output.committed(selected.commit) if selected.created else None
    output.fields({"path": selected.path, "proposal": proposal, "commit": committed})
    if selected.missing:
        lacking = ", ".join(it.replace("_", " ") for it in selected.missing)
        output.say(f"It cannot be approved without: {lacking}.")
    if selected.proposal:
        output.next_step(f"apex show {selected.proposal}", "review it")


@command.command("list")
@output.json_option
def list_(as_json: bool) -> None:
    """List the runs in progress and the results."""
    from apex_refinery.cli.tables import print_table
    from apex_refinery.experiments import reports

    rows = reports.list_runs(Path.cwd(), output.notify)
    if as_json:
        output.print_json({"experiments": rows})
    elif rows:
        print_table([row.as_dict() for row in rows], ("id", "status", "hypothesis"))
        output.next_step("apex experiment report ID", "see one in full")
    else:
        output.say("No experiment has run here yet.")
        output.next_step("apex experiment run PROPOSAL", "see whether its edit helps")
