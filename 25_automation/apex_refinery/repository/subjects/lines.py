"""Following lines from one version of a file to the next."""

from collections.abc import Sequence

from apex_refinery.common.diff import LineMatcher, lines_of
from apex_refinery.common.files import canonical
from apex_refinery.repository.subjects.edits import as_text


def replaced_runs(before: bytes | None, after: bytes | None) -> list[list[int]]:
    """For each run that differs: its first old line, how many lines were removed, and how many added."""
    old, new = (lines_of(as_text(data or b"")[0] or "") for data in (before, after))
    steps = LineMatcher(old, new).get_opcodes()
    return [[start + 1, end - start, to - at] for tag, start, end, at, to in steps if tag != "equal"]


def line_before(runs: Sequence[Sequence[int]], line: int) -> int | None:
    """Where a line was before those runs were replaced. None if one of them added it."""
    shift = 0
    for first, removed, added in runs:
        if line < first + shift:
            break
        if line < first + shift + added:
            return None
        shift += added - removed
    return line - shift


def with_line_ends_of(present: bytes | None, data: bytes) -> bytes:
    """A kept line keeps its line end, and a new one gets the most common one."""
    if present is None or canonical(present) == present or b"\0" in data:
        return data
    raw, new = _split(present), _split(data)
    usual = b"\r\n" if 2 * present.count(b"\r\n") >= present.count(b"\n") else b"\n"
    placed = [line.replace(b"\n", usual) for line in new]
    for old_start, start, size in LineMatcher(_split(canonical(present)), new).get_matching_blocks():
        placed[start : start + size] = raw[old_start : old_start + size]
    return b"".join(placed)


def _split(data: bytes) -> list[bytes]:
    return [line.encode("latin-1") for line in lines_of(data.decode("latin-1"))]
