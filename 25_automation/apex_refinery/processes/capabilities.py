"""What a process's new bindings give its tasks that the old ones did not."""

from collections.abc import Iterator, Mapping
from typing import Any

from apex_refinery.common.flow import flow


def growth_of_bindings(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    yield from _of_ceiling("the process", _part(old, "ceiling"), _part(new, "ceiling"))
    for id in _part(new, "tasks"):
        before, after = (_part(_part(it, "tasks"), id) for it in (old, new))
        yield from _of_task(id, before, after, is_new=id not in _part(old, "tasks"))
    for id in _part(new, "commands"):
        before, after = (_part(_part(it, "commands"), id) for it in (old, new))
        if before.get("command") != after.get("command"):
            yield f"commands: {id} runs {flow(after.get('command'))}"
    for id in _part(old, "people"):
        before, after = (_part(_part(it, "people"), id) for it in (old, new))
        if id not in _part(new, "people"):
            yield f"oversight: no person does {id} any more"
        elif _voters(after) < _voters(before):
            yield f"oversight: fewer people decide {id}"


def _of_task(id: str, old: Mapping[str, Any], new: Mapping[str, Any], *, is_new: bool) -> Iterator[str]:
    if is_new:
        yield f"tasks: adds the agent task {id}"
    for key in ("tools", "skills"):
        yield from (f"{key}: {id} may use {it}" for it in sorted(_names(new.get(key)) - _names(old.get(key))))
    if new.get("model") != old.get("model"):
        yield f"model: {id} runs on {flow(new['model']) if new.get('model') else 'the default model'}"
    yield from _of_ceiling(id, _part(old, "ceiling"), _part(new, "ceiling"))


def _of_ceiling(owner: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key in ("tools", "skills", "models", "max_tokens"):
        before, after = old.get(key), new.get(key)
        if before is not None and after is None:
            yield f"ceiling: {owner} no longer bounds `{key}`"
        elif (before is not None or key == "tools") and _is_more(after, before):
            yield f"ceiling: `{key}` of {owner} becomes {flow(after)}"


def _is_more(after: Any, before: Any) -> bool:
    are_numbers = isinstance(after, int | float) and isinstance(before, int | float)
    return bool(after > before if are_numbers else _names(after) - _names(before))


def _voters(task: Mapping[str, Any]) -> float:
    stated = task.get("voters")
    return 1 if task.get("by") != "consensus" else stated if isinstance(stated, int | float) else 2


def _names(value: Any) -> set[str]:
    return set(map(str, value if isinstance(value, list) else [] if value is None else [value]))


def _part(fields: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    """A candidate may be malformed. Lint says so."""
    part = fields.get(key)
    return part if isinstance(part, dict) else {}
