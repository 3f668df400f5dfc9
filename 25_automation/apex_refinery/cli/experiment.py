import io
import shlex
from contextlib import redirect_stdout
from pathlib import Path
from textwrap import indent
from typing import Any

import click

from apex_refinery.cli import experiment_run
from apex_refinery.cli.inputs import options
from apex_refinery.cli.inputs.run_consent import design_options, overrides_from
from apex_refinery.cli.render import output
from apex_refinery.cli.render.tables import print_table
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import replace_file
from apex_refinery.common.text import count, one_line
from apex_refinery.engine.human_queue.prompts import HumanAnswer
from apex_refinery.experiments import bundles
from apex_refinery.experiments.answers import Answered, Submission, answer, resume_as_started
from apex_refinery.experiments.bundles import BundleView


def list_show_or_answer(
    id: str | None, answers: tuple[str, ...], comments: tuple[str, ...], resume: bool, **who: str | None
) -> None:
    if id is None or id.startswith("EXP-"):
        _print_list(bundles.open_groups(Path.cwd(), id, output.notify))
    elif not (answers or comments):
        _print_bundle(bundles.group(Path.cwd(), id, output.notify))
    else:
        said, notes = _by_item(answers), _by_item(comments)
        given = {item: HumanAnswer(said.get(item, ""), notes.get(item, "")) for item in said | notes}
        then = resume_as_started if resume else None
        _print_receipt(answer(Path.cwd(), id, Submission(given, **who), output.notify, then))


def _by_item(pairs: tuple[str, ...]) -> dict[str, str]:
    found = {item: text for item, sign, text in (pair.partition("=") for pair in pairs) if sign}
    if len(found) < len(pairs):
        raise ApexError("An answer names no item, or an item comes twice.", "Write each as `1=approve`.")
    return found


def _print_list(waiting: list[BundleView]) -> None:
    output.json_result({"bundles": waiting})
    if waiting:
        print_table([{"id": it.id, "experiment": it.experiment, "asks": _place(it)} for it in waiting])
        output.next_step(f"apex experiment answer {waiting[0].id}", "read one")
    else:
        output.say("Nothing waits for an answer.")


def _place(bundle: BundleView) -> str:
    assigned = f", for {', '.join(bundle.assignees)}" if bundle.assignees else ""
    return f"{bundle.key}, visit {bundle.visit}: {bundle.case}, round {bundle.round}{assigned}"


def _print_bundle(bundle: BundleView) -> None:
    output.json_result(bundle)
    output.say(f"{bundle.id}: {_place(bundle)}", bold=True)
    for item in bundle.items:
        output.say(f"\n{item.label}: {', '.join(item.options) or 'answer in words'}", fg="cyan")
        output.say(indent(item.prompt, "  | ", lambda line: True))
    output.say(f"\nAnswered by {len(bundle.answered_by)} of {count(bundle.voters, 'person', 'people')}.")
    if bundle.is_open:
        blanks = " ".join(f"{item.label}=ANSWER" for item in bundle.items)
        output.next_step(f"apex experiment answer {bundle.id} {blanks}", "answer it")


def _print_receipt(answered: Answered) -> None:
    output.json_result(answered)
    said = f"Answered {answered.id}." if answered.created else "These answers were counted before."
    output.say(said, bold=True)
    if answered.voters_needed:
        output.say(f"Consensus needs {count(answered.voters_needed, 'more person', 'more people')}.")
    output.next_step(f"apex experiment status {answered.experiment}", "see how far the run is")


_PATH = click.Path(path_type=Path)
_FORMATS = click.Choice(["text", "html", "markdown", "json"])
_FORMAT_BY_SUFFIX = {".html": "html", ".htm": "html", ".md": "markdown", ".json": "json"}


@click.group("experiment")
def experiment_command() -> None:
    """Find out whether an edit helps, with a controlled experiment."""


experiment_command.add_command(experiment_run.run_command)


