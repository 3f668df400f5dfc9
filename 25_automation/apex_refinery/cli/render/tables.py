"""Rows as a table that fits the terminal. Piped, nothing is cut."""

import sys
from collections.abc import Mapping, Sequence

from rich.cells import cell_len, set_cell_size

from apex_refinery.cli.render import output
from apex_refinery.common.text import one_line

_COLOURS = {
    **dict.fromkeys(("open", "recorded", "accepted", "addressed", "better", "fixed", "passed"), "green"),
    **dict.fromkeys(("draft", "changed", "new", "unaddressed", "unevaluated", "dropped"), "yellow"),
    **dict.fromkeys(("reverted", "deleted", "rejected", "worse", "invalid", "broken", "failed"), "red"),
}
_GAP = "  "
_NARROWEST = 20


def print_table(rows: Sequence[Mapping[str, object]], columns: Sequence[str] = ()) -> None:
    """By default every key is a column. Empty ones are left out. Only the last is cut, so ids stay whole."""
    if output.wants_json():
        return
    columns = [name for name in columns or rows[0] if any(row.get(name) for row in rows)]
    cells = [[one_line(str(row.get(name) or "")) for name in columns] for row in rows]
    widths = [max(cell_len(text) for text in column) for column in zip(columns, *cells, strict=True)]
    if sys.stdout.isatty():  # rich takes a pipe for a terminal under FORCE_COLOR.
        from rich.console import Console

        widths[-1] = max(_NARROWEST, Console().width - sum(widths[:-1]) - len(_GAP) * (len(widths) - 1) - 1)
    output.say(_GAP.join(map(_fitted, map(str.upper, columns), widths)).rstrip(), dim=True)
    lines = (
        _GAP.join(_cell(name, text, width) for name, text, width in zip(columns, row, widths, strict=True))
        for row in cells
    )
    output.say_styled("\n".join(line.rstrip() for line in lines))


def record_row(row: Mapping[str, object]) -> Mapping[str, object]:
    return {**row, "status": f"{row['status']} (stale)"} if row.get("stale") else row


def tested_row(row: Mapping[str, object]) -> dict[str, object]:
    """A skill's row, with its cases and its last result in words."""
    remarks = [word for key, word in (("stale", "stale"), ("edited", "edited since")) if row[key]]
    result = f"{row['result']} ({', '.join(remarks)})" if remarks else row["result"]
    return {**row, "cases": row["cases"] or "none", "result": result}


def _cell(column: str, text: str, width: int) -> str:
    colour = _COLOURS.get(text) if column in ("status", "verdict", "change", "result") else None
    return output.styled(_fitted(text, width), fg=colour) if colour else _fitted(text, width)


def _fitted(text: str, width: int) -> str:
    return set_cell_size(text, width) if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"
