"""Reading an expression in whichever dialect it is written."""

import ast
import inspect
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from lark import UnexpectedCharacters, UnexpectedToken

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.processes.expressions import feel, feel_functions, juel, python
from apex_refinery.processes.expressions.evaluator import (
    CLOCK_FUNCTIONS,
    EvaluationError,
    Evaluator,
    ExpressionDialect,
    MissingValue,
)
from apex_refinery.processes.expressions.source import ExpressionSource

# Every trial's virtual clock starts here, so that it goes the same way on any day.
CLOCK_START = datetime(2026, 1, 5, 9, tzinfo=UTC)
_DATA_OBJECT = re.compile(r"""(?:\w+:)?getDataObject\(\s*["']([^"']+)["']\s*\)""")


class Expression(Struct):
    tree: ast.expr
    dialect: ExpressionDialect

    def value(self, variables: Mapping[str, Any], now: datetime = CLOCK_START) -> Any:
        """Raises EvaluationError."""
        return Evaluator(self.dialect, variables, now).value_of(self.tree)

    def is_true(self, variables: Mapping[str, Any], now: datetime = CLOCK_START) -> bool:
        value = self.value(variables, now)
        if self.dialect.needs_boolean and not isinstance(value, bool):
            error = MissingValue if value is None else EvaluationError
            raise error(f"it gives {json.dumps(value)[:40]}, not true or false")
        return bool(value)


@lru_cache(maxsize=512)
def read_expression(source: ExpressionSource) -> Expression:
    """Raises ValueError, which says what was not understood."""
    if len(source.text) > limits.EXPRESSION_CHARACTERS:
        raise ValueError(f"it has more than {limits.EXPRESSION_CHARACTERS:,} characters")
    try:
        found = _parsed(source.text.strip(), source.language)
    except UnexpectedToken as error:
        raise ValueError(
            f"`{error.token[:40]}` is not expected" if error.token else "it ends too soon"
        ) from None
    except RecursionError:
        raise ValueError("it nests too deeply") from None
    except UnexpectedCharacters as error:
        raise ValueError(f"`{error.char}` is not expected") from None
    if _depth(found.tree) > limits.EXPRESSION_DEPTH:
        raise ValueError("it nests too deeply")
    for call in (it for it in ast.walk(found.tree) if isinstance(it, ast.Call)):
        _require_known(call, found.dialect)
    return found


def _parsed(text: str, language: str) -> Expression:
    if language == "literal":
        return Expression(ast.Constant(text), python.DIALECT)
    if language == "structure":
        return Expression(_structure(json.loads(text)), juel.DIALECT)
    if language == "juel" or (not language and text.startswith(("${", "#{"))):
        return Expression(juel.parse(text), juel.DIALECT)
    if language == "xpath" or _DATA_OBJECT.search(text):
        text = re.sub(r"\b(true|false)\(\)", r"\1", _DATA_OBJECT.sub(r"`\1`", text))
        return Expression(feel.parse(text), feel_functions.DIALECT)
    if language == "feel" or (not language and text.startswith("=")):
        return Expression(feel.parse(text.removeprefix("=")), feel_functions.DIALECT)
    if language not in ("", "python"):
        raise ValueError(f"it is a script in {language}")
    try:
        return Expression(python.parse(text), python.DIALECT)
    except ValueError:
        # Other modellers write FEEL with no `=` before it, or JUEL with no braces around it.
        with suppress(UnexpectedToken, UnexpectedCharacters):
            return Expression(feel.parse(text), feel_functions.DIALECT)
        with suppress(UnexpectedToken, UnexpectedCharacters, ValueError):
            return Expression(juel.parse(f"${{{text}}}"), juel.DIALECT)
        raise


def _structure(value: Any) -> ast.expr:
    """Camunda 7's lists and maps, whose texts may hold `${...}`."""
    if isinstance(value, dict):
        return ast.Dict([ast.Constant(key) for key in value], [_structure(it) for it in value.values()])
    return ast.List([_structure(it) for it in value]) if isinstance(value, list) else juel.parse(value)


def _depth(tree: ast.AST) -> int:
    depth, level = 0, [tree]
    while level:
        depth, level = depth + 1, [child for it in level for child in ast.iter_child_nodes(it)]
    return depth


def _require_known(call: ast.Call, dialect: ExpressionDialect) -> None:
    match call.func:
        case ast.Name(name) if name in CLOCK_FUNCTIONS:
            return
        case ast.Name(name):
            what, function, arguments = f"the function `{name}`", dialect.functions.get(name), call.args
        case ast.Attribute(owner, name):
            what, function, arguments = f"the method `{name}`", dialect.methods.get(name), [owner, *call.args]
        case _:
            raise ValueError("it calls a value")
    if function is None:
        raise ValueError(f"{what} is not known")
    # Otherwise a form that only the engine has would silently give null in FEEL.
    try:
        with suppress(ValueError):  # Some built-ins state no signature.
            inspect.signature(function).bind(*arguments, **{str(it.arg): it for it in call.keywords})
    except TypeError:
        raise ValueError(f"{what} is not known with {count(len(call.args), 'argument')}") from None
