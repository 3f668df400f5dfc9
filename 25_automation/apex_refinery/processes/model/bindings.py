"""The bindings file: who does each task of a process, with what, and within which ceiling."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import (
    Fields,
    MaybeBlank,
    Positive,
    Scalar,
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
from apex_refinery.engine.cases.fields import read_command, read_selector
from apex_refinery.engine.human_queue.forms import Form, read_form
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.processes.kind import is_plain_path
from apex_refinery.processes.model.ceilings import Ceiling, Grant
from apex_refinery.processes.model.placeholders import BUILT_IN

_NAME = re.compile(r"[^\W\d][\w-]{0,99}")
_Visits = Annotated[int, Meta(ge=1, le=limits.PROCESS_VISITS)]
_Voters = Annotated[int, Meta(ge=2, le=limits.PROCESS_VOTERS)]


class TaskBinding(Fields, kw_only=True):
    """Experiment results store a hash of each field of a task, under the field's name."""

    output: MaybeBlank
    """The name of its result in the process's data."""
    max_visits: _Visits | None = None
    sets: dict[str, Any] = {}
    """The variables that it sets, each with its type."""

    @property
    def form(self) -> Form:
        return read_form(self.sets)


class _PromptedTask(TaskBinding, kw_only=True):
    prompt: Text


class CommandTask(TaskBinding, kw_only=True):
    command: Any
    timeout: Positive = 60


class FixtureTask(TaskBinding, kw_only=True):
    default: dict[str, Any] | None = None
    """What it sets when the case has no fixture for it."""


class AgentTask(_PromptedTask, kw_only=True):
    identity: MaybeBlank = ""
    model: MaybeBlank | None = None
    settings: dict[str, Any] = {}
    skills: Texts = Texts()
    tools: Texts = Texts()
    ceiling: Ceiling = Ceiling()
    format: Literal["text", "json"] = "text"
    artifact: MaybeBlank | None = None

    @property
    def is_json(self) -> bool:
        return self.format == "json" or bool(self.sets)

    @property
    def grant(self) -> Grant:
        return Grant(self.tools, self.skills, self.model, self.settings)


class HumanTask(_PromptedTask, kw_only=True):
    key: str = ""
    """Its name in every variant."""
    options: tuple[str, ...] = ()
    """The choices of a decision. A task with none is answered in free text."""
    voters: int = 1
    otherwise: str | None = None
    """The decision if the voters do not all agree."""


class _HumanTaskFields(_PromptedTask, kw_only=True):
    key: MaybeBlank | None = None
    options: Texts | None = None
    by: Literal["any", "consensus"] = "any"
    voters: Any = None
    otherwise: Any = None


Bound = TypeVar("Bound", bound=TaskBinding)
Result = TypeVar("Result")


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
    commands: dict[str, dict[str, Any]] = {}
    fixtures: dict[str, dict[str, Any] | None] = {}
    process: Texts = Texts()
    files: Texts = Texts()
    variables: dict[str, Any] | None = None
    messages: dict[str, dict[str, Any] | None] = {}
    expressions: dict[str, Scalar] = {}
    max_visits: dict[str, _Visits] = {}
    ignore: Texts = Texts()
    ends: Texts = Texts()


class Bindings(Struct):
    tasks: Mapping[str, AgentTask]
    people: Mapping[str, HumanTask]
    ceiling: Ceiling
    result: Selector | None
    description: str
    active: bool
    commands: Mapping[str, CommandTask] = {}
    fixtures: Mapping[str, FixtureTask] = {}
    process: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    variables: Mapping[str, Any] | None = None
    """The start variables, with the values that a case may replace."""
    messages: Mapping[str, Mapping[str, Any]] = {}
    """Those that arrive when they are awaited, unless the case lists its own events."""
    expressions: Mapping[str, str] = {}
    """These replace the file's."""
    max_visits: Mapping[str, int] = {}
    """For the loops that have no task of their own."""
    ignore: tuple[str, ...] = ()
    ends: tuple[str, ...] = ()
    version: str | None = None

    @property
    def steps(self) -> dict[str, TaskBinding]:
        return {**self.tasks, **self.people, **self.commands, **self.fixtures}

    @property
    def prompts(self) -> dict[str, str]:
        return {id: it.prompt for section in (self.tasks, self.people) for id, it in section.items()}

    @property
    def visit_limits(self) -> dict[str, int]:
        return {**self.max_visits, **{id: it.max_visits for id, it in self.steps.items() if it.max_visits}}

    @property
    def uses_variables(self) -> bool:
        declared = (self.commands, self.fixtures, self.messages, self.expressions)
        return self.variables is not None or any(declared) or any(it.sets for it in self.steps.values())

    @property
    def skills(self) -> list[str]:
        return sorted({name for task in self.tasks.values() for name in task.skills})


