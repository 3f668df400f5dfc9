"""Camunda 7's expressions: `${...}` in the Unified Expression Language, with Spin's accessors."""

import ast
import json
import math
import operator
import re
from functools import cache
from typing import Any

import re2
from lark import Lark, v_args

from apex_refinery.processes.expressions.evaluator import (
    ExpressionDialect,
    Function,
    OptionalName,
    is_number,
    joined,
    replaced,
    to_text,
)
from apex_refinery.processes.expressions.trees import ARITHMETIC, SIGNS, CommonTree, call, compare

_GRAMMAR = r"""
?start: either | either "?" start ":" start -> choice
?either: both | either ("||" | "or") both
?both: equality | both ("&&" | "and") equality
!?equality: order | equality ("==" | "!=" | "eq" | "ne") order -> comparison
!?order: sum | order ("<" | "<=" | ">" | ">=" | "lt" | "le" | "gt" | "ge") sum -> comparison
!?sum: product | sum ("+" | "-") product -> arithmetic
!?product: unary | product ("*" | "/" | "%" | "div" | "mod") unary -> arithmetic
?unary: value | "-" unary -> minus | ("!" | "not") unary -> negation | "empty" unary -> empty
?value: NAME -> name | NUMBER -> number | STRING -> string | "(" start ")"
    | "true" -> true | "false" -> false | "null" -> null
    | value "." NAME -> member | value "[" start "]" -> index
    | value "." NAME arguments -> method | NAME arguments -> function
arguments: "(" (start ("," start)*)? ")"
NAME: /[^\W\d]\w*/
NUMBER: /(\d+(\.\d+)?|\.\d+)([eE][-+]?\d+)?/
STRING: /"([^"\\]|\\.)*"|'([^'\\]|\\.)*'/s
%ignore /\s+/
"""
_EMBEDDED = re.compile(r"""[$#]\{((?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[^{}"'])*+)\}""")
_WORDS = dict(zip(("eq", "ne", "lt", "le", "gt", "ge"), SIGNS.values(), strict=True))
# These only unwrap a Java or Spin object, and plain data has no wrapper.
_UNWRAPPING = re.compile(r"(string|number|bool|boolean|int|long|double)Value|value|elements|unwrap")


@v_args(inline=True)
class _JuelTree(CommonTree):
    def choice(self, test: ast.expr, then: ast.expr, otherwise: ast.expr) -> ast.expr:
        return ast.IfExp(call("boolean", test), then, otherwise)

    def either(self, *parts: ast.expr) -> ast.expr:
        return ast.BoolOp(ast.Or(), [call("boolean", it) for it in parts])

    def both(self, *parts: ast.expr) -> ast.expr:
        return ast.BoolOp(ast.And(), [call("boolean", it) for it in parts])

    def comparison(self, left: ast.expr, sign: str, right: ast.expr) -> ast.expr:
        return compare(left, (SIGNS | _WORDS)[sign], right)

    def arithmetic(self, left: ast.expr, sign: str, right: ast.expr) -> ast.expr:
        return ast.BinOp(left, (ARITHMETIC | {"div": ast.Div, "mod": ast.Mod, "%": ast.Mod})[sign](), right)

    def negation(self, value: ast.expr) -> ast.expr:
        return ast.UnaryOp(ast.Not(), call("boolean", value))

    def empty(self, value: ast.expr) -> ast.expr:
        return call("empty", value)

    def name(self, name: str) -> ast.expr:
        return ast.Name(str(name))

    def member(self, value: ast.expr, name: str) -> ast.expr:
        return ast.Attribute(value, str(name))

    def index(self, value: ast.expr, key: ast.expr) -> ast.expr:
        match key:
            case ast.Constant(str(name)):
                return ast.Attribute(value, name)
        return call("item", value, key)

    def arguments(self, *given: ast.expr) -> list[ast.expr]:
        return list(given)

    def function(self, name: str, arguments: list[ast.expr]) -> ast.expr:
        return call(str(name), *arguments)

    def method(self, value: ast.expr, name: str, arguments: list[ast.expr]) -> ast.expr:
        match value, name, arguments:
            case ast.Name("execution" | "task"), "getVariable" | "getVariableLocal", [ast.Constant(str(key))]:
                return OptionalName(key)
            case ast.Name("execution" | "task"), "hasVariable", [ast.Constant(str(key))]:
                return compare(OptionalName(key), ast.NotEq, ast.Constant(None))
            case _, "prop" | "get", [key]:
                return self.index(value, key)
            case _, "equals", [other]:
                return compare(value, ast.Is, other)
            case _, _, [] if _UNWRAPPING.fullmatch(name):
                return value
            case _, _, [] if name not in _METHODS and (
                getter := re.fullmatch(r"(?:get|is)([A-Z])(\w*)", name)
            ):
                return ast.Attribute(value, getter[1].lower() + getter[2])
        return ast.Call(ast.Attribute(value, str(name)), arguments, [])


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", transformer=_JuelTree())


