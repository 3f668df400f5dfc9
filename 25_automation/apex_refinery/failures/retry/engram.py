"""Saving to and searching Engram, a memory tool, if it is installed. A retry works without it."""

import re
import shutil
from pathlib import PurePosixPath

from apex_refinery.common import child_process
from apex_refinery.common.text import decode_output, slug
from apex_refinery.common.words import split_words
from apex_refinery.failures.memory.lessons import Lesson
from apex_refinery.failures.memory.local import LocalMemory
from apex_refinery.repository.session import Notify

LESSON_PREFIX = "Auto-refined: "
_SECONDS, _QUERY_WORDS = 10, 8
_RESULT = r"(?ms)^\[\d+\] #\d+ \([^)]*\) — ([^\n]*)\n(.*?)^ +(\d{4}-\d\d-\d\d)"


def save(place: LocalMemory, lesson: Lesson, changed: tuple[str, ...], notify: Notify) -> None:
    content = "\n".join(
        f"**{label}**: {text}" for label, text in lesson.labelled().items() if label != "Title"
    )
    # Engram keeps one entry for each topic, so the topic names a changed file if one is known.
    component = slug(str(PurePosixPath(changed[0]).with_suffix("")) if changed else place.root.name, 80)
    topic = f"auto-refine/{component}"
    _run(place, ["save", lesson.title, content, "--type", "bugfix", "--topic", topic], notify)


def entries_about(place: LocalMemory, task: str, since: str, notify: Notify) -> list[str]:
    """The entries that hold the task's first words, other than lessons of retries that passed."""
    query = " ".join(split_words(task)[:_QUERY_WORDS])
    found = re.findall(_RESULT, _run(place, ["search", query, "--limit", "5"], notify) if query else "")
    recent = [(title, content) for title, content, date in found if date >= since]
    return [f"{title}\n{content.strip()}" for title, content in recent if not title.startswith(LESSON_PREFIX)]


def _run(place: LocalMemory, arguments: list[str], notify: Notify) -> str:
    program = shutil.which("engram")
    # Windows would hand a batch file's arguments, which hold text from logs, to its shell.
    if program is None or program.lower().endswith((".cmd", ".bat")):
        return ""
    try:
        outcome = child_process.run([program, *arguments], timeout=_SECONDS, cwd=place.root)
    except child_process.CannotStart:
        outcome = None
    if outcome and outcome.succeeded:
        return decode_output(outcome.stdout)
    notify(f"`engram {arguments[0]}` failed. The retry goes on without it.")
    return ""
