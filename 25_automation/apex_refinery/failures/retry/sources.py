"""Where a task and its failure come from: a hook, the list of active tasks, memory, or the user."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import read_text
from apex_refinery.failures.diagnosis import diagnose_failed, diagnose_reply
from apex_refinery.failures.memory.local import LocalMemory
from apex_refinery.failures.retry import lessons
from apex_refinery.failures.retry.payloads import SubAgentResult
from apex_refinery.failures.retry.project import COGNITIVE_OS
from apex_refinery.failures.retry.state import RetryState, RetryTask, marked_fingerprint, unfinished
from apex_refinery.repository.session import Notify

ACTIVE_TASKS = f"{COGNITIVE_OS}/tasks/active-tasks.json"
_SAME_TASK_SHARE, _SHORTEST_RECOGNISABLE_TASK = 0.8, 16


class ReportedFailure(Struct):
    source: str
    text: str


def find_task(
    place: LocalMemory, given: RetryTask, result: SubAgentResult | None, notify: Notify
) -> RetryTask:
    """The original task. It may be given by its text, its id, its fingerprint or a retry prompt."""
    if result:
        given = given.replace(text=given.text or result.prompt, skill=given.skill or result.skill)
    given = given.cleaned()
    if known := _known(place, given.text):
        return given.replace(text=known.task.text)
    if entry := _failed_entry(place, given.text, notify):
        verify = given.verify or str(entry.get("checkCommand") or "")
        return given.replace(text=entry["description"], verify=verify).cleaned()
    if not given.text and (newest := next(unfinished(place), None)):
        return given.replace(text=newest.task.text)
    if not given.text:
        raise ApexError("No task is given, and no failed one is on record.", "State it with --task TEXT.")
    return given


def find_failure(
    state: RetryState, result: SubAgentResult | None, user_text: str, notify: Notify
) -> ReportedFailure | None:
    """The failure from the first source that has one, with the user's text appended."""
    first = next(_known_failures(state, result, notify), None)
    if first is None:
        return ReportedFailure("user", user_text) if user_text.strip() else None
    return first.replace(text=f"{first.text}\n{user_text}".strip())


def has_failed(result: SubAgentResult) -> bool:
    return result.is_error or diagnose_reply(result.output) is not None


def is_unfinished(folder: Path, result: SubAgentResult) -> bool:
    place, task = LocalMemory.of(folder), RetryTask(result.prompt).cleaned()
    state = _known(place, task.text) or RetryState.load(place, task.fingerprint)
    return bool(state and state.attempts and state.status != "passed")


def _known_failures(
    state: RetryState, result: SubAgentResult | None, notify: Notify
) -> Iterator[ReportedFailure]:
    place, task = state.place, state.task
    if result and has_failed(result):
        yield ReportedFailure("hook", result.output)
    if entry := _failed_entry(place, task.text, lambda _: None):
        yield ReportedFailure("active-tasks", _summary(entry))
    # A task that was tried here has its own history, and a short text would match anything.
    if not state.is_new or len(task.text) < _SHORTEST_RECOGNISABLE_TASK:
        return
    for hit in lessons.recall(place, task.text, ("failure", "mistake"), _SAME_TASK_SHARE, notify):
        if hit.date >= lessons.recent() and (hit.kind == "mistake" or task.fingerprint in hit.id):
            yield ReportedFailure("memory", hit.notes.get("Failure", ""))
    entries = lessons.engram_entries(place, task.text, notify)
    yield from (ReportedFailure("engram", entry) for entry in entries if diagnose_reply(entry))


def _known(place: LocalMemory, text: str) -> RetryState | None:
    if fingerprint := marked_fingerprint(text):
        state = RetryState.load(place, fingerprint)
        if state is None and text == fingerprint:
            raise ApexError(f"No task here has the fingerprint {text}.", "Give the task's text instead.")
        return state
    if not re.search(r"(?i)\bretry \d+ of \d+", text):
        return None
    # An orchestrator may drop the mark when it passes a retry prompt on.
    quoted = (state for state in unfinished(place) if state.task.text in text)
    return max(quoted, key=lambda state: len(state.task.text), default=None)


def _failed_entry(place: LocalMemory, wanted: str, notify: Notify) -> dict[str, Any] | None:
    """The last failed entry with this id or description, or the last of all if `wanted` is empty."""
    for entry in _active_tasks(place, notify)[::-1]:
        text: object = entry.get("description")
        if entry.get("status") != "failed" or not isinstance(text, str) or not text.strip():
            continue
        task = RetryTask(text).cleaned()
        if wanted in ("", str(entry.get("id"))) or task.text.split() == wanted.split():
            if not _has_since_passed(place, task, entry):
                return entry
            notify(f"'{task.title}' has passed since {ACTIVE_TASKS} marked it as failed.")
    return None


def _has_since_passed(place: LocalMemory, task: RetryTask, entry: dict[str, Any]) -> bool:
    """Another program owns the list, so an entry stays marked as failed after a retry passes."""
    state = RetryState.load(place, task.fingerprint)
    if not (state and state.status == "passed" and state.report):
        return False
    with suppress(OSError):
        if (place.root / ACTIVE_TASKS).stat().st_mtime_ns < Path(state.report).stat().st_mtime_ns:
            return True
    excerpt = diagnose_failed(_summary(entry)).excerpt
    return any(it.source == "active-tasks" and it.details == excerpt for it in state.attempts)


def _summary(entry: dict[str, Any]) -> str:
    return str(entry.get("outputSummary") or "The task is marked as failed.")


def _active_tasks(place: LocalMemory, notify: Notify) -> list[dict[str, Any]]:
    try:
        tasks = json.loads(read_text(place.root / ACTIVE_TASKS))["tasks"]
        return [it for it in tasks if isinstance(it, dict)]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (OSError, Unreadable, ValueError, KeyError, TypeError, RecursionError):
        notify(f"{ACTIVE_TASKS} is not JSON with a list of tasks, so it is skipped.")
        return []
