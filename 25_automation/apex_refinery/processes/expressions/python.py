"""SpiffWorkflow's expressions: the part of Python that only reads and compares data."""

import ast
import math
import operator
import warnings
from datetime import timedelta

from simpleeval import DEFAULT_OPERATORS

from apex_refinery.processes.expressions.evaluator import ExpressionDialect, joined, replaced

_NODES = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Call, ast.keyword, ast.Compare),
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.IfExp, ast.List, ast.Tuple, ast.Dict, ast.Set, ast.JoinedStr),
    *(ast.ListComp, ast.GeneratorExp, ast.comprehension, ast.FormattedValue, ast.expr_context, ast.boolop),
)
_OPERATORS = {
    **{it: DEFAULT_OPERATORS[it] for it in (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.USub)},
    **{it: function for it, function in DEFAULT_OPERATORS.items() if issubclass(it, ast.cmpop)},
    ast.Not: operator.not_,
    ast.Pow: math.pow,
    ast.Mod: lambda left, right: divmod(left, right)[1],  # Not `%`, which also formats text.
}
_JSON_WORDS = {"true": True, "false": False, "null": None}
_TEXT_METHODS = ("lower", "upper", "casefold", "title", "strip", "lstrip", "rstrip", "split", "find")
_TEXT_TESTS = ("startswith", "endswith", "isdigit", "isnumeric", "isalpha")


class _JsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_JSON_WORDS[node.id]) if node.id in _JSON_WORDS else node


def parse_code(text: str) -> ast.Module:
    """Only parses. Raises ValueError."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.strip())
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"it is not Python: {getattr(error, 'msg', 'it nests too deeply')}") from None


def parse(text: str) -> ast.expr:
    match parse_code(text).body:
        case [ast.Expr(tree)]:
            for node in ast.walk(tree):
                if not isinstance(node, (*_NODES, *_OPERATORS)) or getattr(node, "format_spec", None):
                    raise ValueError(f"Python's {type(node).__name__} is not evaluated")
                if isinstance(node, ast.Constant) and not isinstance(node.value, str | int | float | None):
                    raise ValueError(f"a {type(node.value).__name__} is no plain value")
            result: ast.expr = _JsonWords().visit(tree)
            return result
    raise ValueError("it is a script, not one expression")


def _rounded(value: float, digits: int | None = None) -> float:
    """A huge negative `digits` would take unbounded time."""
    return round(value, digits and max(-20, digits))


DIALECT = ExpressionDialect(
    _OPERATORS,
    {
        **{it.__name__: it for it in (len, int, float, str, bool, abs, min, max, any, all, sorted)},
        **{it.__name__: it for it in (list, set, timedelta)},
        "sum": math.fsum,
        "round": _rounded,
    },
    {
        **{name: getattr(str, name) for name in (*_TEXT_METHODS, *_TEXT_TESTS)},
        "replace": replaced,
        "join": lambda separator, parts: joined(list(parts), separator),
        "count": lambda whole, part: whole.count(part),
        "get": dict.get,
        "keys": lambda it: list(dict.keys(it)),
        "values": lambda it: list(dict.values(it)),
        "items": lambda it: list(dict.items(it)),
    },
    operator.getitem,
    needs_boolean=False,
)
