"""Filling in promptfoo's `{{ variable }}` templates, as Nunjucks does."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from apex_refinery.common import limits
from apex_refinery.common.validation import Keys, ValidationError, json_value, refuse
from apex_refinery.engine.values import as_text, strict_json

_PLACEHOLDER = re.compile(r"\{\{\s*+([^{}\s]++(?:\s++[^{}\s]++)*+)\s*+\}\}")
# Charged for each substitution, so that the size limit also stops empty variables from multiplying.
_SUBSTITUTION_COST = 100
_TAG = re.compile(r"\{[{%#]")
_BARE_NAME = re.compile(r"\{\{\s*\w+\s*\}\}")
_EMPTY_LITERAL = re.compile(r"(\{%-?\s*(?:el)?if\s+(?:not\s+)?)(?:\[\s*\]|\{\s*\})(\s*-?%\})")


def render(template: Any, variables: Mapping[str, Any], keys: Keys) -> Any:
    """A text, or each text inside a list or mapping."""
    if isinstance(template, dict):
        return {str(key): render(item, variables, (*keys, str(key))) for key, item in template.items()}
    if isinstance(template, list):
        return [render(item, variables, (*keys, index)) for index, item in enumerate(template)]
    if not isinstance(template, str):
        return template
    is_simple = not _TAG.search(_PLACEHOLDER.sub("", json_value(template, *keys)))
    names = _PLACEHOLDER.findall(template)
    if not is_simple or not all(name in variables for name in names):
        return _render_with_jinja(template, variables, keys)
    texts = {name: as_text(_as_nunjucks_prints(variables[name])) for name in set(names)}
    if sum(len(texts[name]) for name in names) > limits.RECORD_BYTES:
        reason = f"its variables fill a template with more than {limits.RECORD_BYTES:,} characters"
        raise ValidationError(keys, reason, "Use shorter values.")
    return _PLACEHOLDER.sub(lambda found: texts[found[1]], template)


def resolved(variables: Mapping[str, Any], keys: Keys) -> dict[str, Any]:
    """Fills in the variables that name others. An unknown name stays as text, and a final line break goes."""
    trimmed = {name: it.removesuffix("\n") if isinstance(it, str) else it for name, it in variables.items()}
    room = limits.TEXT_FILE_BYTES

    def filled(name: str, above: tuple[str, ...]) -> Any:
        def value_of(found: re.Match[str]) -> str:
            nonlocal room
            if found[1] not in trimmed or found[1] in (*above, name):
                return found[0]
            text = as_text(_as_nunjucks_prints(filled(found[1], (*above, name))))
            if (room := room - len(text) - _SUBSTITUTION_COST) < 0:
                raise OverflowError
            return text

        return _PLACEHOLDER.sub(value_of, it) if isinstance(it := trimmed[name], str) else it

    try:
        plain = {name: filled(name, ()) for name in trimmed}
    except (OverflowError, RecursionError):
        reason = "its variables name each other too often"
        raise ValidationError(keys, reason, "Write their texts out.") from None
    return {name: _with_filters(value, plain) for name, value in plain.items()}


def _with_filters(value: Any, variables: Mapping[str, Any]) -> Any:
    """A variable may be a template itself. One that cannot be filled in is text."""
    if isinstance(value, str) and _TAG.search(_BARE_NAME.sub("", value)):
        with suppress(ValidationError):
            return _render_with_jinja(value, variables, ())
    return value


def _render_with_jinja(template: str, variables: Mapping[str, Any], keys: Keys) -> str:
    """Nunjucks follows Jinja closely. An unknown name or filter is refused, never left blank."""
    from jinja2 import StrictUndefined

    from apex_refinery.common.template_sandbox import BoundedEnvironment, rendered

    class Undefined(StrictUndefined):
        def __bool__(self) -> bool:  # type: ignore[override]
            return False

    environment = BoundedEnvironment(
        undefined=Undefined, finalize=_as_nunjucks_prints, keep_trailing_newline=True
    )
    environment.filters["dump"] = lambda value: as_text([value])[1:-1]
    environment.filters["load"] = strict_json
    try:
        values = {name: _as_in_javascript(value) for name, value in variables.items()}
        return rendered(environment.bounded(_EMPTY_LITERAL.sub(r"\1true\2", template)), values)
    except Exception as error:  # A template is a program, and can fail in any way.
        refuse(keys, f"a template ({error})", "Give every variable a value, and use plain `{{ name }}`.")


class _Array(list[Any]):
    """In JavaScript, an empty array or object is true."""

    def __bool__(self) -> bool:
        return True

    @property
    def length(self) -> int:
        return len(self)


class _Object(dict[str, Any]):
    def __bool__(self) -> bool:
        return True


def _as_in_javascript(value: Any) -> Any:
    if isinstance(value, list):
        return _Array(map(_as_in_javascript, value))
    return (
        _Object({key: _as_in_javascript(it) for key, it in value.items()})
        if isinstance(value, dict)
        else value
    )


def _as_nunjucks_prints(value: Any) -> Any:
    if isinstance(value, list):
        return ",".join(as_text(_as_nunjucks_prints(item)) for item in value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return "" if value is None else as_text(value) if isinstance(value, bool | dict) else value
