"""promptfoo's CSV rows, as the tests that they stand for."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from apex_refinery.common.errors import Unreadable
from apex_refinery.engine.cases.source import CaseFile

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
    return source.path.suffix.lower() in (".csv", ".tsv") or "__expected" in source.text.partition("\n")[0]


def rows(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    records = _records(text)
    line, names = next(records, (1, []))
    header = [name.strip() for name in names]
    _check_header(header, line, text)
    for line, cells in records:
        if any(cells[len(header) :]) or len(cells) < len(header) - header.count(""):
            raise Unreadable(f"this row has {len(cells)} cells, and the header has {len(header)}", line)
        if [cell.strip() for cell in cells] == header:
            raise Unreadable("this row repeats the header", line)
        yield line, _test({name: cell for name, cell in zip(header, cells, strict=False) if name}, line)


def _records(text: str) -> Iterator[tuple[int, list[str]]]:
    first_line = text.lstrip().partition("\n")[0]
    delimiter = max(",;\t", key=first_line.count)
    reader, line = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True), 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise Unreadable(f"invalid CSV: {error}", line) from None


def _check_header(header: list[str], line: int, text: str) -> None:
    if "__expected" in text.lower() and not any(map(_EXPECTED.fullmatch, header)):
        raise Unreadable("the first row must be the header, with `__expected` as a column of its own", line)
    for name in filter(None, header):
        if header.count(name) > 1:
            raise Unreadable(f"the column {name!r} appears twice", line)


def _test(row: dict[str, str], line: int) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "options": {}, "metadata": {}}
    for name, cell in row.items():
        if not name.startswith("__"):
            test["vars"][name] = cell
        elif not cell.strip() or name == "__metric":
            continue
        elif _EXPECTED.fullmatch(name):
            test["assert"].append(_assertion(cell.strip()))
        elif name in ("__prefix", "__suffix"):
            test["options"][name[2:]] = cell
        elif name.startswith("__metadata"):
            test["metadata"][name.partition(":")[2]] = cell
        elif name == "__threshold":
            test["threshold"] = _number(cell, line)
        else:
            test["description" if name == "__description" else name] = cell
    return test


def _assertion(cell: str) -> dict[str, Any]:
    typed = _TYPED.fullmatch(cell)
    if not typed:
        return {"type": "equals", "value": cell}
    assertion: dict[str, Any] = {"type": "llm-rubric" if typed[1] == "grade" else typed[1]}
    if typed[2]:
        assertion["threshold"] = float(typed[2])
    return assertion | ({"value": typed[3].strip()} if typed[3] else {})


def _number(cell: str, line: int) -> float:
    try:
        return float(cell)
    except ValueError:
        raise Unreadable(f"the threshold {cell!r} is not a number such as 0.5", line) from None
