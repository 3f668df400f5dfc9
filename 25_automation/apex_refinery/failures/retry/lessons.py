"""What retries save to memory and recall from it. They use Engram too, if that tool is installed."""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import PurePosixPath

from apex_refinery.common import child_process
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import count, decode_output, one_line, slug
from apex_refinery.common.words import split_words
from apex_refinery.failures.memory.bm25 import has_words
from apex_refinery.failures.memory.lessons import Lesson, save_locally
from apex_refinery.failures.memory.local import LocalMemory, MemoryNote, notes_of, remember
from apex_refinery.failures.memory.search import Hit, search
from apex_refinery.failures.retry.advice import advice_for
from apex_refinery.failures.retry.state import RetryState
from apex_refinery.repository.session import Notify

_RECENT_DAYS, _RECALLED, _RECURRING_TASKS = 7, 3, 2
_TITLE_PREFIX = "Auto-refined: "
_ENGRAM_SECONDS, _QUERY_WORDS = 10, 8
_ENGRAM_RESULT = r"(?ms)^\[\d+\] #\d+ \([^)]*\) — ([^\n]*)\n(.*?)^ +(\d{4}-\d\d-\d\d)"


def recent() -> str:
    """The date from which a failure counts as recent."""
    return f"{datetime.now(UTC) - timedelta(days=_RECENT_DAYS):%Y-%m-%d}"


def note_failure(state: RetryState) -> None:
    task, last = state.task, state.attempts[-1]
    notes = {"Task": one_line(task.text, 300), "Type": str(last.type), "Failure": last.headline}
    id = f"FAIL-{task.fingerprint}-{last.attempt}"
    note = MemoryNote(id, "failure", last.timestamp, task.skill or None, notes)
    remember(state.place, note.replace(task=task.fingerprint, pattern=last.pattern))


def note_success(state: RetryState, notify: Notify) -> str:
    """Saves the lesson of a task that passed after failing, and returns its id."""
    lesson = _lesson(state)
    saved = save_locally(state.place, lesson, state.task.skill or None, state.task.fingerprint)
    _save_to_engram(state.place, lesson, state.attempts[-1].changed, notify)
    return saved.id


def recall(place: LocalMemory, query: str, kinds: tuple[str, ...], share: float, notify: Notify) -> list[Hit]:
    """The few entries that hold at least `share` of the query's words."""
    try:
        hits = search(place.root, query, notify, kinds=kinds).hits if has_words(query) else []
    except ApexError as error:
        notify(f"Memory was not searched: {error}")
        return []
    return [hit for hit in hits if hit.share >= share][:_RECALLED]


def warnings(state: RetryState) -> Iterator[str]:
    last, since = state.attempts[-1], recent()
    if (times := sum(attempt.pattern == last.pattern for attempt in state.attempts)) > 1:
        yield f"This same error has now ended {times} attempts at this task."
    notes = [it for it in notes_of(state.place) if it.at >= since and it.task != state.task.fingerprint]
    same = {note.task for note in notes if note.pattern == last.pattern}
    alike = {note.task for note in notes if note.pattern.startswith(f"{last.type} ")}
    if same:
        yield f"This same error hit {count(len(same), 'other task')} in the last {_RECENT_DAYS} days."
    elif len(alike) >= _RECURRING_TASKS:
        yield f"{last.type} keeps recurring here: {len(alike)} other tasks in the last {_RECENT_DAYS} days."


def _lesson(state: RetryState) -> Lesson:
    *failures, passed = state.attempts
    advice = advice_for(failures[-1])
    learned = f"What worked: {one_line(passed.tried, 400)}" if passed.tried else advice.response
    if passed.source == "run" and not passed.changed:
        learned = f"It passed with no file changed: suspect a flaky test or the environment. {learned}"
    return Lesson(
        title=_TITLE_PREFIX + state.task.title,
        what=f"Passed on attempt {passed.attempt}, after: "
        + "; ".join(dict.fromkeys(it.headline for it in failures)),
        why=f"{failures[-1].type}: {advice.cause}.",
        where=", ".join(passed.changed) or "No changed file is known.",
        learned=learned,
    )


def _save_to_engram(place: LocalMemory, lesson: Lesson, changed: tuple[str, ...], notify: Notify) -> None:
    content = "\n".join(f"**{label}**: {it}" for label, it in lesson.labelled().items() if label != "Title")
    # Engram keeps one entry for each topic, so the topic names a changed file if one is known.
    component = slug(str(PurePosixPath(changed[0]).with_suffix("")) if changed else place.root.name, 80)
    topic = f"auto-refine/{component}"
    _run_engram(place, ["save", lesson.title, content, "--type", "bugfix", "--topic", topic], notify)


def engram_entries(place: LocalMemory, task: str, notify: Notify) -> list[str]:
    """The recent entries that hold the task's first words, other than lessons of retries that passed."""
    query = " ".join(split_words(task)[:_QUERY_WORDS])
    output = _run_engram(place, ["search", query, "--limit", "5"], notify) if query else ""
    found = [(title, text) for title, text, date in re.findall(_ENGRAM_RESULT, output) if date >= recent()]
    return [f"{title}\n{text.strip()}" for title, text in found if not title.startswith(_TITLE_PREFIX)]


def _run_engram(place: LocalMemory, arguments: list[str], notify: Notify) -> str:
    program = shutil.which("engram")
    # Windows would hand a batch file's arguments, which hold text from logs, to its shell.
    if program is None or program.lower().endswith((".cmd", ".bat")):
        return ""
    with suppress(child_process.CannotStart):
        outcome = child_process.run([program, *arguments], timeout=_ENGRAM_SECONDS, cwd=place.root)
        if outcome.succeeded:
            return decode_output(outcome.stdout)
    notify(f"`engram {arguments[0]}` failed. The retry goes on without it.")
    return ""