@experiment_command.command("new")
@click.argument("skill")
@click.option("--hypothesis", metavar="TEXT", required=True, help="If this changes, then that follows.")
@click.option("--proposal", metavar="ID", multiple=True, help="A variant with this proposal's edit.")
@options.text_option("--append", multiple=True, help="A variant with this text added.")
@click.option("--path", metavar="DIR", multiple=True, help="A variant from this copy of the skill.")
@click.option("--model", metavar="NAME", multiple=True, help="A variant on this model.")
@click.option("--without-skill", is_flag=True, help="A variant with no skill at all.")
@click.option("--cases", type=click.Path(exists=True, path_type=Path), help="[default: the skill's own]")
@output.json_option
def new(skill: str, hypothesis: str, cases: Path | None, without_skill: bool, **flags: Any) -> None:
    """Draft an experiment file. Each variant option is repeatable."""
    from apex_refinery.experiments.drafts import new_draft

    variants = [{key: value} for key, values in flags.items() for value in values]
    variants += [{"without_skill": True}] * without_skill
    if not variants:
        raise ApexError(
            "No variant is given.", "Add --proposal, --append, --path, --model or --without-skill."
        )
    drafted = new_draft(Path.cwd(), skill, hypothesis, variants, cases, output.notify)
    output.json_result(drafted)
    said = "Drafted" if drafted.created else "A draft with this hypothesis exists, so use or edit it:"
    output.say(f"{said} {drafted.path}", bold=True)
    output.next_step(f"apex experiment plan {shlex.quote(drafted.path)}", "see what it would cost and show")


@experiment_command.command("plan")
@click.argument("source", metavar="FILE|PROPOSAL")
@design_options
@click.option("--sample", "samples", type=_PATH, multiple=True, help="Try the result selector on this file.")
@output.json_option
def plan(source: str, samples: tuple[Path, ...], **flags: Any) -> int:
    """Show the design, its cost and what it can detect. Nothing runs.

    It exits 1 where no result could reach a verdict.
    """
    from apex_refinery.cli.render import experiment_text
    from apex_refinery.experiments import plans

    planned = plans.plan(Path.cwd(), source, overrides_from(flags), output.notify)
    selections = plans.preview_selection(planned, samples) if samples else {}
    output.json_result({**experiment_text.plan_as_json(planned), "selections": selections})
    output.say_styled(experiment_text.plan_text(planned))
    output.fields({name: f"{it.kind}: {one_line(it.text, 200)}" for name, it in selections.items()})
    output.next_step(f"apex experiment run {shlex.quote(source)}", "run it")
    return int(planned.experiment.design.claims_quality and bool(planned.experiment.power.obstacle))


@experiment_command.command("status")
@click.argument("id", required=False)
@output.json_option
def status(id: str | None) -> None:
    """Show a run's progress. The default is the newest."""
    from apex_refinery.cli.render import experiment_text
    from apex_refinery.experiments import reports

    experiment_text.print_status(reports.status(Path.cwd(), id, output.notify))


@experiment_command.command("answer")
@click.argument("id", metavar="[BUNDLE]", required=False)
@click.argument("answers", metavar="[ITEM=ANSWER]...", nargs=-1)
@click.option("--comment", "comments", metavar="ITEM=TEXT", multiple=True, help="A reason, or a correction.")
@click.option("--by", metavar="NAME", help="Whose answers these are, if you only relay them.")
@click.option("--relayed-by", metavar="AGENT", help="The agent that passes them on.")
@click.option("--idempotency-key", metavar="KEY", help="A second submission with this key counts once.")
@click.option("--resume/--no-resume", default=True, help="Whether the run then goes on in the background.")
@output.json_option
def answer_tasks(id: str | None, answers: tuple[str, ...], **flags: Any) -> None:
    """Answer the human tasks that a process's run waits on.

    With no bundle it lists them, and with no answers it shows one. Every item needs an answer. Where
    all prompts are the same, `all=ANSWER` answers them at once.
    """

    list_show_or_answer(id, answers, **flags)


@experiment_command.command("stop")
@click.argument("id", required=False)
@output.json_option
def stop(id: str | None) -> None:
    """Stop a run. Its finished trials are kept, and `run` resumes it."""
    from apex_refinery.cli.render import experiment_text
    from apex_refinery.experiments import reports

    experiment_text.print_status(reports.stop(Path.cwd(), id, output.notify))


