"""Where each variable that a process reads comes from: a task, a message or the start."""

from collections.abc import Mapping
from typing import Any

from apex_refinery.common.structs import Struct
from apex_refinery.processes.drafts.declarations import DeclaredField
from apex_refinery.processes.drafts.examples import (
    candidates_for,
    chosen_values,
    example_of,
    type_of,
    uses_by_key,
)
from apex_refinery.processes.expressions.usage import VariableUse
from apex_refinery.processes.model.credentials import is_credential
from apex_refinery.processes.model.data_flow import given_by
from apex_refinery.processes.model.graph import CATCHING, Element, Graph, owner_of, part_of
from apex_refinery.processes.model.placeholders import BUILT_IN

START = ""


class DraftedVariable(Struct):
    type: str | list[Any]
    example: Any
    is_guessed: bool = False
    """Nothing in the file says that it is set here."""


def takes_a_message(element: Element) -> bool:
    is_awaited = element.type in CATCHING and element.type not in ("startEvent", "boundaryEvent")
    return is_awaited and element.event is not None and element.event.kind in ("message", "signal")


class VariableOrigins:
    def __init__(
        self, graph: Graph, forms: Mapping[str, list[DeclaredField]], assigned: Mapping[str, dict[str, Any]]
    ) -> None:
        self._graph, self._forms, self._assigned = graph, forms, assigned
        self._uses = uses_by_key(graph)
        self._by_path: dict[str, list[VariableUse]] = {}
        for use in (it for uses in self._uses.values() for it in uses if _root(it.path) not in BUILT_IN):
            self._by_path.setdefault(use.path, []).append(use)
        # A variable whose fields are read is given by those fields.
        paths = [it for it in self._by_path if not any(other.startswith(f"{it}.") for other in self._by_path)]
        self._candidates = {path: self._candidates_for(path) for path in paths}
        self._values = chosen_values(graph, self._uses, self._candidates)

    def by_origin(self) -> dict[str, dict[str, DraftedVariable]]:
        """Under an element's id, or `START`."""
        found: dict[str, dict[str, DraftedVariable]] = {}
        for key, path in ((key, it.path) for key, uses in self._uses.items() for it in uses):
            for origin in self._origins(key, path, found) if path in self._values else ():
                is_guessed = origin != START and not self._declares(origin, path)
                found.setdefault(origin, {})[path] = DraftedVariable(
                    self._type(path), _storable(path, self._values[path]), is_guessed
                )
        for id, fields in self._forms.items():
            own = found.setdefault(id if self._graph.elements[id].is_task else START, {})
            for field in fields:
                is_needed = field.is_required or field.name in own or isinstance(field.type, list)
                example = _storable(field.name, self._values.get(field.name, example_of(field.type)))
                own[field.name] = DraftedVariable(field.type if is_needed else f"{field.type}?", example)
        return found

    def _candidates_for(self, path: str) -> list[Any]:
        found = candidates_for(self._by_path[path])
        for field in (it for fields in self._forms.values() for it in fields if it.name == path):
            fitting = [it for it in found if type_of(it) == type_of(example_of(field.type))]
            return field.type if isinstance(field.type, list) else fitting or [example_of(field.type)]
        stated = [it[path] for it in self._assigned.values() if it.get(path) is not None]
        return [*stated[:1], *found]

    def _type(self, path: str) -> str | list[Any]:
        uses, example = self._by_path[path], self._values[path]
        if not any(it.examples for it in uses):
            return "any"
        if all(it.is_choice for it in uses if it.examples) and isinstance(example, str):
            named = [it for use in uses for it in use.examples]
            has_other_way = len(set(named)) == 1 or self._has_default(path)
            return list(dict.fromkeys([example, *(self._candidates[path] if has_other_way else named)]))
        is_optional = None in self._candidates[path] and example is not None
        return f"{type_of(example)}?" if is_optional else type_of(example)

    def _has_default(self, path: str) -> bool:
        reading = (
            it for it in self._graph.flows if any(use.path == path for use in self._uses.get(it.id, ()))
        )
        return any(
            self._graph.elements[it.source].default for it in reading if it.source in self._graph.elements
        )

    def _declares(self, id: str, path: str) -> bool:
        names = [*self._assigned.get(id, ()), *(it.name for it in self._forms.get(id, ()))]
        return _root(path) in map(_root, names)

    def _origins(self, key: str, path: str, found: Mapping[str, Mapping[str, DraftedVariable]]) -> list[str]:
        """Where the bindings should set a variable that the expression `key` reads."""
        graph, part = self._graph, part_of(key)
        at = next((it.source for it in graph.flows if it.id == key), owner_of(key))
        if at not in graph.elements:
            return []
        element, reads_own_result = graph.elements[at], part in ("out", "result", "while", "until")
        givers = [it for it in graph.elements.values() if _root(path) in map(_root, given_by(it))]
        # The file names the variable for a message's payload, but only the bindings can give its content.
        if receivers := [it.id for it in givers if _receives_payload(it, _root(path))]:
            return receivers
        # A mapping from `x` to `x` needs an `x` from elsewhere.
        if key.endswith(f":{path}") or (part == "in" and _root(path) in element.data.inputs):
            givers = [it for it in givers if it.id != at and _root(path) not in it.data.inputs]
        if givers:
            return []
        declaring = [id for id in graph.elements if self._declares(id, path) and self._sets_anything(id)]
        if reads_own_result and self._sets_anything(at) and (part == "out" or not declaring):
            return [at]
        at_start = [START] if any(self._declares(id, path) for id in graph.of_type("startEvent")) else []
        known = [*declaring, *at_start] or [id for id, it in found.items() if path in it]
        if not known and (not part or reads_own_result):
            known = self._nearest(at, set())
        is_too_late = known and START not in known and self._may_come_first(element, known, part)
        return [*known, START] if is_too_late else known or [START]

    def _sets_anything(self, id: str) -> bool:
        element = self._graph.elements[id]
        return (element.is_task and not element.data.computes) or takes_a_message(element)

    def _may_come_first(self, element: Element, setters: list[str], part: str) -> bool:
        """Whether it can be reached before any of those that set the variable."""
        graph = self._graph
        holders = (
            it.id for it in graph.elements.values() if any(inner.id in setters for inner in graph.within(it))
        )
        blocking = {*setters, *holders} - ({element.id} if part else set())
        entries = graph.entries(element.parent)
        is_open = element.id in {*entries, *graph.after(entries, avoiding=blocking)}
        holder = next((it for it in graph.elements.values() if it.body == element.parent), None)
        if not is_open or holder is None or holder.is_standby or holder in graph.within(holder):
            return is_open
        return self._may_come_first(holder, setters, "in")

    def _nearest(self, id: str, seen: set[str]) -> list[str]:
        """The last tasks before an element that could set a variable which nothing declares."""
        if id in seen or id not in self._graph.elements:
            return []
        seen.add(id)
        graph, element = self._graph, self._graph.elements[id]
        cannot_set_it = (
            element.type == "manualTask"
            or element.data.keeps_results
            or (element.script and self._assigned.get(id))
        )
        if self._sets_anything(id) and not cannot_set_it:
            return [id]
        is_open = element.body is not None and not element.data.keeps_results
        ends = (
            [it.id for it in graph.inside(element.body or "") if not graph.leaving(it.id)] if is_open else []
        )
        inner = [it for end in ends for it in self._nearest(end, seen)]
        before = [it.source for it in graph.entering(id)]
        return inner or list(dict.fromkeys(it for source in before for it in self._nearest(source, seen)))


def _receives_payload(element: Element, variable: str) -> bool:
    return bool(takes_a_message(element) and element.event and element.event.payload_variable == variable)


def _storable(path: str, example: Any) -> Any:
    """`password: text` would be refused as a credential, and a reference to a secret is not."""
    return "secret:NAME" if isinstance(example, str) and is_credential(path, example) else example


def _root(path: str) -> str:
    return path.partition(".")[0]
