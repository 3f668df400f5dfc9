"""The bindings file: who does each task of a process, with what, and within which ceiling."""

import re
from collections.abc import Iterator, Mapping, Sequence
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
from apex_refinery.processes.model.conditions import BUILT_IN

_LISTS = ("tools", "skills", "models")
# Some servers let another name override `max_tokens`.
_TOKEN_LIMITS = (
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens"),
    *("n_predict", "num_predict"),
)


class Grant(Struct):
    """What one task is given. `model` is None if the task uses the runner's."""

    tools: Sequence[str]
    skills: Sequence[str]
    model: str | None
    settings: Mapping[str, Any]


class Ceiling(Fields):
    """None means no limit, except for tools: a task may use only the tools that a ceiling lists."""

    tools: Texts | None = None
    skills: Texts | None = None
    models: Texts | None = None
    max_tokens: Positive | None = None

    def within(self, outer: "Ceiling") -> "Ceiling":
        """A task's ceiling can only lower the process's."""
        lists = {name: _intersection(getattr(self, name), getattr(outer, name)) for name in _LISTS}
        max_tokens = min(filter(None, (self.max_tokens, outer.max_tokens)), default=None)
        return self.replace(**lists, max_tokens=max_tokens)

    def exceeded_by(self, grant: Grant) -> Iterator[str]:
        yield from (f"the tool {it}" for it in grant.tools if it not in (self.tools or ()))
        if self.skills is not None:
            yield from (f"the skill {it}" for it in grant.skills if it not in self.skills)
        if self.models is not None and grant.model and grant.model not in self.models:
            yield f"the model {grant.model}"
        for name in (it for it in _TOKEN_LIMITS if it in grant.settings):
            asked = grant.settings[name]
            is_limit = isinstance(asked, int | float) and asked > 0
            if self.max_tokens and not (is_limit and asked <= self.max_tokens):
                yield f"{asked:,} tokens" if is_limit else f"a `{name}` that is no positive number"

    def raised_by(self, other: "Ceiling") -> Iterator[str]:
        for name in _LISTS:
            own, theirs = (getattr(it, name) for it in (self, other))
            own, theirs = (own or (), theirs or ()) if name == "tools" else (own, theirs)
            if own is not None and (theirs is None or not set(theirs) <= set(own)):
                yield f"a higher ceiling on {name}"
        if self.max_tokens and (other.max_tokens is None or other.max_tokens > self.max_tokens):
            yield "a higher ceiling on max_tokens"


def _intersection(one: Texts | None, other: Texts | None) -> Texts | None:
    if one is None or other is None:
        return other if one is None else one
    return Texts(it for it in one if it in other)


_NAME = re.compile(r"[^\W\d][\w-]{0,99}")
_Voters = Annotated[int, Meta(ge=2, le=limits.PROCESS_VOTERS)]


class _TaskBinding(Fields):
    """Experiment results store a hash of each field of a task, under the field's name."""

    prompt: Text
    output: MaybeBlank
    """The name of its result in the process's data."""
    max_visits: Annotated[int, Meta(ge=1, le=limits.PROCESS_VISITS)] | None = None


class AgentTask(_TaskBinding):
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


class HumanTask(_TaskBinding):
    key: str = ""
    """Its name in every variant."""
    options: tuple[str, ...] = ()
    """The choices of a decision. A task with none is answered in free text."""
    voters: int = 1
    otherwise: str | None = None
    """The decision if the voters do not all agree."""


class _HumanTaskFields(_TaskBinding):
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
