import click

from apex_refinery.checks.lint.profiles import PROFILES
from apex_refinery.checks.lint.rules import RULES
from apex_refinery.cli import output, reports


@click.command("lint")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--profile", type=click.Choice(list(PROFILES)), help="Apply one reader's rules, not all.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--fix", is_flag=True, help="Make the repairs whose meaning is certain.")
@click.option("--run-tests", is_flag=True, help="Run each skill's own tests. This runs its code.")
@reports.format_option
@output.json_option
def command(
    paths: tuple[str, ...],
    profile: str | None,
    strict: bool,
    fix: bool,
    run_tests: bool,
    report_format: str,
    as_json: bool,
) -> int:
    """Find what would make an agent drop or misread a skill.

    PATH is a skill's folder, a folder above some, any file of a skill, or a Markdown instruction file.
    The default is the working directory.
    """
    from apex_refinery.checks.lint.run import lint

    report, fixed = lint(paths or (".",), profile=profile, fix=fix, run_tests=run_tests)
    for found in fixed:
        output.note(f"fixed {found.rule} at {found.path}:{found.line}")
    reports.print_report(report, "json" if as_json else report_format, tool="lint", rules=RULES)
    return 1 if (report.findings if strict else report.errors) else 0
