"""The `{{ variable }}` templates of promptfoo's prompts and values."""

import re
from collections.abc import Mapping
from typing import Any

from apex_refinery.common import limits
from apex_refinery.common.node import Node
from apex_refinery.engine.values import as_text

_PLACEHOLDER = re.compile(r"\{\{\s*([^{}]+?)\s*\}\}")
# So that names which stand for nothing cannot multiply for long either.
_COST_OF_A_NAME = 100
_TAG = re.compile(r"\{[{%#]")


def render(template: Node, variables: Mapping[str, Any]) -> str:
    text = template.text("")
    is_simple = not _TAG.search(_PLACEHOLDER.sub("", text))
    if is_simple and all(name in variables for name in _PLACEHOLDER.findall(text)):
        return _PLACEHOLDER.sub(lambda found: as_text(_spelled(variables[found[1]])), text)
    return _render_with_jinja(template, variables)


def render_all(node: Node, variables: Mapping[str, Any]) -> Any:
    if isinstance(node.value, dict):
        return {key: render_all(item, variables) for key, item in node.pairs()}
    if isinstance(node.value, list):
        return [render_all(item, variables) for item in node.items()]
    return render(node, variables) if isinstance(node.value, str) else node.value


def resolved(variables: Mapping[str, Any]) -> dict[str, Any]:
    """A text loses its last line break, and may name other variables. An unknown name in it stays as text.

    Raises OverflowError.
    """
    trimmed = {name: it.removesuffix("\n") if isinstance(it, str) else it for name, it in variables.items()}
    room = limits.TEXT_FILE_BYTES

    def filled(name: str, above: tuple[str, ...]) -> Any:
        def value_of(found: re.Match[str]) -> str:
            nonlocal room
            if found[1] not in trimmed or found[1] in (*above, name):
                return found[0]
            text = as_text(_spelled(filled(found[1], (*above, name))))
            if (room := room - len(text) - _COST_OF_A_NAME) < 0:
                raise OverflowError
            return text

        return _PLACEHOLDER.sub(value_of, it) if isinstance(it := trimmed[name], str) else it

    return {name: filled(name, ()) for name in trimmed}


def _render_with_jinja(template: Node, variables: Mapping[str, Any]) -> str:
    """Nunjucks follows Jinja closely. An unknown name or filter is refused, never left blank."""
    from jinja2 import StrictUndefined

    from apex_refinery.common.template_sandbox import BoundedEnvironment, rendered

    class Undefined(StrictUndefined):
        def __bool__(self) -> bool:  # type: ignore[override]
            return False

    environment = BoundedEnvironment(undefined=Undefined, finalize=_spelled, keep_trailing_newline=True)
    environment.filters["dump"] = lambda value: as_text([value])[1:-1]
    try:
        return rendered(environment.bounded(template.value), variables)
    except Exception as error:  # A template is a program, and can fail in any way.
        template.refuse(f"a template ({error})", "Give every variable a value, and use plain `{{ name }}`.")


def _spelled(value: Any) -> Any:
    if value is None:
        return ""
    return as_text(value) if isinstance(value, bool | dict | list) else value
