"""Each skill's memory: what went wrong with it, what was proposed, and how it was edited."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from posixpath import basename

from apex_refinery.common import layout, markdown
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import slug
from apex_refinery.repository.catalog import files_under
from apex_refinery.repository.record_types import Acceptance, SubjectRef
from apex_refinery.repository.records import Records
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.views.entries import (
    KEPT_WHEN_REVERTED,
    MemoryEntry,
    entries_of,
    entry_of_reverted,
)
from apex_refinery.repository.views.ledger import Ledger
from apex_refinery.repository.views.rows import GENERATED_MARK
from apex_refinery.repository.views.view import View, present_text

_HEADER = f"<!-- {GENERATED_MARK}: do not edit. -->"


class Memory(Struct):
    key: str
    name: str
    entries: list[MemoryEntry]

    def path(self, repository: Repository, *, is_shared: bool) -> str:
        """`is_shared` says that another subject's name gives the same file name."""
        suffix = f"-{hashlib.sha256(self.key.encode()).hexdigest()[:8]}" if is_shared else ""
        return f"{repository.at(layout.MEMORY)}/{slug(self.name)}{suffix}.md"

    def title(self) -> str:
        return f"{_HEADER}\n# Memory of {markdown.inline(self.name)}\n\nSubject: {markdown.code(self.key)}\n"

    def text(self) -> str:
        return "\n".join([self.title(), *map(render_entry, self.entries)])


def memory_key(about: SubjectRef | Acceptance) -> str:
    """A subject's path, or `kind:name` for the repository and for a slice."""
    return about.path or f"{about.kind}:{about.name}"


def memories(records: Records, ledger: Ledger, only: set[str] | None = None) -> dict[str, Memory]:
    """By `memory_key`, oldest entry first."""
    found: dict[str, Memory] = {}
    seen = set()
    for change in records.changes.values():
        if only is not None and change.subject not in only and not change.accepts:
            continue
        for about, entry in entries_of(change, records):
            key = memory_key(about)
            if (key, entry.id) not in seen and (only is None or key in only):
                seen.add((key, entry.id))
                found.setdefault(key, Memory(key, about.name, [])).entries.append(entry)
    for row in ledger.reverted.values():
        if row["action"] in KEPT_WHEN_REVERTED and (only is None or row.get("subject") in only):
            key = str(row.get("subject"))
            entries = found.setdefault(key, Memory(key, str(row.get("name") or basename(key)), [])).entries
            entries.append(entry_of_reverted(row, records, ledger))
            entries.sort(key=lambda entry: entry.change)
    return found


def render_entry(entry: MemoryEntry) -> str:
    notes = "".join([f"- {label}: {markdown.inline(text)}\n" for label, text in entry.notes.items()])
    return f"## {entry.date} {entry.kind} {entry.id}\n\n{notes}- Change: {entry.change}\n"


def memory_files(repository: Repository) -> list[str]:
    paths = files_under(repository.root, repository.at(layout.MEMORY), recursive=False)
    return [path for path in paths if path.endswith(".md")]


def build_memories(repository: Repository, records: Records, ledger: Ledger) -> Iterator[View]:
    found = memories(records, ledger).values()
    sharing = Counter(slug(it.name) for it in found)
    expected = {it.path(repository, is_shared=sharing[slug(it.name)] > 1): it.text() for it in found}
    for path in sorted({*expected, *memory_files(repository)}):
        if view := _compare(repository, records, path, expected.get(path), ledger):
            yield view


def _compare(
    repository: Repository, records: Records, path: str, text: str | None, ledger: Ledger
) -> View | None:
    try:
        present = present_text(repository, path)
    except Unreadable as error:
        return View(path, text, "edited", error.reason, error.line) if text else None
    if present == text:
        return View(path, text, "current")
    if present is None:
        return View(path, text, "behind", "it is missing")
    if _HEADER not in present:  # Somebody's own notes: never deleted, and never overwritten.
        in_the_way = View(path, text, "unreadable", "a hand-written file stands where a view belongs")
        return in_the_way if text else None
    if re.search(r"(?m)^<{7}", present):
        return View(path, text, "conflicted", "it holds merge conflict markers")
    for written in re.split(r"\n(?=## )", present)[1:]:
        if not (written in (text or "") or _was_once_true(written, records, ledger)):
            return View(path, text, "edited", "it holds an entry that no record yields")
    return View(path, text, "behind", "it is out of date")


def _was_once_true(written: str, records: Records, ledger: Ledger) -> bool:
    ids = re.fullmatch(r"## .* (\S+)\n\n(?:- .*\n)*- Change: (\S+)\n", written)
    if ids is None:
        return False
    if change := records.changes.get(ids[2]):
        if " reverted " in written.partition("\n")[0]:  # The revert has since been reverted.
            return change.action in KEPT_WHEN_REVERTED
        yielded = [render_entry(entry) for _, entry in entries_of(change, records)]
        return written in yielded if yielded else ids[1] in ledger.once_reverted_records
    return ids[2] in ledger.reverted
