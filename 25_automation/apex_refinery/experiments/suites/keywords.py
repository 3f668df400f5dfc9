"""`-k`: words joined by `and`, `or`, `not` and brackets, as in pytest."""

import ast
import re
from collections.abc import Callable

from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import one_line

_OPERATORS = ("and", "or", "not", "(", ")")
_ALLOWED = (ast.BoolOp, ast.UnaryOp, ast.Constant, ast.And, ast.Or, ast.Not)


def keyword_matcher(expression: str) -> Callable[[str], bool]:
    """A word matches a text that holds it, in any letter case."""
    tokens = re.findall(r"[()]|[^\s()]+", expression)
    if not tokens:
        return lambda text: True
    # Each word becomes its position, so that Python's parser sees nothing that was typed.
    numbered = " ".join(it if it in _OPERATORS else str(place) for place, it in enumerate(tokens))
    try:
        tree = ast.parse(numbered, mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        tree = None
    if tree is None or not all(isinstance(it, _ALLOWED) for it in ast.walk(tree)):
        raise ApexError(
            f"-k '{one_line(expression, 80)}' is not an expression.",
            "Join words with `and`, `or` and `not`, such as -k 'greet and not formal'.",
        )

    def holds(node: ast.expr, text: str) -> bool:
        if isinstance(node, ast.BoolOp):
            return (all if isinstance(node.op, ast.And) else any)(holds(it, text) for it in node.values)
        if isinstance(node, ast.UnaryOp):
            return not holds(node.operand, text)
        return tokens[ast.literal_eval(node)].casefold() in text

    return lambda text: holds(tree, text.casefold())
