"""The `{{ variable }}` templates of promptfoo's prompts and values."""

import re
from collections.abc import Mapping
from typing import Any

from apex_refinery.trials.node import Node
from apex_refinery.trials.values import as_text

_PLACEHOLDER = re.compile(r"\{\{\s*([^{}]+?)\s*\}\}")
_TAG = re.compile(r"\{[{%#]")


def render(template: Node, variables: Mapping[str, Any]) -> str:
    text = template.text("")
    is_simple = not _TAG.search(_PLACEHOLDER.sub("", text))
    if is_simple and all(name in variables for name in _PLACEHOLDER.findall(text)):
        return _PLACEHOLDER.sub(lambda found: as_text(variables[found[1]]), text)
    return _render_with_jinja(template, variables)


def render_all(node: Node, variables: Mapping[str, Any]) -> Any:
    if isinstance(node.value, dict):
        return {key: render_all(item, variables) for key, item in node.pairs()}
    if isinstance(node.value, list):
        return [render_all(item, variables) for item in node.items()]
    return render(node, variables) if isinstance(node.value, str) else node.value


def _render_with_jinja(template: Node, variables: Mapping[str, Any]) -> str:
    """Nunjucks follows Jinja closely. An unknown name or filter is refused, never left blank."""
    from jinja2 import StrictUndefined, TemplateError
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class Undefined(StrictUndefined):
        def __bool__(self) -> bool:  # type: ignore[override]
            return False

    environment = ImmutableSandboxedEnvironment(undefined=Undefined, finalize=_spelled)
    environment.filters["dump"] = lambda value: as_text([value])[1:-1]
    try:
        return environment.from_string(template.value).render(variables)
    except (TemplateError, ArithmeticError, TypeError, ValueError, RecursionError) as error:
        template.refuse(f"a template ({error})", "Give every variable a value, and use plain `{{ name }}`.")


def _spelled(value: Any) -> Any:
    return as_text(value) if isinstance(value, bool | dict | list) else value
