"""A view as it should be, and how its file compares.

A YAML view has one generated row per line, below any hand-written rows. A row never spans lines, so no merge
can fuse two rows, and a large view compares as lines, unparsed.
"""

from collections.abc import Callable, Sequence
from typing import Literal

from apex_refinery.common import limits
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.flow import flow
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line, read_text
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.views.rows import Contents, Row, line_of, read_rows, render_rows

# `behind`: an earlier sync could have written it. `edited`: none could. `unreadable`: a sync would lose rows.
State = Literal["current", "behind", "missing", "edited", "conflicted", "unreadable"]


class View(Struct):
    path: str
    text: str | None
    state: State
    detail: str = ""
    line: int | None = None
    has_hand_written_rows: bool = False
    sha256: str | None = None
    """In place of the text, where the file is known to be current without being read."""


class Table(Struct):
    """A YAML view: where it is, what it is for, and how to tell its generated rows."""

    path: str
    about: str
    keys: Sequence[str]
    is_generated: Callable[[Row], bool] = lambda row: True
    keeps_hand_written: bool = False


class Present(Struct):
    text: str | None
    contents: Contents
    error: Unreadable | None = None


def present_text(repository: Repository, path: str) -> str | None:
    if repository.settings.light:
        return None
    try:
        return read_text(f"{repository.root}/{path}", limits.RECORD_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_table(repository: Repository, table: Table, lines: Sequence[str]) -> Present:
    text, empty = None, Contents(table.keys[0])
    try:
        text = present_text(repository, table.path)
        if text is None or text == render_rows(table.about, empty, lines):
            return Present(text, empty)
        return Present(text, read_rows(text, table.keys, lines, table.is_generated))
    except Unreadable as error:
        return Present(text, empty, error)


def compare_table(
    table: Table, present: Present, lines: Sequence[str], was_once_true: Callable[[Row], bool]
) -> View:
    """`was_once_true` tells a row that an earlier sync could have written from one that was edited."""
    contents = present.contents
    kept = contents if table.keeps_hand_written else Contents(table.keys[0])
    text = render_rows(table.about, kept, lines)

    def view(state: State, detail: str = "", line: int | None = None) -> View:
        return View(table.path, text, state, detail, line, has_hand_written_rows=bool(kept.hand_written))

    if error := present.error:
        return view("unreadable" if table.keeps_hand_written else "edited", error.reason, error.line)
    if present.text == text:
        return view("current")
    if present.text is None:
        return view("missing", "it is missing")
    if contents.conflicted:
        return view("conflicted", "it holds merge conflict markers")
    if not table.keeps_hand_written and (contents.hand_written or contents.other_keys):
        return view("edited", "it holds content that no record yields")
    expected = set(lines)
    for row in contents.unexpected:
        if line_of(row) not in expected and not was_once_true(row):
            return view("edited", f"no record yields the row {one_line(flow(row), 100)}")
    return view("behind", "it is out of date")
