"""A process's data: dot paths into it, and prompts that quote it."""

import re
from collections.abc import Mapping
from typing import Any

from apex_refinery.engine.values import as_text

PATH = r"[^\W\d][\w-]*(?:\.[\w-]+)*"
# The case's prompt, and how often each task has been done.
BUILT_IN = ("input", "visits")
_PLACEHOLDER = re.compile(rf"\{{\{{\s*({PATH})\s*\}}\}}")


def value_at(data: Mapping[str, Any], path: str) -> Any:
    """None where the path finds nothing."""
    value: Any = data
    for step in path.split("."):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def paths_quoted(prompt: str) -> list[str]:
    return _PLACEHOLDER.findall(prompt)


def expressions_quoted(prompt: str) -> list[str]:
    """The first word of each `{{ ... }}` that holds more than a path, and so would stay as it is."""
    return re.findall(r"\{\{\s*([^\W\d][\w-]*+)[^{}]*\}\}", _PLACEHOLDER.sub("", prompt))


def filled(prompt: str, data: Mapping[str, Any]) -> str:
    """In one pass, so that a model's text is never itself filled in. What is not there yet is blank."""

    def quoted(found: re.Match[str]) -> str:
        value = value_at(data, found[1])
        return "" if value is None else as_text(value)

    return _PLACEHOLDER.sub(quoted, prompt).strip()
