"""Checks that prompts and conditions read only what the tasks' own results can hold."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from apex_refinery.processes.model.bindings import Bindings
from apex_refinery.processes.model.conditions import ORDERS, ConditionComparison
from apex_refinery.processes.model.faults import Fault

# A type, or the options of a decision. `object` is an agent's JSON, which may be anything.
_Kind = type | tuple[str, ...]


def result_paths(bindings: Bindings) -> list[str]:
    """A path that ends in `.*` covers an agent's JSON and everything inside it."""
    paths = ["input", *(f"visits.{id}" for id in bindings.steps)]
    paths += [f"{task.output}.*" if task.is_json else task.output for task in bindings.tasks.values()]
    paths += [f"{it.output}.*" for it in (*bindings.commands.values(), *bindings.fixtures.values())]
    for task in bindings.people.values():
        if task.options:
            paths += [task.output, f"{task.output}.decision", f"{task.output}.comment"]
        else:
            paths.append(f"{task.output}.*" if task.sets else task.output)
    return list(dict.fromkeys(paths))


def is_known(path: str, known: list[str]) -> bool:
    return path in known or f"{path.partition('.')[0]}.*" in known


def never_true(flow: str, comparisons: Iterable[ConditionComparison], bindings: Bindings) -> Iterator[Fault]:
    """No data could satisfy these, so every trial would silently take the same flow."""
    for it in comparisons:
        kinds = list(_kinds(it.path, bindings))
        if kinds and not any(_fits(it, kind) for kind in kinds):
            wanted = "a number" if it.sign in ORDERS and kinds[0] is not float else _spelling(it.constant)
            yield Fault("unbound", flow, f"`{it.path}` is never {wanted}", _remedy_for(it.path, kinds[0]))


def _kinds(path: str, bindings: Bindings) -> Iterator[_Kind]:
    """Several tasks may share an output."""
    root, _, rest = path.partition(".")
    if path == "input" or root == "visits":
        yield str if path == "input" else float
    for task in (it for it in bindings.tasks.values() if it.output == root):
        if task.is_json or not rest:
            yield object if task.is_json else str
    for person in (it for it in bindings.people.values() if it.output == root and not it.sets):
        parts: dict[str, _Kind] = {"": dict, "decision": person.options, "comment": str}
        if rest in (parts if person.options else ("",)):
            yield parts[rest] if person.options else str


def _fits(comparison: ConditionComparison, kind: _Kind) -> bool:
    constant = comparison.constant
    if kind is object:
        return True
    if comparison.sign in ORDERS:
        return kind is float and isinstance(constant, float)
    return constant is None or (constant in kind if isinstance(kind, tuple) else type(constant) is kind)


def _spelling(constant: Any) -> str:
    return f"{constant:g}" if isinstance(constant, float) else json.dumps(constant, ensure_ascii=False)[:60]


def _remedy_for(path: str, kind: _Kind) -> str:
    if isinstance(kind, tuple):
        return f"Compare it with one of: {', '.join(map(_spelling, kind))}."
    if kind is str:
        return "It is text. Only a task with `format: json` gives numbers, or true and false."
    return f"Compare `{path}.decision`." if kind is dict else "Compare it with a number."
