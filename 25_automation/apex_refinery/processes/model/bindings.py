"""The bindings file: who does each task of a process, and with what."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import (
    Fields,
    MaybeBlank,
    Positive,
    Text,
    Texts,
    ValidationError,
    json_value,
    one_of,
    parse,
    require_known_version,
    under,
)
from apex_refinery.engine.cases.case import Selector
from apex_refinery.engine.cases.fields import read_selector
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.processes.model.ceilings import Ceiling, Grant
from apex_refinery.processes.model.data import BUILT_IN

_NAME = re.compile(r"[^\W\d][\w-]{0,99}")
_Voters = Annotated[int, Meta(ge=2, le=limits.PROCESS_VOTERS)]


class _Task(Fields):
    """Experiment results store a hash of each field of a task, under the field's name."""

    prompt: Text
    output: MaybeBlank
    """The name of its result in the process's data."""
    max_visits: Annotated[int, Meta(ge=1, le=limits.PROCESS_VISITS)] | None = None


class AgentTask(_Task):
    identity: MaybeBlank = ""
    model: MaybeBlank | None = None
    settings: dict[str, Any] = {}
    skills: Texts = Texts()
    tools: Texts = Texts()
    ceiling: Ceiling = Ceiling()
    format: Literal["text", "json"] = "text"
    artifact: MaybeBlank | None = None

    @property
    def grant(self) -> Grant:
        return Grant(self.tools, self.skills, self.model, self.settings)


class HumanTask(_Task):
    key: str = ""
    """Its name in every variant."""
    options: tuple[str, ...] = ()
    """The choices of a decision. A task with none is answered in free text."""
    voters: int = 1
    otherwise: str | None = None
    """The decision if the voters do not all agree."""


class _HumanTaskFields(_Task):
    key: MaybeBlank = ""
    options: Texts | None = None
    by: Literal["any", "consensus"] = "any"
    voters: Any = None
    otherwise: Any = None


class _BindingsFile(Fields):
    schema_version: Any = None
    description: MaybeBlank = ""
    version: Any = None
    active: bool = True
    improvement_history: Any = None
    result: Any = None
    ceiling: Ceiling = Ceiling()
    tasks: dict[str, dict[str, Any]] = {}
    people: dict[str, dict[str, Any]] = {}


class Bindings(Struct):
    tasks: Mapping[str, AgentTask]
    people: Mapping[str, HumanTask]
    ceiling: Ceiling
    result: Selector | None
    description: str
    active: bool

    @property
    def steps(self) -> dict[str, AgentTask | HumanTask]:
        return {**self.tasks, **self.people}

    @property
    def skills(self) -> list[str]:
        return sorted({name for task in self.tasks.values() for name in task.skills})

    @property
    def data_names(self) -> set[str]:
        """The top-level names in the process's data."""
        return {*BUILT_IN, *(it.output for it in self.steps.values())}


def with_overrides(task: AgentTask, variant: Variant) -> AgentTask:
    """A variant's own `model` and `settings` override every task's."""
    return task.replace(model=variant.model or task.model, settings={**task.settings, **variant.settings})


def read_bindings(document: object) -> Bindings:
    """Raises ValidationError."""
    require_known_version(document)
    file = parse(document, _BindingsFile)
    tasks, people = {}, {}
    for id, fields in file.tasks.items():
        with under("tasks", id):
            tasks[id] = _agent_task(parse(_named_by_default(fields, id, "output"), AgentTask), file.ceiling)
    for id, fields in file.people.items():
        with under("people", id):
            people[id] = _human_task(parse(_named_by_default(fields, id, "output", "key"), _HumanTaskFields))
    with under("result"):
        result = None if file.result is None else read_selector(file.result)
        bindings = Bindings(tasks, people, file.ceiling, result, file.description, file.active)
        if result and (result.file or result.path):
            _require_produced(result, bindings)
    return bindings


def _named_by_default(fields: dict[str, Any], id: str, *keys: str) -> dict[str, Any]:
    return fields | {key: id for key in keys if fields.get(key) is None}


def _require_produced(result: Selector, bindings: Bindings) -> None:
    if result.file:
        wanted = result.file.partition("@")[0]
        made = {it.artifact for it in bindings.tasks.values() if it.artifact}
    else:
        wanted, made = str(result.path).partition(".")[0], bindings.data_names
    if wanted not in made:
        remedy = f"Name one of: {', '.join(sorted(made))}." if made else "Give a task that `artifact`."
        raise ValidationError((), f"no task makes `{wanted}`", remedy)


def _agent_task(task: AgentTask, outer: Ceiling) -> AgentTask:
    settings = {name: it for name, it in task.settings.items() if it is not None}
    parse(settings.get("max_tokens", 1), Positive, "settings", "max_tokens")
    for name in (it for it in ("model", "tools") if it in settings):
        remedy = f"Put `{name}` beside `settings`, where the ceiling applies to it."
        raise ValidationError(("settings", name), "it is no setting", remedy)
    _check_names(task.output, artifact=task.artifact)
    settings = json_value(settings, "settings")
    return task.replace(model=task.model or None, settings=settings, ceiling=task.ceiling.within(outer))


def _human_task(given: _HumanTaskFields) -> HumanTask:
    options = tuple(dict.fromkeys(given.options or ()))
    if given.options is not None and len(options) < 2:
        raise ValidationError(("options",), "a decision needs two or more", "Write [approve, deny, refine].")
    _check_names(given.output, key=given.key)
    task = HumanTask(given.prompt, given.output, given.max_visits, given.key, options)
    if given.by == "any":
        for key in (it for it in ("voters", "otherwise") if getattr(given, it) is not None):
            raise ValidationError((key,), "it is only for consensus", "Add `by: consensus`, or remove it.")
        return task
    if not options:
        raise ValidationError(("by",), "consensus needs a decision", "Add `options`.")
    otherwise = "deny" if given.otherwise is None and "deny" in options else given.otherwise
    voters = 2 if given.voters is None else parse(given.voters, _Voters, "voters")
    return task.replace(voters=voters, otherwise=one_of(otherwise, options, "otherwise"))


def _check_names(output: str, **others: str | None) -> None:
    if output in BUILT_IN:
        raise ValidationError(("output",), f"`{output}` is taken", "Give the task another `output`.")
    for key, name in {"output": output, **others}.items():
        if name is not None and not _NAME.fullmatch(name):
            reason = "expected a name of letters, digits, `_` and `-`"
            raise ValidationError((key,), reason, "Give it one, such as `draft`.")
