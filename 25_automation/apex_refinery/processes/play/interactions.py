"""Who answers each human task in an experiment. There is no default: each is mapped, or nothing runs."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from apex_refinery.common.errors import ApexError
from apex_refinery.common.node import Node
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import FIXTURES, Case
from apex_refinery.engine.spec import refuse_credentials
from apex_refinery.processes.model.bindings import HumanTask
from apex_refinery.processes.model.process import Process

Mode = Literal["scripted", "ai", "grouped", "live"]
_OWN_KEYS: dict[Mode, tuple[str, ...]] = {
    "scripted": (),
    "ai": ("runner", "personas"),
    "grouped": ("blind",),
    "live": ("assignees",),
}


class Interaction(Struct):
    mode: Mode
    blind: bool = False
    runner: Mapping[str, Any] | None = None
    personas: tuple[str, ...] = ()
    assignees: tuple[str, ...] = ()

    def __str__(self) -> str:
        details = ["blind"] * self.blind + ([self.runner["model"]] if self.runner else []) + [*self.assignees]
        return self.mode + (f" ({', '.join(details)})" if details else "")


def read_interactions(node: Node, processes: Mapping[str, Process]) -> dict[str, Interaction]:
    """`processes` are the variants'. Raises ValidationError."""
    refuse_credentials(node)
    tasks = _human_tasks(processes)
    for name, id, task in (it for it in tasks if not node.get(it[2].key).present):
        remedy = f"Add `{task.key}: {{mode: MODE}}` under `interactions`. The modes: {', '.join(_OWN_KEYS)}."
        node.fail(f"the human task `{id}` of variant {name} has no mode", remedy)
    for key, item in (it for it in node.pairs() if it[0] not in {task.key for *_, task in tasks}):
        item.fail(f"no variant has a human task with the key `{key}`", "Remove it, or correct the key.")
    return {
        key: _interaction(item, max(task.voters for *_, task in tasks if task.key == key))
        for key, item in node.pairs()
    }


def require_fixtures(
    interactions: Mapping[str, Interaction], processes: Mapping[str, Process], cases: Sequence[Case]
) -> None:
    for _, _, task in _human_tasks(processes):
        for case in cases if interactions[task.key].mode == "scripted" else ():
            if problem := _unfit(case.agent.get(FIXTURES, {}).get(task.key), task):
                remedy = f"Give the case `fixtures: {{{task.key}: [...]}}`, with one entry for each visit."
                raise ApexError(f"The case {case.id} cannot replay `{task.key}`: {problem}.", remedy)


def _human_tasks(processes: Mapping[str, Process]) -> list[tuple[str, str, HumanTask]]:
    """Validation has shown that each can be reached."""
    return [(name, id, task) for name, it in processes.items() for id, task in it.bindings.people.items()]


def _interaction(given: Node, voters: int) -> Interaction:
    node = Node({"mode": given.value}, given.keys) if isinstance(given.value, str) else given
    mode = node.get("mode").choice(_OWN_KEYS)
    node.only("mode", *_OWN_KEYS[mode])
    if mode == "ai":
        if not node.get("runner").present:
            node.get("runner").fail("it is missing", "Name the participant's own. The judge never stands in.")
        node.get("runner").get("model").text()
        return Interaction(mode, False, node.get("runner").plain(), _enough(node.get("personas"), voters))
    if mode == "live":
        return Interaction(mode, assignees=_enough(node.get("assignees"), voters))
    return Interaction(mode, node.get("blind").flag(False))


def _enough(node: Node, voters: int) -> tuple[str, ...]:
    distinct = tuple(dict.fromkeys(item.text().strip() for item in node.one_or_more()))
    if len(distinct) < voters:
        reason = f"consensus needs {voters} different ones" if voters > 1 else "it is missing"
        node.fail(reason, "List one for each voter.")
    return distinct


def _unfit(visits: list[list[dict[str, str]]] | None, task: HumanTask) -> str | None:
    if not visits:
        return "it has no fixture"
    if any(len(votes) < task.voters for votes in visits):
        return f"consensus needs {task.voters} votes at each visit"
    answers = (vote["answer"] for votes in visits for vote in votes)
    stray = next((it for it in answers if task.options and it not in task.options), None)
    return stray and f"{stray[:40]!r} is not one of {', '.join(task.options)}"
