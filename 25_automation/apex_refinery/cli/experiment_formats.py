"""`apex experiment report` in each of its formats."""

import io
from contextlib import redirect_stdout
from pathlib import Path

import click

from apex_refinery.cli import experiment_report, output
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import replace_file
from apex_refinery.experiments import reports

_BY_SUFFIX = {".html": "html", ".htm": "html", ".md": "markdown", ".json": "json"}


def chosen(form: str | None, path: Path | None, as_json: bool) -> str:
    if path:
        return form or _BY_SUFFIX.get(path.suffix.lower(), "text")
    if as_json and form not in (None, "json"):
        raise ApexError(f"--json and --format {form} both want standard output.", "Add --output FILE.")
    return "json" if as_json else form or "text"


def write_as(form: str, id: str | None, case: str | None, path: Path) -> None:
    with redirect_stdout(io.StringIO()) as printed:
        print_as(form, id, case)
    replace_file(path, printed.getvalue().encode(errors="backslashreplace"))


def print_as(form: str, id: str | None, case: str | None) -> None:
    if form in ("html", "markdown"):
        if case is not None:
            raise ApexError(f"--case has no {form} format.", "Leave it out, or use text or json.")
        click.echo((_html if form == "html" else _markdown)(id).rstrip("\n"))
        return
    result = reports.report(Path.cwd(), id, output.notify)
    if case is not None:
        experiment_report.print_case(result, case, form == "json")
    elif form == "json":
        output.print_json(experiment_report.as_json(result))
    else:
        experiment_report.print_report(result, every_case=True)


def _html(id: str | None) -> str:
    from apex_refinery.experiments import transcripts
    from apex_refinery.web.html_report import html_report

    return html_report(*transcripts.read(Path.cwd(), id, None, output.notify), output.notify)


def _markdown(id: str | None) -> str:
    from apex_refinery.web.markdown_report import markdown_report

    return markdown_report(reports.report(Path.cwd(), id, output.notify))
