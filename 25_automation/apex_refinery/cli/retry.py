import json
from pathlib import Path
from typing import Any

import click

from apex_refinery.cli.inputs import options
from apex_refinery.cli.inputs.termination import termination_as_interrupt
from apex_refinery.cli.render import output
from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import decode_output
from apex_refinery.failures.retry.operations import RetryCommands, RetryRequest, retry, step
from apex_refinery.failures.retry.progress import RetryOutcome
from apex_refinery.failures.retry.state import RetryTask


@click.command("retry")
@options.text_option("--task", help="The task, or its fingerprint. [default: the last that failed]")
@click.option("--run", metavar="CMD", help="The agent. It gets its prompt on standard input.")
@click.option("--verify", metavar="CMD", help="Exits with 0 when the task is done.")
@options.text_option("--criteria", help="What success means, for the prompt.")
@click.option("--skill", metavar="NAME", help="The skill that was in use.")
@options.text_option("--failure", help="How the last attempt failed.")
@click.option("--failure-file", metavar="FILE", help="Read the failure from a log.")
@click.option("--payload", metavar="FILE", help="Read the task and failure from a hook's JSON.")
@options.text_option("--tried", help="What the last attempt did.")
@click.option("--prompt-only", is_flag=True, help="Print the next prompt, and run nothing.")
@click.option("--succeeded", is_flag=True, help="Record that the printed prompt worked, and run nothing.")
@click.option("--grant", is_flag=True, help="Allow one more attempt, where that needs your approval.")
@click.option("--restart", is_flag=True, help="Forget the task's earlier attempts.")
@click.option("--phase", metavar="NAME", help="The project's phase. [default: as configured]")
@click.option("--allow-test-changes", is_flag=True, help="The task may change or remove tests.")
@click.option("--timeout", metavar="SECONDS", default=1800.0, help="For each command. [default: 1800]")
@output.json_option
def retry_command(run: str | None, timeout: float, prompt_only: bool, **given: Any) -> int:
    """Retry a failed task with corrective context, and verify it."""
    request = _request(given)
    if prompt_only or request.succeeded:
        outcome = step(Path.cwd(), request, output.notify)
    else:
        with termination_as_interrupt():
            commands = RetryCommands(run or "", request.task.verify, timeout)
            outcome = retry(Path.cwd(), request, commands, output.notify)
    output.json_result(outcome)
    _print(outcome)
    return 0 if outcome.status in ("passed", "retry") else 1


def _request(given: dict[str, Any]) -> RetryRequest:
    inputs = options.InputReader()
    task, criteria, failure, tried = (
        inputs.literal(given[name] or "") for name in ("task", "criteria", "failure", "tried")
    )
    if given["failure_file"]:
        log = decode_output(inputs.data(given["failure_file"], limits.PROCESS_OUTPUT_BYTES))
        failure = f"{log}\n{failure}".strip()
    return RetryRequest(
        RetryTask(task, criteria, given["verify"] or "", given["skill"] or ""),
        failure,
        tried,
        payload=_payload(inputs, given["payload"]) if given["payload"] else None,
        **{name: given[name] for name in ("succeeded", "grant", "restart", "phase", "allow_test_changes")},
    )


def _payload(inputs: options.InputReader, name: str) -> object:
    try:
        return json.loads(inputs.text(name))
    except (ValueError, RecursionError) as error:
        source = options.source_name(name)
        raise ApexError(f"{source} is not JSON: {error}.", "Give a hook's payload.") from None


def _print(outcome: RetryOutcome) -> None:
    if outcome.status == "passed":
        output.say(f"Passed on attempt {len(outcome.attempts)}.", fg="green", bold=True)
        changed = ", ".join(outcome.attempts[-1].changed)
        output.fields({"changed": changed, "lesson": outcome.lesson, "report": outcome.report_path})
        return
    output.say((outcome.prompt or outcome.report or "").rstrip("\n"))
    if outcome.report_path and not output.wants_json():
        output.note(f"\nThe report is kept in {outcome.report_path}")