def with_overrides(task: AgentTask, variant: Variant) -> AgentTask:
    """A variant's own `model` and `settings` override every task's."""
    return task.replace(model=variant.model or task.model, settings={**task.settings, **variant.settings})


def read_bindings(document: object) -> Bindings:
    """Raises ValidationError."""
    require_known_version(document)
    file = parse(document, _BindingsFile)
    agents = _section(file.tasks, AgentTask, "tasks")
    asked = _section(file.people, _HumanTaskFields, "people")
    bindings = Bindings(
        {id: _under(("tasks", id), _agent_task, it, file.ceiling) for id, it in agents.items()},
        {id: _under(("people", id), _human_task, it, id) for id, it in asked.items()},
        file.ceiling,
        None if file.result is None else read_selector(file.result, "result"),
        file.description,
        file.active,
        _section(file.commands, CommandTask, "commands"),
        _section(file.fixtures, FixtureTask, "fixtures"),
        tuple(file.process),
        tuple(_under(("files", place), _own_file, it) for place, it in enumerate(file.files)),
        json_value(file.variables, "variables"),
        {name: json_value(it or {}, "messages", name) for name, it in file.messages.items()},
        {key: str(it) for key, it in file.expressions.items()},
        file.max_visits,
        tuple(file.ignore),
        tuple(file.ends),
        None if file.version is None else str(file.version),
    )
    for id, task in bindings.commands.items():
        read_command(task.command, "commands", id, "command")
    for id, stand_in in bindings.fixtures.items():
        json_value(stand_in.default, "fixtures", id, "default")
    return bindings


def _under(keys: tuple[str | int, ...], read: Callable[..., Result], *given: object) -> Result:
    with under(*keys):
        return read(*given)


def _section(written: Mapping[str, dict[str, Any] | None], kind: type[Bound], name: str) -> dict[str, Bound]:
    found = {}
    for id, fields in written.items():
        with under(name, id):
            stated = {key: it for key, it in (fields or {}).items() if (key, it) != ("output", None)}
            found[id] = parse({"output": default_name(id), **stated}, kind)
            _check_names(found[id].output)
            _under(("sets",), read_form, found[id].sets)
    return found


def default_name(id: str) -> str:
    """An id may hold dots and slashes, and start with a digit. A result's name or a key cannot."""
    return id if _NAME.fullmatch(id) else re.sub(r"[^\w-]|\A(?=\d)", "_", id)[-99:]


def _own_file(name: str) -> str:
    if not is_plain_path(name):
        raise ValidationError((), "it is not in this folder or below it", "Move it there, or copy it.")
    return name


def _agent_task(task: AgentTask, outer: Ceiling) -> AgentTask:
    settings = {name: it for name, it in task.settings.items() if it is not None}
    parse(settings.get("max_tokens", 1), Positive, "settings", "max_tokens")
    for name in (it for it in ("model", "tools") if it in settings):
        remedy = f"Put `{name}` beside `settings`, where the ceiling applies to it."
        raise ValidationError(("settings", name), "it is no setting", remedy)
    _check_names(task.output, artifact=task.artifact)
    settings = json_value(settings, "settings")
    return task.replace(model=task.model or None, settings=settings, ceiling=task.ceiling.within(outer))


def _human_task(given: _HumanTaskFields, id: str) -> HumanTask:
    options = tuple(dict.fromkeys(given.options or ()))
    if given.options is not None and len(options) < 2:
        raise ValidationError(("options",), "a decision needs two or more", "Write [approve, deny, refine].")
    if options and given.sets:
        remedy = "Keep one. In `sets`, a list is a variable's options."
        raise ValidationError(("options",), "it cannot stand beside `sets`", remedy)
    _check_names(given.output, key=(key := given.key or default_name(id)))
    options = options or given.form.options
    shared = {name: getattr(given, name) for name in _PromptedTask.__struct_fields__}
    task = HumanTask(**shared, key=key, options=options)
    if given.by == "any":
        for name in (it for it in ("voters", "otherwise") if getattr(given, it) is not None):
            raise ValidationError((name,), "it is only for consensus", "Add `by: consensus`, or remove it.")
        return task
    if not options:
        raise ValidationError(("by",), "consensus needs a decision", "Add `options`.")
    otherwise = "deny" if given.otherwise is None and "deny" in options else given.otherwise
    otherwise = str(otherwise).lower() if isinstance(otherwise, bool) else otherwise
    voters = 2 if given.voters is None else parse(given.voters, _Voters, "voters")
    return task.replace(voters=voters, otherwise=one_of(otherwise, options, "otherwise"))


def _check_names(output: str, **others: str | None) -> None:
    if output in BUILT_IN:
        raise ValidationError(("output",), f"`{output}` is taken", "Give the task another `output`.")
    for key, name in {"output": output, **others}.items():
        if name is not None and not _NAME.fullmatch(name):
            reason = "expected a name of letters, digits, `_` and `-`"
            raise ValidationError((key,), reason, "Give it one, such as `draft`.")
