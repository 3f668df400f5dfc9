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
from apex_refinery.failures.logs.diagnosis import diagnose_account, diagnose_failed
from apex_refinery.failures.memory.local import LocalMemory
from apex_refinery.failures.retry import engram, lessons
from apex_refinery.failures.retry.payloads import SubAgentResult
from apex_refinery.failures.retry.project import COGNITIVE_OS
from apex_refinery.failures.retry.state import RetryState, unfinished
from apex_refinery.failures.retry.task import RetryTask, marked_fingerprint
from apex_refinery.repository.session import Notify

ACTIVE_TASKS = f"{COGNITIVE_OS}/tasks/active-tasks.json"
_SAME_TASK_SHARE, _SHORTEST_RECOGNISABLE_TASK = 0.8, 16


class Reported(Struct):
    source: str
    text: str


def find_task(
    place: LocalMemory, given: RetryTask, ending: SubAgentResult | None, notify: Notify
) -> RetryTask:
    """The task as first stated, whether its text, its id, its fingerprint or a retry prompt names it."""
    if ending:
        given = given.replace(text=given.text or ending.prompt, skill=given.skill or ending.skill)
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
    state: RetryState, ending: SubAgentResult | None, told: str, notify: Notify
) -> Reported | None:
    """From the first source that has one. What the user says is added to it, and never dropped."""
    first = next(_stored(state, ending, notify), None)
    if first is None:
        return Reported("user", told) if told.strip() else None
    return first.replace(text=f"{first.text}\n{told}".strip())


def has_failed(ending: SubAgentResult) -> bool:
    return ending.is_error or diagnose_account(ending.said) is not None


def is_unfinished(folder: Path, ending: SubAgentResult) -> bool:
    place, task = LocalMemory.of(folder), RetryTask(ending.prompt).cleaned()
    state = _known(place, task.text) or RetryState.load(place, task.fingerprint)
    return bool(state and state.attempts and state.status != "passed")


def _stored(state: RetryState, ending: SubAgentResult | None, notify: Notify) -> Iterator[Reported]:
    if ending and has_failed(ending):
        yield Reported("hook", ending.said)
    if entry := _failed_entry(state.place, state.task.text, lambda _: None):
        yield Reported("active-tasks", _summary(entry))
    # A task that was tried here has a better memory of its own, and a few words would match anything.
    if state.is_new and len(state.task.text) >= _SHORTEST_RECOGNISABLE_TASK:
        yield from _remembered(state.place, state.task, notify)


def _remembered(place: LocalMemory, task: RetryTask, notify: Notify) -> Iterator[Reported]:
    for hit in lessons.recall(place, task.text, ("failure", "mistake"), _SAME_TASK_SHARE, notify):
        if hit.date >= lessons.recent() and (hit.kind == "mistake" or task.fingerprint in hit.id):
            yield Reported("memory", hit.notes.get("Failure", ""))
    entries = engram.entries_about(place, task.text, lessons.recent(), notify)
    yield from (Reported("engram", entry) for entry in entries if diagnose_account(entry))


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
    """The last one of this id or description. With neither, the last of all."""
    for entry in _active_tasks(place, notify)[::-1]:
        text: object = entry.get("description")
        if entry.get("status") != "failed" or not isinstance(text, str) or not text.strip():
            continue
        if wanted in ("", str(entry.get("id"))) or RetryTask(text).cleaned().text.split() == wanted.split():
            if not _has_since_passed(place, RetryTask(text).cleaned(), entry):
                return entry
            notify(
                f"'{RetryTask(text).cleaned().title}' has passed since {ACTIVE_TASKS} marked it as failed."
            )
    return None


def _has_since_passed(place: LocalMemory, task: RetryTask, entry: dict[str, Any]) -> bool:
    """The list is another program's, and Apex does not write to it."""
    state = RetryState.load(place, task.fingerprint)
    if not (state and state.status == "passed" and state.report):
        return False
    with suppress(OSError):
        if (place.root / ACTIVE_TASKS).stat().st_mtime_ns < Path(state.report).stat().st_mtime_ns:
            return True
    said = diagnose_failed(_summary(entry)).excerpt
    return any(it.source == "active-tasks" and it.details == said for it in state.attempts)


def _summary(entry: dict[str, Any]) -> str:
    return str(entry.get("outputSummary") or "The task is marked as failed.")


def _active_tasks(place: LocalMemory, notify: Notify) -> list[dict[str, Any]]:
    try:
        return [
            it for it in json.loads(read_text(place.root / ACTIVE_TASKS))["tasks"] if isinstance(it, dict)
        ]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (OSError, Unreadable, ValueError, KeyError, TypeError, RecursionError):
        notify(f"{ACTIVE_TASKS} is not JSON with a list of tasks, so it is passed over.")
        return []
