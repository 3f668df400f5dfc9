"""The limits on a set of cases. A small file can expand to a vast set, so they apply while it is read."""

from collections.abc import Iterable
from typing import TypeVar

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import Case, LeftOutCase

_Part = TypeVar("_Part")
# About what each takes in memory, beside its texts.
_STRUCT_BYTES, _VALUE_BYTES = 500, 8


class SetTooLarge(ApexError):
    """It ends the reading of the whole set, and not only of one case."""


class SetSize:
    """A running total over the parts of one set."""

    def __init__(self) -> None:
        self._cases = self._bytes = 0

    def add(self, part: _Part) -> _Part:
        """A case, or a part of one. Raises SetTooLarge if the set then passes a limit."""
        self._cases += isinstance(part, Case | LeftOutCase)
        self._bytes += _size_of(part)
        if self._cases > limits.CASES_PER_SET:
            raise SetTooLarge(f"it holds more than {limits.CASES_PER_SET:,} cases", "Split the set.")
        if self._bytes > limits.CASE_SET_BYTES:
            raise SetTooLarge(
                f"its cases' prompts, checks and input files pass {limits.CASE_SET_BYTES:,} bytes together",
                "Use fewer cases, or smaller files. A file counts once for each case that has it.",
            )
        return part


def within_limits(parts: Iterable[_Part]) -> list[_Part]:
    return list(map(SetSize().add, parts))


def _size_of(value: object) -> int:
    if isinstance(value, str | bytes):
        return _VALUE_BYTES + len(value)
    if isinstance(value, list | tuple):
        return _VALUE_BYTES + sum(map(_size_of, value))
    if isinstance(value, dict):
        return _VALUE_BYTES + sum(map(_size_of, value.items()))
    return _STRUCT_BYTES + _size_of(value.as_tuple()) if isinstance(value, Struct) else _VALUE_BYTES
