"""The bindings file: who does each task of a process, and with what."""

import re
from collections.abc import Mapping
from typing import Any

from apex_refinery.common import limits
from apex_refinery.common.node import Node
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import Selector
from apex_refinery.engine.cases.checks import read_selector
from apex_refinery.processes.model.ceilings import Ceiling, Grant, read_ceiling
from apex_refinery.processes.model.data import BUILT_IN

_ABOUT = ("schema_version", "description", "version", "active", "improvement_history")
_SHARED = ("prompt", "output", "max_visits")
_NAME = re.compile(r"[^\W\d][\w-]{0,99}")


class AgentTask(Struct):
    prompt: str
    output: str
    """Its name in the process's data."""
    max_visits: int | None
    identity: str
    model: str | None
    settings: Mapping[str, Any]
    skills: tuple[str, ...]
    tools: tuple[str, ...]
    ceiling: Ceiling
    """Its own, within the process's."""
    format: str
    artifact: str | None

    @property
    def grant(self) -> Grant:
        return Grant(self.tools, self.skills, self.model, self.settings)


class HumanTask(Struct):
    prompt: str
    output: str
    max_visits: int | None
    key: str
    """What it is called in every variant."""
    options: tuple[str, ...]
    """A decision has these. Any other task is answered in words."""
    voters: int
    """More than one must all agree."""
    otherwise: str | None
    """The decision where they do not."""


class Bindings(Struct):
    tasks: Mapping[str, AgentTask]
    people: Mapping[str, HumanTask]
    ceiling: Ceiling
    result: Selector | None = None
    description: str = ""
    active: bool = True

    @property
    def steps(self) -> dict[str, AgentTask | HumanTask]:
        return {**self.tasks, **self.people}

    @property
    def skills(self) -> list[str]:
        return sorted({name for task in self.tasks.values() for name in task.skills})


def read_bindings(root: Node) -> Bindings:
    """Raises ValidationError."""
    root.of_known_version().only(*_ABOUT, "result", "ceiling", "tasks", "people")
    ceiling, result = read_ceiling(root.get("ceiling")), root.get("result")
    bindings = Bindings(
        tasks={id: _agent_task(id, node, ceiling) for id, node in root.get("tasks").pairs()},
        people={id: _human_task(id, node) for id, node in root.get("people").pairs()},
        ceiling=ceiling,
        result=read_selector(result) if result.present else None,
        description=root.get("description").text(""),
        active=root.get("active").flag(True),
    )
    if bindings.result:
        _require_maker(bindings, bindings.result, result)
    return bindings


def _require_maker(bindings: Bindings, selector: Selector, place: Node) -> None:
    if selector.file:
        wanted, made = selector.file.partition("@")[0], {it.artifact for it in bindings.tasks.values()}
    elif selector.path:
        wanted, made = (
            selector.path.partition(".")[0],
            {*BUILT_IN, *(it.output for it in bindings.steps.values())},
        )
    else:
        return
    if wanted not in made:
        known = ", ".join(sorted(filter(None, made)))
        place.fail(
            f"no task makes `{wanted}`", f"Name one of: {known}." if known else "Give a task that `artifact`."
        )


def _agent_task(id: str, node: Node, outer: Ceiling) -> AgentTask:
    node.only(*AgentTask.__struct_fields__)
    node.get("settings").get("max_tokens").integer(1, least=1)
    for name in ("model", "tools"):
        if (misplaced := node.get("settings").get(name)).present:
            misplaced.fail(
                "it is no setting", f"Give `{name}` beside `settings`, where the ceiling bounds it."
            )
    return AgentTask(
        *_shared(id, node),
        identity=node.get("identity").text(""),
        model=node.get("model").text("") or None,
        settings={name: it.plain() for name, it in node.get("settings").pairs() if it.present},
        skills=node.get("skills").texts(),
        tools=node.get("tools").texts(),
        ceiling=read_ceiling(node.get("ceiling")).under(outer),
        format=node.get("format").choice(("text", "json"), "text"),
        artifact=_name(node.get("artifact"), "") if node.get("artifact").present else None,
    )


def _human_task(id: str, node: Node) -> HumanTask:
    node.only(*_SHARED, "key", "options", "by", "voters", "otherwise")
    options = tuple(dict.fromkeys(node.get("options").texts()))
    if node.get("options").present and len(options) < 2:
        node.get("options").fail("a decision needs two or more", "Write [approve, deny, refine].")
    return HumanTask(*_shared(id, node), _name(node.get("key"), id), options, *_voting(node, options))


def _voting(node: Node, options: tuple[str, ...]) -> tuple[int, str | None]:
    if node.get("by").choice(("any", "consensus"), "any") == "any":
        for stray in (it for it in map(node.get, ("voters", "otherwise")) if it.present):
            stray.fail("it is only for consensus", "Add `by: consensus`, or remove it.")
        return 1, None
    if not options:
        node.get("by").fail("consensus needs a decision", "Add `options`.")
    otherwise = node.get("otherwise").choice(options, "deny" if "deny" in options else None)
    return node.get("voters").integer(2, least=2, most=limits.PROCESS_VOTERS), otherwise


def _shared(id: str, node: Node) -> tuple[str, str, int | None]:
    output, visits = _name(node.get("output"), id), node.get("max_visits")
    if output in BUILT_IN:
        node.get("output").fail(f"`{output}` is taken", "Give the task another `output`.")
    most = visits.integer(least=1, most=limits.PROCESS_VISITS) if visits.present else None
    return node.get("prompt").text(), output, most


def _name(node: Node, default: str) -> str:
    if not _NAME.fullmatch(name := node.text(default)):
        node.fail("expected a name of letters, digits, `_` and `-`", "Give it one, such as `draft`.")
    return name