def parse(text: str) -> ast.expr:
    """Text with any number of `${...}` in it. One that stands alone keeps its type."""
    parts = _EMBEDDED.split(text.strip())
    if any("${" in it or "#{" in it for it in parts[::2]):
        raise ValueError("a `${` is not closed")
    # Plain text and expressions alternate.
    trees: list[Any] = [
        _parser().parse(it) if place % 2 else ast.Constant(it)
        for place, it in enumerate(parts)
        if it or place % 2
    ]
    return trees[0] if len(trees) == 1 else call("text", *trees)


def _boolean(value: Any) -> bool:
    if not isinstance(value, bool | str | None):
        raise TypeError(f"{to_text(value)[:40]} is not true or false")
    return value.lower() == "true" if isinstance(value, str) else bool(value)


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise TypeError(f"{to_text(value)} is not a number")
    return value if is_number(value) else float(value or 0)


def _coerced(left: Any, right: Any) -> tuple[Any, Any]:
    if is_number(left) or is_number(right):
        return _number(left), _number(right)
    return (_boolean(left), _boolean(right)) if bool in (type(left), type(right)) else (left, right)


def _equal(left: Any, right: Any) -> bool:
    return left is right if None in (left, right) else bool(operator.eq(*_coerced(left, right)))


def _java_equal(left: Any, right: Any) -> bool:
    """Unlike `==`, Java's `equals` converts nothing."""
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def _ordered(function: Function) -> Function:
    """Null has no order, except that it equals itself."""

    def result(left: Any, right: Any) -> bool:
        if None in (left, right):
            return left is right and function in (operator.le, operator.ge)
        return bool(function(*_coerced(left, right)))

    return result


def _numeric(function: Function) -> Function:
    return lambda *values: function(*map(_number, values))


def _item(value: Any, key: Any) -> Any:
    if isinstance(value, list):
        return value[int(key)] if 0 <= int(key) < len(value) else None
    if not isinstance(value, dict | None):
        raise TypeError(f"{to_text(value)[:40]} has no `{key}`")
    return (value or {}).get(key)


def _json(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


_METHODS: dict[str, Function] = {
    **dict.fromkeys(("size", "length"), len),
    **dict.fromkeys(("contains", "containsKey", "hasProp"), operator.contains),
    "isEmpty": lambda it: len(it) == 0,
    "isBlank": lambda it: not str.strip(it),
    "isNull": lambda it: it is None,
    "equalsIgnoreCase": lambda one, other: other is not None and str.lower(one) == str.lower(other),
    "startsWith": str.startswith,
    "endsWith": str.endswith,
    "toLowerCase": str.lower,
    "toUpperCase": str.upper,
    "trim": str.strip,
    "indexOf": lambda whole, part: whole.index(part) if part in whole else -1,
    "substring": lambda text, start, end=None: text[start:end],
    "concat": lambda one, other: joined([one, other]),
    "replace": replaced,
    "split": lambda text, pattern: re2.split(pattern, text),
    "matches": lambda text, pattern: bool(re2.fullmatch(pattern, text)),
    "toString": to_text,
}
_ORDERS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_SUMS: dict[type, Function] = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_SUMS |= {ast.Div: operator.truediv, ast.Mod: math.fmod, ast.USub: operator.neg}
DIALECT = ExpressionDialect(
    {
        ast.Eq: _equal,
        ast.NotEq: lambda left, right: not _equal(left, right),
        ast.Is: _java_equal,
        ast.Not: operator.not_,
        **{node: _ordered(it) for node, it in _ORDERS.items()},
        **{node: _numeric(it) for node, it in _SUMS.items()},
    },
    {
        "boolean": _boolean,
        "empty": lambda it: it in (None, "", [], {}),
        "item": _item,
        "text": lambda *parts: "".join(to_text(it) for it in parts if it is not None),
        "S": _json,
        "JSON": _json,
    },
    _METHODS,
    _item,
)
