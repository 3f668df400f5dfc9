"""A hand-kept tree's mistake and correction ledgers. They are read as they stand, and never written."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from apex_refinery.common import layout, limits, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.files import content_hash
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line, read_text
from apex_refinery.repository.catalog import files_under
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.views.entries import MemoryEntry

_FOLDERS = ("mistake_ledgers", "correction_ledgers")
_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d)?")
_DATED_HEADING = re.compile(r"(?m)^(?=#{2,3} .*\d{4}-\d\d-\d\d)")
# Rows of these types only say where the skill came from.
_BOOKKEEPING = re.compile(
    r"(?i)(?<![a-z])(import(ed)?|migrat(ed|ion)|creat(ed|ion)|init(ial)?|seed(ed)?)(?![a-z])"
)


class LedgerEntry(Struct):
    path: str
    kind: str
    date: str
    text: str
    fix: str = ""
    subject: str = ""
    """A `memory_key`. An entry that names no skill is the repository's."""

    @property
    def id(self) -> str:
        return f"LED-{content_hash(f'{posixpath.basename(self.path)} {self.date} {self.text}'.encode())[-8:]}"

    @property
    def is_open(self) -> bool:
        return self.kind != "constraint" and not self.fix

    def remembered(self) -> MemoryEntry:
        notes = {"Rule" if self.kind == "constraint" else "Failure": self.text, "Fix": self.fix}
        short = {label: one_line(text, limits.REMEMBERED_CHARACTERS) for label, text in notes.items() if text}
        return MemoryEntry(self.id, f"hand-kept {self.kind}", self.date, self.path, short)


class HandLedgers(Struct):
    entries: list[LedgerEntry]
    unreadable: dict[str, Unreadable]


def read_ledgers(inventory: Inventory) -> HandLedgers:
    repository, found = inventory.repository, HandLedgers([], {})
    folders = (repository.at(f"{posixpath.dirname(layout.MEMORY)}/{name}") for name in _FOLDERS)
    paths = sorted(path for folder in folders for path in files_under(repository.root, folder))
    skills = {inventory.name(it): path for path, it in inventory.subjects.items()} if paths else {}
    for path in paths:
        name = posixpath.basename(path).lower()
        if name.startswith((".", "readme.", "index.")) or not name.endswith((".md", ".yaml", ".yml")):
            continue
        try:
            if (repository.root / path).is_symlink():
                raise Unreadable("it is a link")
            text = read_text(repository.root / path)
            read = list(_of_markdown(path, text) if name.endswith(".md") else _of_yaml(path, text))
        except (Unreadable, OSError) as error:
            found.unreadable[path] = (
                error if isinstance(error, Unreadable) else Unreadable(str(error.strerror))
            )
            continue
        for entry, mentions in read:
            named = (skills[word] for word in re.findall(r"[\w-]+", mentions) if word in skills)
            subject = next(named, f"repository:{repository.settings.name}")
            found.entries.append(
                entry.replace(subject=subject, text=redact(entry.text), fix=redact(entry.fix))
            )
    return found


def _of_markdown(path: str, text: str) -> Iterator[tuple[LedgerEntry, str]]:
    """One mistake, or one under each dated heading. Each comes with the text that may name its skill."""
    preamble, *sections = _DATED_HEADING.split(text)
    for part in sections or [preamble]:
        if re.search(r"(?m)^[^#\w\n]*\w", part):  # More than headings.
            date = _DATE.search(f"{part if sections else ''} {posixpath.basename(path)} {part}")
            entry = LedgerEntry(path, "mistake", date[0] if date else "undated", part.strip().lstrip("# "))
            yield entry, f"{part} {preamble}"


def _of_yaml(path: str, text: str) -> Iterator[tuple[LedgerEntry, str]]:
    document = yaml_io.load(text) or {}
    if not isinstance(document, dict):
        raise Unreadable("it should hold `skill_id`, and `entries` or `correction_history`")
    skill = f"{document.get('skill_id')} {posixpath.basename(path)}"
    for row in (*_listed(document, "entries"), *_listed(document, "correction_history")):
        fields = row if isinstance(row, dict) else {"summary": row}
        if not _BOOKKEEPING.search(str(fields.get("type"))) or fields.get("severity"):
            summary, fix = _as_text(fields.get("summary") or fields), _as_text(fields.get("fix_summary"))
            date = _DATE.search(str(fields.get("date")))
            yield LedgerEntry(path, "correction", date[0] if date else "undated", summary, fix), skill
    for rule in _listed(document, "hard_constraints"):
        yield LedgerEntry(path, "constraint", "undated", _as_text(rule)), skill


def _listed(document: dict[str, Any], key: str) -> list[Any]:
    value = document.get(key)
    return [it for it in (value if isinstance(value, list) else [value]) if it]


def _as_text(value: object) -> str:
    return (yaml_io.dump(value) if isinstance(value, dict | list) else str(value or "")).strip()
