"""Paths into a process's data, and the `{{ path }}` placeholders of prompts."""

import re
from collections.abc import Mapping
from typing import Any

from apex_refinery.engine.values import as_text

PATH = r"[^\W\d][\w-]*(?:\.[\w-]+)*"
# The case's prompt, and how often each task has been done.
BUILT_IN = ("input", "visits")
_PLACEHOLDER = re.compile(rf"\{{\{{\s*({PATH})\s*\}}\}}")


def value_at(data: Mapping[str, Any], path: str) -> Any:
    """None if the path finds nothing."""
    value: Any = data
    for step in path.split("."):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def placeholder_paths(prompt: str) -> list[str]:
    return _PLACEHOLDER.findall(prompt)


def placeholder_expressions(prompt: str) -> list[str]:
    """The first word of each `{{ ... }}` that holds more than a path, and so is never filled in."""
    return re.findall(r"\{\{\s*([^\W\d][\w-]*+)[^{}]*\}\}", _PLACEHOLDER.sub("", prompt))


def fill_prompt(prompt: str, data: Mapping[str, Any]) -> str:
    """One pass, so that placeholders in a model's text stay text. A missing value becomes blank."""

    def value_of(found: re.Match[str]) -> str:
        value = value_at(data, found[1])
        return "" if value is None else as_text(value)

    return _PLACEHOLDER.sub(value_of, prompt).strip()