@experiment_command.command("report")
@click.argument("id", required=False)
@click.option("--case", metavar="NAME", help="Show this case's trials, with their outputs.")
@click.option("--format", "form", type=_FORMATS, help="[default: by FILE's suffix, or text]")
@click.option("--output", "path", type=_PATH, metavar="FILE", help="Write the report there.")
@output.json_option
def report(id: str | None, case: str | None, form: str | None, path: Path | None) -> None:
    """Show a finished experiment's verdict and figures. The default is the newest.

    HTML is the page of `apex review` as one file, with the transcripts.
    """
    as_json = output.wants_json()
    if path is None:
        if as_json and form not in (None, "json"):
            raise ApexError(f"--json and --format {form} both want standard output.", "Add --output FILE.")
        _print_report("json" if as_json else form or "text", id, case)
        return
    form = form or _FORMAT_BY_SUFFIX.get(path.suffix.lower(), "text")
    with redirect_stdout(io.StringIO()) as printed:
        _print_report(form, id, case)
    replace_file(path, printed.getvalue().encode(errors="backslashreplace"))
    output.use_json(as_json)
    output.json_result({"path": str(path), "format": form})
    output.say(f"Wrote {path}")


def _print_report(form: str, id: str | None, case: str | None) -> None:
    from apex_refinery.cli.render import experiment_text
    from apex_refinery.experiments import reports

    output.use_json(form == "json")
    if case is not None and form in ("html", "markdown"):
        raise ApexError(f"--case has no {form} format.", "Leave it out, or use text or json.")
    if form == "html":
        from apex_refinery.web.experiment_pages import html_report

        click.echo(html_report(Path.cwd(), id, output.notify).rstrip("\n"))
        return
    result = reports.report(Path.cwd(), id, output.notify)
    if form == "markdown":
        from apex_refinery.web.markdown_report import markdown_report

        click.echo(markdown_report(result), nl=False)
    elif case is not None:
        experiment_text.print_case(result, case)
    else:
        experiment_text.print_report(result, every_case=True)


@experiment_command.command("select")
@click.argument("id")
@click.argument("variant")
@click.option("--reason", metavar="TEXT", required=True, help="Why this variant.")
@options.text_option("--override-reason", help="Needed if the variant is not the best, or is ineligible.")
@options.text_option("--failure", help="What went wrong, for the proposal that is filed.")
@options.text_option("--root-cause", help="Why it happened. The proposal needs one to be approved.")
@options.text_option("--regression-test", help="For the proposal. The default is the target cases.")
@options.text_option("--no-regression-test", help="The reason why no regression test applies.")
@options.commit_option
@output.json_option
def select(id: str, commit: bool | None, **flags: Any) -> None:
    """Record the chosen variant, and file a proposal for it if it has none."""
    from apex_refinery.experiments import selection

    selected = selection.select(Path.cwd(), id, selection.Choice(**flags), output.notify, commit=commit)
    output.json_result(selected)
    verb = "Selected" if selected.created else "Already selected:"
    choice = f"{selected.variant} of {selected.experiment}"
    output.say(f"{verb} {choice}. No skill was changed.", fg="green", bold=True)
    proposal = selected.proposal and selected.proposal + (" (new)" if selected.proposal_created else "")
    committed = output.commit_text(selected.commit) if selected.created else None
    output.fields({"path": selected.path, "proposal": proposal, "commit": committed})
    if selected.missing:
        lacking = ", ".join(it.replace("_", " ") for it in selected.missing)
        output.say(f"It cannot be approved without: {lacking}.")
    if selected.proposal:
        output.next_step(f"apex show {selected.proposal}", "review it")


@experiment_command.command("list")
@output.json_option
def list_() -> None:
    """List the runs in progress and the results."""
    from apex_refinery.cli.render.tables import print_table
    from apex_refinery.experiments import reports

    rows = reports.list_runs(Path.cwd(), output.notify)
    output.json_result({"experiments": rows})
    if rows:
        print_table([row.as_dict() for row in rows], ("id", "status", "hypothesis"))
        output.next_step("apex experiment report ID", "see one in full")
    else:
        output.say("No experiment has run here yet.")
        output.next_step("apex experiment run PROPOSAL", "see whether its edit helps")
