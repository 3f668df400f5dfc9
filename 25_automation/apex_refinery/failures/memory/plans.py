"""Reading the entries that `apex plan`, or Pi's own tool, appended to Pi's memory."""

import re
from collections.abc import Iterator
from pathlib import Path

from apex_refinery.changes.proposals.plan import memory_file, memory_folder
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import read_text
from apex_refinery.failures.memory.local import MemoryNote
from apex_refinery.repository.session import Notify

_HEADING = r"(?m)^## +(\d{4}-\d\d-\d\d\S*).*$"
_BULLET = r"(?m)^[-*] +([^:\n]+): *(.*\S)"


def plan_notes(skill: str | None, notify: Notify) -> Iterator[MemoryNote]:
    """Those about `skill`, or all of them."""
    files = [memory_file(skill.rpartition(":")[2])] if skill else sorted(memory_folder().glob("*.md"))
    for file in filter(Path.is_file, files):
        try:
            # Pi's own tool stores secrets as they come.
            _, *parts = re.split(_HEADING, redact(read_text(file)))
        except (OSError, Unreadable):
            notify(f"{file} cannot be read, so it is not searched.")
            continue
        for number, (at, body) in enumerate(zip(parts[::2], parts[1::2], strict=True), 1):
            bullets = re.findall(_BULLET, body)
            notes = {label: _unescaped(text) for label, text in bullets if text != "(missing)"}
            yield MemoryNote(f"PLAN-{file.stem}-{number}", "plan", at, file.stem, notes)


def _unescaped(text: str) -> str:
    return re.sub(r"\\([^\w\s]|_)", r"\1", text)
