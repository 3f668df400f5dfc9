"""Camunda 8's expressions: FEEL's syntax. Its operators and functions are in `feel_functions`."""

import ast
from functools import cache
from typing import Any

from lark import Lark, Token, v_args

from apex_refinery.processes.expressions.evaluator import ContextLiteral, Filter
from apex_refinery.processes.expressions.trees import ARITHMETIC, SIGNS, CommonTree, call, compare, unquoted

_KEYWORDS = "if|then|else|for|in|return|some|every|satisfies|and|or|not|between|instance|true|false|null"
_WORD = rf"(?!(?:{_KEYWORDS})\b)[^\W\d]\w*"
_NAMES_WITH_KEYWORDS = "date and time|years and months duration|days and time duration|get or else"
_GRAMMAR = rf"""
?start: both | start "or" both -> either
?both: test | both "and" test
?test: sum | sum (EQUALITY | ORDER) sum -> comparison | sum "between" sum "and" sum -> between
    | sum "in" (sum | bound) -> within | sum _INSTANCE_OF NAME -> instance
bound: ORDER sum
!?sum: product | sum ("+" | "-") product -> arithmetic
!?product: power | product ("*" | "/") power -> arithmetic
!?power: unary | power "**" unary -> arithmetic
?unary: value | "-" unary -> minus | "not" unary -> negation
?value: NAME -> name | NUMBER -> number | STRING -> string | "@" STRING -> temporal
    | "true" -> true | "false" -> false | "null" -> null
    | value "." NAME -> member | value "[" start "]" -> filter
    | NAME "(" (start ("," start)*)? ")" -> function
    | "(" (start | bound) ("," (start | bound))* ")" -> group
    | "[" (start ("," start)*)? "]" -> items
    | "{{" (entry ("," entry)*)? "}}" -> context
    | "[" start ".." start closing -> from_closed | "(" start ".." start closing -> from_open
    | "if" start "then" start "else" start -> choice
    | "for" loops "return" start -> each
    | "some" loops "satisfies" start -> some | "every" loops "satisfies" start -> every
!closing: "]" | ")"
entry: (NAME | STRING) ":" start
loops: loop ("," loop)*
loop: NAME "in" start (".." start)?
_INSTANCE_OF: /instance\s+of\b/
EQUALITY: "==" | "=" | "!="
ORDER: "<=" | ">=" | "<" | ">"
NAME: /`[^`]+`|(?:{_NAMES_WITH_KEYWORDS})\b|{_WORD}(?: +{_WORD})*/
NUMBER: /\d+(\.\d+)?|\.\d+/
STRING: /"([^"\\]|\\.)*"|'([^'\\]|\\.)*'/s
COMMENT.2: /\/\/[^\n]*|\/\*[\s\S]*?\*\//
%ignore COMMENT
%ignore /\s+/
"""


def _name(token: str) -> str:
    return token[1:-1] if token[0] == "`" else " ".join(token.split())


@v_args(inline=True)
class _FeelTree(CommonTree):
    def either(self, *parts: ast.expr) -> ast.expr:
        return call("any", *parts)

    def both(self, *parts: ast.expr) -> ast.expr:
        return call("all", *parts)

    def comparison(self, left: ast.expr, sign: str, right: ast.expr) -> ast.expr:
        return compare(left, SIGNS.get(sign, ast.Eq), right)

    def between(self, value: ast.expr, low: ast.expr, high: ast.expr) -> ast.expr:
        return call("all", compare(value, ast.GtE, low), compare(value, ast.LtE, high))

    def within(self, value: ast.expr, allowed: ast.expr) -> ast.expr:
        return compare(value, ast.In, allowed)

    def instance(self, value: ast.expr, name: str) -> ast.expr:
        return call("instance of", value, ast.Constant(_name(name)))

    def bound(self, sign: str, limit: ast.expr) -> ast.expr:
        return call("range", ast.Constant(str(sign)), limit)

    def from_closed(self, low: ast.expr, high: ast.expr, sign: ast.expr) -> ast.expr:
        return call("range", ast.Constant(">="), low, sign, high)

    def from_open(self, low: ast.expr, high: ast.expr, sign: ast.expr) -> ast.expr:
        return call("range", ast.Constant(">"), low, sign, high)

    def closing(self, bracket: str) -> ast.expr:
        return ast.Constant("<=" if bracket == "]" else "<")

    def arithmetic(self, left: ast.expr, sign: str, right: ast.expr) -> ast.expr:
        return ast.BinOp(left, ARITHMETIC.get(sign, ast.Pow)(), right)

    def negation(self, value: ast.expr) -> ast.expr:
        return ast.UnaryOp(ast.Not(), value)

    def name(self, token: str) -> ast.expr:
        return ast.Name(_name(token))

    def temporal(self, literal: str) -> ast.expr:
        text = unquoted(literal)
        kind = "date and time" if "T" in text else "time" if ":" in text else "date"
        return call("duration" if text.lstrip("-").startswith("P") else kind, ast.Constant(text))

    def member(self, value: ast.expr, token: str) -> ast.expr:
        return ast.Attribute(value, _name(token))

    def filter(self, value: ast.expr, test: ast.expr) -> ast.expr:
        return Filter(value, test)

    def function(self, token: str, *arguments: ast.expr) -> ast.expr:
        return call(_name(token), *arguments)

    def group(self, *parts: ast.expr) -> ast.expr:
        return parts[0] if len(parts) == 1 else ast.List(list(parts))

    def items(self, *parts: ast.expr) -> ast.expr:
        return ast.List(list(parts))

    def entry(self, key: Token, value: ast.expr) -> tuple[ast.expr, ast.expr]:
        return ast.Constant(unquoted(key) if key.type == "STRING" else _name(key)), value

    def context(self, *entries: tuple[ast.expr, ast.expr]) -> ast.expr:
        return ContextLiteral([key for key, _ in entries], [value for _, value in entries])

    def choice(self, test: ast.expr, then: ast.expr, otherwise: ast.expr) -> ast.expr:
        return ast.IfExp(compare(test, ast.Eq, ast.Constant(True)), then, otherwise)

    def loop(self, token: str, first: ast.expr, last: ast.expr | None = None) -> ast.comprehension:
        items = call("numbers", first, last) if last else call("list", first)
        return ast.comprehension(ast.Name(_name(token)), items, [], 0)

    def loops(self, *loops: ast.comprehension) -> list[ast.comprehension]:
        return list(loops)

    def each(self, loops: list[ast.comprehension], value: ast.expr) -> ast.expr:
        return ast.ListComp(value, loops)

    def some(self, loops: list[ast.comprehension], test: ast.expr) -> ast.expr:
        return call("any", ast.ListComp(test, loops))

    def every(self, loops: list[ast.comprehension], test: ast.expr) -> ast.expr:
        return call("all", ast.ListComp(test, loops))


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", transformer=_FeelTree())


def parse(text: str) -> ast.expr:
    tree: Any = _parser().parse(text)
    assert isinstance(tree, ast.expr)
    return tree
