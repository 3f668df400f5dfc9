"""Which variables an expression reads, and values that would make it go one way or the other."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from apex_refinery.common.structs import Struct
from apex_refinery.processes.expressions.evaluator import ContextLiteral, Filter, is_number

_TRUTH, _NUMBER, _TEXT = (True, False), (1, 0), ("text",)
_LIST: tuple[list[str], ...] = (["item"], [])
OTHER = "other"
# What the first argument of these functions and methods is.
_TAKES: dict[str, Sequence[Any]] = {
    **dict.fromkeys(("boolean", "bool"), _TRUTH),
    **dict.fromkeys(("len", "count", "size", "isEmpty", "is empty", "string join", "flatten", "item"), _LIST),
    **dict.fromkeys(("sum", "min", "max", "mean"), ([1], [0])),
    **dict.fromkeys(
        ("int", "float", "number", "abs", "round", "floor", "ceiling", "odd", "even", "modulo"), _NUMBER
    ),
    **dict.fromkeys(("date", "date and time"), ("2026-01-12",)),
    **dict.fromkeys(("get", "keys", "values", "items", "hasProp", "containsKey", "get value"), ({},)),
    "duration": ("PT1H",),
    "empty": ("text", ""),
}
_KEEP_THE_VALUE = (
    *("lower", "upper", "strip", "trim", "toLowerCase", "toUpperCase", "toString", "S", "JSON"),
    *("lower case", "upper case", "string", "str", "get or else", "list"),
)


class VariableUse(Struct):
    path: str
    """A variable's name, and any fields below it, with dots between."""
    examples: Sequence[Any] = ()
    is_choice: bool = False
    """It is compared for equality with each of its examples."""


def uses_of(tree: ast.expr, expected: Sequence[Any] = ()) -> list[VariableUse]:
    """`expected` are values that the whole expression might have."""
    return list(_uses(tree, expected))


def _path(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name):
            return name
        case Filter():
            return None
        case (
            ast.Attribute(value, name)
            | ast.Subscript(value, ast.Constant(str(name)))
            | ast.Call(ast.Attribute(value, "get"), [ast.Constant(str(name)), *_])
        ):
            return (path := _path(value)) and f"{path}.{name}"
    return None


def _uses(node: ast.AST, expected: Sequence[Any] = (), is_choice: bool = False) -> Iterator[VariableUse]:
    if path := _path(node):
        yield VariableUse(path, expected, is_choice)
        return
    match node:
        case ast.Compare(left, [sign, *_], [right, *more]):
            yield from _compared(left, sign, right)
            yield from (use for it in more for use in _uses(it, _NUMBER))
        case ast.Call():
            yield from _in_call(node, expected, is_choice)
        case ast.ListComp(value, loops) | ast.GeneratorExp(value, loops):
            yield from _in_loops(value, loops, expected)
        case Filter(value, _):  # A name in its test may be a field of the items.
            yield from _uses(value, [[it] for it in expected] or _LIST)
        case ast.Subscript(value, index):
            yield from (*_uses(value, [[it] for it in expected] or _LIST), *_uses(index, (0,)))
        case ContextLiteral(keys, values):
            yield from _in_context([it.value for it in keys if isinstance(it, ast.Constant)], values)
        case ast.IfExp(test, then, otherwise):
            yield from (*_uses(test, _TRUTH), *_uses(then, expected), *_uses(otherwise, expected))
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _uses(child, _operands(node))


def _in_context(names: Sequence[object], values: list[ast.expr]) -> Iterator[VariableUse]:
    for place, value in enumerate(values):
        yield from (it for it in _uses(value) if it.path.partition(".")[0] not in names[:place])


def _operands(node: ast.AST) -> Sequence[Any]:
    match node:
        case ast.BoolOp() | ast.UnaryOp(ast.Not()):
            return _TRUTH
        case ast.BinOp():
            return _TEXT if any(isinstance(it, str) for it in _constants(node)) else _NUMBER
    return ()


def _constants(node: ast.AST) -> list[Any]:
    match node:
        case ast.Constant(value):
            return [value]
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value) | float(value))):
            return [-value]
        case ast.Call(ast.Name("range"), parts):
            return [near for it in parts[1::2] for value in _constants(it) for near in _around(value)]
        case ast.List() | ast.Tuple() | ast.Set() | ast.BinOp():
            return [value for it in ast.iter_child_nodes(node) for value in _constants(it)]
    return []


def _around(value: Any) -> list[Any]:
    return [value, value + 1, value - 1] if is_number(value) else [value]


def _compared(left: ast.expr, sign: ast.cmpop, right: ast.expr) -> Iterator[VariableUse]:
    is_membership = isinstance(sign, ast.In | ast.NotIn)
    is_order = isinstance(sign, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
    for side, other in ((left, right), (right, left)):
        constants = _constants(other)
        if is_membership and side is right:
            yield from _uses(side, [constants, []])
        elif constants and all(isinstance(it, str) for it in constants):
            yield from _uses(side, constants, not is_order)
        elif any(isinstance(it, bool) for it in constants):
            yield from _uses(side, _TRUTH)
        elif constants == [None]:
            yield from _uses(side, (*_TEXT, None))
        else:
            yield from _uses(side, [near for it in constants for near in _around(it)] or _NUMBER * is_order)


def _in_call(node: ast.Call, expected: Sequence[Any], is_choice: bool) -> Iterator[VariableUse]:
    arguments = [*node.args, *(it.value for it in node.keywords)]
    match node.func:
        case ast.Attribute(value, name):
            arguments.insert(0, value)
        case other:
            name = str(_path(other))
    given = [value for it in arguments[1:] for value in _constants(it)]
    for place, argument in enumerate(arguments):
        if name in ("any", "all"):
            yield from _uses(
                argument, _TRUTH if len(arguments) > 1 or not _path(argument) else ([True], [False])
            )
        elif place:
            yield from _uses(argument)
        elif name in _KEEP_THE_VALUE and expected:
            yield from _uses(argument, expected, is_choice)
        elif name in ("int", "float", "number") and expected and all(map(is_number, expected)):
            yield from _uses(argument, expected)
        elif name == "list contains":
            yield from _uses(argument, [given, []])
        else:
            yield from _uses(argument, _TAKES.get(name) or (given and [given[0], OTHER]))


def _in_loops(
    value: ast.expr, loops: list[ast.comprehension], expected: Sequence[Any]
) -> Iterator[VariableUse]:
    tests = [use for loop in loops for it in loop.ifs for use in _uses(it, _TRUTH)]
    found = [*_uses(value, expected), *tests]
    for loop in reversed(loops):
        names = {it.id for it in ast.walk(loop.target) if isinstance(it, ast.Name)}
        own = [it for it in found if it.path.partition(".")[0] in names]
        lists = [[nested(it.path.split(".")[1:], example)] for it in own for example in it.examples]
        found = [*(it for it in found if it not in own), *_uses(loop.iter, [*lists, []])]
    yield from found


def nested(fields: Sequence[str], value: Any) -> Any:
    return {fields[0]: nested(fields[1:], value)} if fields else value
