"""What the JUEL and FEEL parsers share to build a tree of Python's `ast` nodes."""

import ast
import re

from lark import Token, Transformer, v_args

SIGNS: dict[str, type[ast.cmpop]] = {"==": ast.Eq, "!=": ast.NotEq, "<": ast.Lt, "<=": ast.LtE}
SIGNS |= {">": ast.Gt, ">=": ast.GtE}
ARITHMETIC: dict[str, type[ast.operator]] = {"+": ast.Add, "-": ast.Sub, "*": ast.Mult, "/": ast.Div}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", '"': '"', "'": "'", "\\": "\\"}


@v_args(inline=True)
class CommonTree(Transformer[Token, ast.expr]):
    """The rules that mean the same in JUEL and FEEL."""

    def minus(self, value: ast.expr) -> ast.expr:
        return ast.UnaryOp(ast.USub(), value)

    def number(self, literal: str) -> ast.expr:
        return ast.Constant(int(literal) if literal.isdecimal() else float(literal))

    def string(self, literal: str) -> ast.expr:
        return ast.Constant(unquoted(literal))

    def true(self) -> ast.expr:
        return ast.Constant(True)

    def false(self) -> ast.expr:
        return ast.Constant(False)

    def null(self) -> ast.expr:
        return ast.Constant(None)


def call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name), list(arguments), [])


def compare(left: ast.expr, operator: type[ast.cmpop], right: ast.expr) -> ast.Compare:
    return ast.Compare(left, [operator()], [right])


def unquoted(literal: str) -> str:
    """An unknown escape stays as it is written, because patterns have their own."""

    def character(found: re.Match[str]) -> str:
        return chr(int(found[1], 16)) if found[1] else _ESCAPES.get(found[2], found[0])

    text = re.sub(r"\\(?:u([0-9a-fA-F]{4})|(.))", character, literal[1:-1])
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # Joins surrogate pairs.
