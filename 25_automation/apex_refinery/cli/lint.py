import click

from apex_refinery.checks.lint.profiles import PROFILES
from apex_refinery.checks.lint.rules import RULES
from apex_refinery.cli import reports
from apex_refinery.cli.render import output


@click.command("lint")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--profile", type=click.Choice(list(PROFILES)), help="Apply only one agent's rules.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--fix", is_flag=True, help="Repair what has only one possible fix.")
@click.option("--run-tests", is_flag=True, help="Run each skill's own tests. This runs its code.")
@reports.format_option
@output.json_option
def lint_command(
    paths: tuple[str, ...], profile: str | None, strict: bool, fix: bool, run_tests: bool, report_format: str
) -> int:
    """Find what would make an agent drop or misread a skill.

    PATH is a skill's folder, a folder that holds skills, any file of a skill, or a Markdown instruction file.
    The default is the working directory.
    """
    from apex_refinery.checks.lint.run import lint

    report, fixed = lint(paths or (".",), profile=profile, fix=fix, run_tests=run_tests)
    for found in fixed:
        output.note(f"fixed {found.rule} at {found.path}:{found.line}")
    reports.print_report(report, report_format, tool="lint", rules=RULES)
    return 1 if (report.findings if strict else report.errors) else 0
