"""Answering a hook that fires when a sub-agent ends."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from apex_refinery.failures.retry.payloads import SubAgentResult, sub_agent_result

if TYPE_CHECKING:
    from apex_refinery.failures.retry.progress import RetryOutcome

_RELAUNCH = (
    "ORCHESTRATOR ACTION REQUIRED: the sub-agent failed. Launch it again with everything below this line "
    "as its prompt, unchanged."
)
_ASK = (
    "Do not launch this task again, and do not grant the retry yourself. Show the user this report, and wait."
)


def answer_sub_agent(folder: Path, payload: object) -> str | None:
    """Text for the orchestrator: the retry prompt, or the report for a person. None where nothing failed.

    A success closes the task's count. A broken template or settings file raises ApexError.
    """
    result = sub_agent_result(payload)
    outcome = _step(folder, result, payload) if result else None
    if outcome is None or outcome.status == "passed":
        return None
    return f"{_RELAUNCH}\n\n{outcome.prompt}" if outcome.prompt else f"{_ASK}\n\n{outcome.report}"


def _step(folder: Path, result: SubAgentResult, payload: object) -> "RetryOutcome | None":
    from apex_refinery.failures.retry.operations import RetryRequest, step
    from apex_refinery.failures.retry.sources import has_failed, is_unfinished
    from apex_refinery.failures.retry.state import TaskBusy
    from apex_refinery.failures.retry.task import RetryTask

    # If `apex retry` is running this task, it counts the attempts itself.
    with suppress(TaskBusy):
        if has_failed(result):
            return step(folder, RetryRequest(RetryTask(""), payload=payload), _ignore)
        if is_unfinished(folder, result):
            return step(
                folder, RetryRequest(RetryTask(result.prompt), tried=result.output, succeeded=True), _ignore
            )
    return None


def _ignore(note: str) -> None:
    """A hook has nowhere to show progress."""
