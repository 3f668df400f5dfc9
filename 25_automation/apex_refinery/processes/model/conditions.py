"""The conditions of a process with no variables: comparisons of its tasks' results, in any dialect.

Stored runs rely on this strict reading. Every other process has its conditions read by `expressions`.
"""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.processes.model.placeholders import PATH, value_at

_Value = Callable[[Mapping[str, Any]], Any]
_TOKEN = re.compile(
    rf"""\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|-?\d+(?:\.\d+)?|{PATH}|[=!<>]=|&&|\|\||\S)"""
)
_SPELLINGS = {"=": "==", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_SPELLINGS |= {"&&": "and", "||": "or", "!": "not", "True": "true", "False": "false", "None": "null"}
_CONSTANTS = {"true": True, "false": False, "null": None}
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class ConditionComparison(Struct):
    """A path compared with a constant. A bare path is compared with true."""

    path: str
    sign: str
    constant: Any


class _Path(Struct):
    path: str

    def __call__(self, data: Mapping[str, Any]) -> Any:
        return value_at(data, self.path)


class _Constant(Struct):
    value: Any

    def __call__(self, data: Mapping[str, Any]) -> Any:
        return self.value


class Condition(Struct):
    value: _Value
    paths: tuple[str, ...]
    comparisons: tuple[ConditionComparison, ...]

    def is_true(self, data: Mapping[str, Any]) -> bool:
        return self.value(data) is True


def read_condition(text: str) -> Condition:
    """Raises ValueError, which says what was not understood."""
    wrapped = re.fullmatch(r"(?s)[$#]\{(.*)\}|=(.*)", text.strip())
    tokens = _TOKEN.findall((wrapped[1] or wrapped[2] or "").rstrip() if wrapped else text.strip())
    if len(tokens) > limits.CONDITION_TOKENS:
        raise ValueError(f"it has more than {limits.CONDITION_TOKENS} words and signs")
    parser = _ConditionParser([_SPELLINGS.get(it, it) for it in tokens])
    value = parser.as_truth(parser.expression())
    parser.expect("")
    return Condition(value, tuple(parser.paths), tuple(parser.comparisons))


class _ConditionParser:
    def __init__(self, tokens: list[str]) -> None:
        self._rest = ["", *reversed(tokens)]
        self.paths: list[str] = []
        self.comparisons: list[ConditionComparison] = []

    def as_truth(self, value: _Value) -> _Value:
        self._record_comparison(value, "==", _Constant(True))
        return value

    def expression(self) -> _Value:
        return self._logic(any, self._separated_by("or", self._conjunction))

    def expect(self, token: str) -> None:
        if not self._take(token):
            raise self._unexpected()

    def _conjunction(self) -> _Value:
        return self._logic(all, self._separated_by("and", self._negation))

    def _logic(self, combined: Callable[[Iterable[bool]], bool], parts: list[_Value]) -> _Value:
        if len(parts) == 1:
            return parts[0]
        truths = list(map(self.as_truth, parts))
        return lambda data: combined(it(data) is True for it in truths)

    def _negation(self) -> _Value:
        if not self._take("not"):
            return self._comparison()
        inner = self.as_truth(self._negation())
        return lambda data: inner(data) is not True

    def _comparison(self) -> _Value:
        left = self._operand()
        is_negated = self._rest[-2:] == ["in", "not"] and self._take("not")
        if (sign := self._rest[-1]) not in ("==", "!=", "in", *ORDERS):
            return left
        self._rest.pop()
        right = self._list("(", ")") if sign == "in" and self._rest[-1] == "(" else self._operand()
        self._record_comparison(left, sign, right)
        return lambda data: _compare(sign, left(data), right(data)) != is_negated

    def _record_comparison(self, left: _Value, sign: str, right: _Value) -> None:
        path, other = (right, left) if isinstance(right, _Path) and sign != "in" else (left, right)
        if isinstance(path, _Path) and isinstance(other, _Constant):
            listed = other.value if isinstance(other.value, list) else []
            constants = listed if sign == "in" else [other.value]
            self.comparisons += [ConditionComparison(path.path, sign, it) for it in constants]

    def _operand(self) -> _Value:
        if self._take("("):
            inner = self.expression()
            self.expect(")")
            return inner
        if self._rest[-1] == "[":
            return self._list("[", "]")
        return self._contains() if self._rest[-2:] == ["(", "contains"] else self._word()

    def _contains(self) -> _Value:
        self.expect("contains")
        self.expect("(")
        whole = self.expression()
        self.expect(",")
        part = self.expression()
        self.expect(")")
        return lambda data: _compare("in", part(data), whole(data))

    def _word(self) -> _Value:
        token = self._rest[-1]
        if token not in (*_CONSTANTS, "and", "or", "in") and re.fullmatch(PATH, token):
            self.paths.append(self._rest.pop())
            return _Path(token)
        constant = self._constant(token)
        self._rest.pop()
        return _Constant(constant)

    def _constant(self, token: str) -> Any:
        if len(token) > 1 and token[0] in "\"'":
            return re.sub(r"\\(.)", r"\1", token[1:-1])
        if re.match(r"-?\d", token):
            return float(token)
        if token not in _CONSTANTS:
            raise self._unexpected()
        return _CONSTANTS[token]

    def _list(self, opening: str, closing: str) -> _Value:
        self.expect(opening)
        items = self._separated_by(",", self._operand)
        self.expect(closing)
        if all(isinstance(item, _Constant) for item in items):
            return _Constant([item({}) for item in items])
        return lambda data: [item(data) for item in items]

    def _separated_by(self, separator: str, part: Callable[[], _Value]) -> list[_Value]:
        parts = [part()]
        while self._take(separator):
            parts.append(part())
        return parts

    def _take(self, token: str) -> bool:
        is_next = self._rest[-1] == token
        if is_next:
            self._rest.pop()
        return is_next

    def _unexpected(self) -> ValueError:
        token = self._rest[-1]
        return ValueError(f"`{token[:40]}` is not expected" if token else "it ends too soon")


def _compare(sign: str, left: Any, right: Any) -> bool:
    """Values of different types are unequal, and only numbers have an order."""
    if sign == "in":
        return (isinstance(right, list) or {type(left), type(right)} == {str}) and left in right
    if sign in ORDERS:
        return {type(left), type(right)} <= {int, float} and bool(ORDERS[sign](left, right))
    is_same = left == right and isinstance(left, bool) == isinstance(right, bool)
    return bool(is_same) == (sign == "==")
