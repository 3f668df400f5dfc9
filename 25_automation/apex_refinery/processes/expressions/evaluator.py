"""simpleeval, narrowed to plain data. Members and calls come from a dialect's tables, never from objects."""

import ast
import json
from collections import ChainMap
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from typing import Any

import isodate
import re2
from simpleeval import EvalWithCompoundTypes, InvalidExpression

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct

Function = Callable[..., Any]
CLOCK_FUNCTIONS = ("now", "today")
_BAD_OPERANDS = (TypeError, ValueError, LookupError, ArithmeticError, AttributeError, re2.error)


class EvaluationError(Exception):
    """An expression has no value for this data."""


class MissingValue(EvaluationError):
    """It reads a variable that is not set, or it is a condition that gives null."""


class OptionalName(ast.Name):
    """A variable that is null when it is not set."""


class Filter(ast.Subscript):
    """FEEL's `list[...]`: an index from 1, or a test that sees each `item` and its fields."""


class ContextLiteral(ast.Dict):
    """FEEL's `{a: 1, b: a}`: an entry sees those before it."""


class ExpressionDialect(Struct):
    operators: Mapping[type, Function]
    functions: Mapping[str, Function]
    methods: Mapping[str, Function]
    member: Callable[[Any, Any], Any]
    needs_boolean: bool = True
    """A condition that gives anything but true or false is an error, as in Camunda."""
    errors_are_null: bool = False


class Evaluator(EvalWithCompoundTypes):  # type: ignore[misc]
    def __init__(self, dialect: ExpressionDialect, variables: Mapping[str, Any], now: datetime) -> None:
        super().__init__(dict(dialect.operators), {}, {})
        self._dialect, self._variables, self._work = dialect, ChainMap(dict(variables)), 0
        self._functions = {**dialect.functions, "now": lambda: now, "today": now.date}
        self.nodes |= {ast.Name: self._name, OptionalName: self._name, ast.Attribute: self._member}
        self.nodes |= {ast.Call: self._call, Filter: self._filter, ContextLiteral: self._context}

    def value_of(self, tree: ast.expr) -> Any:
        try:
            return plain(self.eval("", tree))
        except (InvalidExpression, RecursionError, *_BAD_OPERANDS) as error:
            raise EvaluationError(str(error)) from None

    def _eval(self, node: ast.AST) -> Any:
        try:
            return super()._eval(node)
        except _BAD_OPERANDS as error:
            if self._dialect.errors_are_null:
                return None
            is_lookup = isinstance(error, KeyError)
            raise EvaluationError(f"there is no {error}" if is_lookup else str(error)) from None

    def _check_disallowed_items(self, item: object) -> None:
        """simpleeval calls this on every value. All are plain data here, so only their size matters."""
        self._work += 1 + (len(item) // 100 if isinstance(item, str) else 0)
        if self._work > limits.EXPRESSION_WORK or (isinstance(item, int) and item.bit_length() > 1024):
            raise EvaluationError("its values grow too large")
        if isinstance(item, dict | list | tuple):
            for part in item.values() if isinstance(item, dict) else item:
                self._check_disallowed_items(part)

    def _name(self, node: ast.Name) -> Any:
        is_optional = isinstance(node, OptionalName) or self._dialect.errors_are_null
        if node.id not in self._variables and not is_optional:
            raise MissingValue(f"`{node.id}` is not set")
        return self._variables.get(node.id)

    def _member(self, node: ast.Attribute) -> Any:
        return self._dialect.member(self._eval(node.value), node.attr)

    def _call(self, node: ast.Call) -> Any:
        arguments = [self._eval(it) for it in node.args]
        named = {str(it.arg): self._eval(it.value) for it in node.keywords}
        if isinstance(node.func, ast.Attribute):
            return self._dialect.methods[node.func.attr](self._eval(node.func.value), *arguments, **named)
        assert isinstance(node.func, ast.Name), "reading an expression refuses any other call"
        return self._functions[node.func.id](*arguments, **named)

    def _filter(self, node: Filter) -> Any:
        items = self._eval(node.value)
        if items is None:
            return None
        items = items if isinstance(items, list) else [items]
        if is_number(index := self._eval(node.slice)):
            return items[offset_of(index)] if index else None
        scopes = ({**(it if isinstance(it, dict) else {}), "item": it} for it in items)
        return [scope["item"] for scope in scopes if self._within(scope, node.slice) is True]

    def _context(self, node: ContextLiteral) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            assert key
            entries[self._eval(key)] = self._within(entries, value)
        return entries

    def _within(self, scope: dict[str, Any], node: ast.expr) -> Any:
        self._variables = self._variables.new_child(scope)
        try:
            return self._eval(node)
        finally:
            self._variables = self._variables.parents


def plain(value: Any) -> Any:
    """As JSON would hold it. Dates and durations become ISO 8601 text, as in the engines' own variables."""
    if isinstance(value, dict):
        return {str(key): plain(it) for key, it in value.items()}
    if isinstance(value, list | tuple | set):
        return [plain(it) for it in (sorted(value, key=str) if isinstance(value, set) else value)]
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta | isodate.Duration):
        return isodate.duration_isoformat(value)
    json.dumps(value, allow_nan=False)  # Raises for anything else.
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def offset_of(position: float) -> int:
    """FEEL counts from 1, or back from -1."""
    return int(position) - 1 if position > 0 else int(position)


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def to_text(value: Any) -> str:
    value = plain(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def joined(parts: list[str], separator: str = "") -> str:
    require_short(len(parts) * len(separator))
    return separator.join(parts)


def replaced(text: str, old: str, new: str) -> str:
    require_short(text.count(old) * len(new))
    return text.replace(old, new)


def require_short(characters: int) -> None:
    if characters > limits.EXPRESSION_WORK:
        raise EvaluationError("its values grow too large")
