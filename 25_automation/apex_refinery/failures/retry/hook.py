"""Answering a hook that fires when a sub-agent ends."""

from contextlib import suppress
from pathlib import Path

from apex_refinery.failures.retry.payloads import sub_agent_result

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
    if (result := sub_agent_result(payload)) is None:
        return None
    from apex_refinery.failures.retry.operations import RetryRequest, step
    from apex_refinery.failures.retry.sources import has_failed, is_unfinished
    from apex_refinery.failures.retry.state import RetryTask, TaskBusy

    if has_failed(result):
        request = RetryRequest(RetryTask(""), payload=payload)
    elif is_unfinished(folder, result):
        request = RetryRequest(RetryTask(result.prompt), tried=result.output, succeeded=True)
    else:
        return None
    # If `apex retry` is running this task, it counts the attempts itself.
    with suppress(TaskBusy):
        outcome = step(folder, request, notify=lambda _: None)
        if outcome.status != "passed":
            return f"{_RELAUNCH}\n\n{outcome.prompt}" if outcome.prompt else f"{_ASK}\n\n{outcome.report}"
    return None
