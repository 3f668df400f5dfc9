"""promptfoo's CSV rows, as the tests that they stand for."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from apex_refinery.common.errors import Unreadable
from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import ValidationError
from apex_refinery.engine.cases.fields import snake_case
from apex_refinery.engine.cases.source import CaseFile

PROMPT_NAMES = ("prompt", "input", "query", "question", "message", "request", "task")
_LABELS = ("id", "name", "description", "notes", "note", "comment", "category", "tags")
_HEADER_FIRST = "The first row must name every column, with no title above it."
_OLD_NAMES = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}
# To promptfoo these are variables. In a file that stands alone, they can only be what is expected.
_OUTCOMES = {
    **dict.fromkeys(("expected", "_expected", "expect"), ""),
    **dict.fromkeys(
        (
            "expected_output",
            "expected_answer",
            "expected_result",
            "expected_response",
            "ground_truth",
            "answer",
        ),
        "llm-rubric:The answer fits this description: ",
    ),
    **dict.fromkeys(("rubric", "criteria", "expected_behavior", "expectations"), "llm-rubric:"),
    "should_trigger": "skill-used",
}
_EXPECTED = re.compile(r"__expected\d*")
# Every type that promptfoo knows must be recognised here, or it would be taken for text to equal.
_TYPED = re.compile(
    r"((?:not-)?(?:equals|i?contains(?:-[a-z]+)?|starts-with|regex|is-(?:json|xml|html|sql|refusal|valid-[a-z-]+)"
    r"|llm-rubric|grade|cost|latency|skill-used|javascript|fn|eval|python|ruby|webhook|similar|levenshtein"
    r"|rouge-\w|bleu|gleu|meteor|perplexity(?:-score)?|factuality|model-graded-[a-z]+|g-eval|answer-relevance"
    r"|context-[a-z]+|conversation-relevance|classifier|moderation|guardrails|finish-reason|word-count|pi"
    r"|select-best|max-score|(?:search|agent)-rubric|tool-call-f1|trace-[a-z-]+|trajectory))"
    r"(?:\((\d*\.?\d+)\))?(?::(.*))?",
    re.DOTALL,
)


def is_csv(source: CaseFile) -> bool:
    if source.path.suffix.lower() in (".yaml", ".yml", ".json", ".jsonl"):
        return False
    return (
        source.path.suffix.lower() in (".csv", ".tsv")
        or "__expected" in source.text.partition("\n")[0].lower()
    )


def states_outcomes(source: CaseFile) -> bool:
    """Whether the header has a column for a prompt, and one for what is expected of it."""
    names = {snake_case(name) for name in next(_records(source.text), (1, []))[1]}
    has_prompt = not names.isdisjoint(PROMPT_NAMES)
    return any(_EXPECTED.fullmatch(name) or (has_prompt and name in _OUTCOMES) for name in names)


class Row(Struct):
    line: int
    cells: list[str]


class CsvTable(Struct):
    header: list[str]
    rows: list[Row]
    outcomes: dict[str, str]
    """The plain columns that hold checks, each with the start of an assertion."""
    unread: list[str]
    named_columns: int

    @classmethod
    def of(cls, source: CaseFile, prompts: list[str], default: object, is_alone: bool) -> "CsvTable":
        """The prompts and the default test may name columns. With no configuration, a file `is_alone`."""
        records = _records(source.text)
        line, names = next(records, (1, []))
        header = [name.strip().lower() if name.strip().startswith("__") else name.strip() for name in names]
        _check_header(header, line, source.text)
        rows = [Row(*record) for record in records]
        used = set(re.findall(r"\w+", repr([prompts, default]).replace("\\n", " ")))
        used |= {
            name
            for row in rows
            for cell in row.cells
            for name in re.findall(r"(?:\{\{\s*|vars\W+)(\w+)", cell)
        }
        spare = [name for name in header if name and not name.startswith("__") and name not in used]
        outcomes = {
            name: _OUTCOMES[snake_case(name)] for name in spare if is_alone and snake_case(name) in _OUTCOMES
        }
        unread = [
            name for name in spare if name not in outcomes and name.lower() not in (*PROMPT_NAMES, *_LABELS)
        ]
        # With no template, a lone variable is the prompt.
        is_prompt = len(spare) - len(outcomes) == 1 and not prompts
        return cls(header, rows, outcomes, [] if is_prompt else unread, len(header) - header.count(""))

    def test(self, row: Row) -> dict[str, Any]:
        """Raises ValidationError."""
        header, cells = self.header, row.cells
        if any(cells[len(header) :]) or len(cells) < self.named_columns:
            raise ValidationError(
                (), f"this row has {len(cells)} cells, and the header has {len(header)}", _HEADER_FIRST
            )
        if [cell.strip().lower() for cell in cells] == [name.lower() for name in header]:
            raise ValidationError((), "this row repeats the header")
        test: dict[str, Any] = {"vars": {}, "assert": [], "options": {}, "metadata": {}}
        for name, cell in zip(header, cells, strict=False):
            if not name and cell.strip():
                raise ValidationError(
                    (), f"the cell {cell[:40]!r} is in a column with no name", _HEADER_FIRST
                )
            if name in self.outcomes:
                test["assert"] += [_outcome(self.outcomes[name], cell.strip())] if cell.strip() else []
            elif name and not name.startswith("__"):
                test["vars"][name] = cell
            elif cell.strip() and name != "__metric":
                _add_special(test, name, cell)
        return test


def _records(text: str) -> Iterator[tuple[int, list[str]]]:
    first_line = text.lstrip().partition("\n")[0]
    # Excel takes the delimiter from such a line.
    hint = re.fullmatch(r'(?i)"?sep=(.)"?[,;\t]*\r?', first_line)
    delimiter = hint[1] if hint else max(",;\t", key=first_line.count)
    if hint:
        text = text.replace(first_line, "", 1)
    try:
        reader, line = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True), 1
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise Unreadable(f"invalid CSV: {error}", line) from None


def _check_header(header: list[str], line: int, text: str) -> None:
    if "__expected" in text.lower() and not any(map(_EXPECTED.fullmatch, header)):
        raise Unreadable("the first row must be the header, with `__expected` as a column of its own", line)
    for name, uses in Counter(filter(None, header)).items():
        if uses > 1:
            raise Unreadable(f"the column {name!r} appears twice", line)


def _add_special(test: dict[str, Any], name: str, cell: str) -> None:
    if _EXPECTED.fullmatch(name):
        test["assert"].append(_assertion(cell.strip()))
    elif name in ("__prefix", "__suffix"):
        test["options"][name[2:]] = cell
    elif name.startswith("__metadata"):
        test["metadata"][name.partition(":")[2]] = cell
    elif name == "__threshold":
        test["threshold"] = _number(cell)
    else:
        test["description" if name == "__description" else name] = cell


def _outcome(start: str, cell: str) -> dict[str, Any]:
    if start != "skill-used":
        return _assertion(cell if _TYPED.fullmatch(cell) else start + cell)
    if cell.lower() not in ("true", "yes", "1", "false", "no", "0"):
        raise ValidationError((), f"{cell!r} is neither true nor false")
    return {"type": "skill-used" if cell.lower() in ("true", "yes", "1") else "not-skill-used"}


def _assertion(cell: str) -> dict[str, Any]:
    typed = _TYPED.fullmatch(cell)
    if not typed:
        return {"type": "equals", "value": cell}
    assertion: dict[str, Any] = {"type": _OLD_NAMES.get(typed[1], typed[1])}
    if typed[2]:
        assertion["threshold"] = float(typed[2])
    return assertion | ({"value": typed[3].strip()} if typed[3] else {})


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        raise ValidationError((), f"the threshold {cell!r} is not a number such as 0.5") from None
