"""An experiment as Markdown, for a pull request."""

import re
from collections.abc import Iterable, Mapping, Sequence

from apex_refinery.experiments import figures
from apex_refinery.experiments.reports import ExperimentResult
from apex_refinery.web.text import spelled_out


def markdown_report(result: ExperimentResult) -> str:
    record = result.record
    facts = (f"{label}: {line}" for label, text in figures.facts(result).items() for line in text.split("\n"))
    sections = {
        "Variants": _table(figures.variant_rows(result)),
        "Cases that changed, and regression cases": _table(figures.case_rows(result, every_case=True)),
        **{title: _table(rows) for title, rows in figures.extra_tables(result).items()},
        "Comments from reviews": _table(figures.comment_rows(result)),
        "Warnings": _bullets(record.warnings),
        "The run": _bullets(facts),
    }
    head = [f"# {_plain(figures.headline(result))}", _plain(record.hypothesis), _bullets(record.reasons)]
    body = [f"## {title}\n\n{text}" for title, text in sections.items() if text]
    return "\n\n".join(filter(None, [*head, *body])) + "\n"


def _table(rows: Sequence[Mapping[str, str]]) -> str:
    if not rows:
        return ""
    columns = [name for name in rows[0] if any(row.get(name) for row in rows)]
    cells = [list(map(_plain, columns)), ["---"] * len(columns)]
    cells += [[_plain(row.get(name, "")) for name in columns] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _bullets(texts: Iterable[str]) -> str:
    return "\n".join(f"- {_plain(text)}" for text in texts)


def _plain(text: str) -> str:
    """One line that renders as itself: no markup, link, image or table cell."""
    line = spelled_out(" ".join(text.split()))
    line = re.sub(r"[\\`*_\[\]<>|&~#$@]|:(?=//)|^[-+](?![0-9])", r"\\\g<0>", line)
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", line)
