"""Bindings that a process validates and plays with, for a person to improve."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element as Xml

from apex_refinery.common import limits
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import one_line
from apex_refinery.processes.drafts.declarations import assigned_by, form_fields
from apex_refinery.processes.drafts.document import DraftDocument
from apex_refinery.processes.drafts.stand_ins import stand_ins
from apex_refinery.processes.drafts.variables import START, DraftedVariable, VariableOrigins, takes_a_message
from apex_refinery.processes.model import soundness
from apex_refinery.processes.model.bindings import default_name, read_bindings
from apex_refinery.processes.model.bpmn import GraphReader, called_by, processes_in
from apex_refinery.processes.model.graph import CATCHING, UNCONDITIONAL_GATEWAYS, Element
from apex_refinery.processes.model.placeholders import BUILT_IN
from apex_refinery.processes.model.xml_file import MODEL, extensions, name_of, text_of

_LOOP_VISITS = 3
_BY_FIXTURE = ("scriptTask", "businessRuleTask", "callActivity")
_Variables = Mapping[str, DraftedVariable]


class BindingsDraft:
    def __init__(self, root: Xml, called: Mapping[str, Xml], folder: Path) -> None:
        """`called` are the files that hold the processes which it calls, by name. Raises UnusableFile."""
        self._root, self._called, self._folder = root, called, folder
        self._reader = GraphReader(root, list(called.values()))
        as_written = self._reader.graph()
        self._stand_ins = list(stand_ins(as_written))
        self._graph = as_written.with_expressions({it.key: it.text for it in self._stand_ins})
        self._lost, self._bounds = soundness.unreached(self._graph), self._loop_bounds()
        self._document, self._messages = DraftDocument(), set[str]()

    def write(self) -> DraftDocument:
        graph, document, xml = self._graph, self._document, self._reader.xml
        ids, roots = [id for id in graph.elements if id in xml], [self._root, *self._called.values()]
        forms = {id: form_fields(xml[id], roots, self._folder) for id in ids}
        variables = VariableOrigins(graph, forms, {id: assigned_by(xml[id]) for id in ids}).by_origin()
        self._write_heading(variables.get(START, {}))
        for element in (it for it in graph.elements.values() if it.id not in self._lost):
            if takes_a_message(element):
                self._write_message(element, variables.get(element.id, {}))
            elif element.is_task and not element.data.computes:
                self._write_task(element, variables.get(element.id, {}))
        for it in self._stand_ins:
            document.add("expressions", it.key, it.text, f"{it.why}.")
        for id, most in self._bounds.items():
            if not graph.elements[id].is_task or graph.elements[id].data.computes:
                document.add("max_visits", id, most)
        self._write_accepted_faults()
        return document

    def _write_heading(self, variables: _Variables) -> None:
        process = processes_in(self._root)[0]
        about = text_of(process, f"{MODEL}documentation") or name_of(process)
        if about:
            self._document.state("description", one_line(redact(about), 300))
        for name in self._called:
            self._document.add_item("files", name)
        if not variables:
            self._document.state("variables", {})
        for name, it in variables.items():
            self._document.add("variables", name, it.example, "an example. A case's `variables` replace it.")

    def _write_message(self, element: Element, variables: _Variables) -> None:
        assert element.event
        name = element.event.names[0]
        thrown = (it.event for it in self._graph.elements.values() if it.event and it.type not in CATCHING)
        if name not in self._messages and not any({*it.names} & {*element.event.names} for it in thrown):
            self._messages.add(name)
            values = {name: it.example for name, it in variables.items()}
            mark = "what it carries. These are examples." if values else ""
            self._document.add("messages", name, values, mark)

    def _write_task(self, element: Element, variables: _Variables) -> None:
        is_person = element.type in ("userTask", "manualTask")
        section = "people" if is_person else "fixtures" if element.type in _BY_FIXTURE else "tasks"
        binding: dict[str, Any] = {}
        if section == "fixtures":
            binding["default"] = {name: it.example for name, it in variables.items()}
        else:
            binding["prompt"] = self._prompt(element)
            if variables:
                binding["sets"] = {name: it.type for name, it in variables.items()}
        if default_name(element.id) in BUILT_IN:
            binding["output"] = f"{element.id}_task"
        if element.id in self._bounds:
            binding["max_visits"] = self._bounds[element.id]
        marks = " ".join(self._marks(element, section, variables))
        self._document.add(section, element.id, binding, marks, element.name)

    def _marks(self, element: Element, section: str, variables: _Variables) -> Iterator[str]:
        if element.type == "callActivity":
            called = called_by(self._reader.xml[element.id])
            yield f"`{called}` is in no file here or below. Copy it here, add it to `files`, delete this."
        elif section == "fixtures":
            what = "script" if element.type == "scriptTask" else "decision table"
            yield f"Its {what} is not run. Give what it sets, or move it to `commands` or `tasks`."
        elif element.type == "adHocSubProcess":
            yield "The tasks inside it are not played. Say what one agent must do in their place."
        elif section == "tasks":
            yield "Say what the agent must do, or move it to `commands` or `fixtures`."
        if guessed := [f"`{name}`" for name, it in variables.items() if it.is_guessed]:
            yield f"Check that this is the task that sets {', '.join(guessed)}."

    def _prompt(self, element: Element) -> str:
        xml = self._reader.xml[element.id]
        told = "\n".join(map(text_of, extensions(xml, "instructionsForEndUser")))
        # Spiff's instructions are Jinja, which only its own engine fills in.
        told = re.sub(r"\{\{\s*(.*?)\s*\}\}", r"[\1]", re.sub(r"(?s)\{%.*?%\}", "", told)).strip()
        parts = [
            "{{ self.name }}" if element.name else f"Do the task {element.id}.",
            "{{ self.documentation }}" if element.documentation else "",
            redact(told[: limits.QUOTE_CHARACTERS]),
            "The request: {{ input }}\nThe data: {{ self.variables }}",
            *(f"Before this: {{{{ {default_name(id)} }}}}" for id in self._tasks_before(element.id)),
        ]
        return "\n\n".join(filter(None, parts))

    def _tasks_before(self, id: str) -> list[str]:
        """The nearest ones that an agent or a person does."""
        graph = self._graph
        tasks = [it.id for it in graph.elements.values() if it.is_task and not it.data.computes]
        last = (it for it in tasks if id in graph.after([it], avoiding=set(tasks) - {id}))
        return [it for it in last if graph.elements[it].type not in _BY_FIXTURE and it not in self._lost]

    def _loop_bounds(self) -> dict[str, int]:
        bounds: dict[str, int] = {}
        bindings = read_bindings({})
        while faults := list(soundness.unbounded_loops(self._graph, bindings.replace(max_visits=bounds))):
            bounds |= {self._best_in_loop(str(it.element), bounds): _LOOP_VISITS for it in faults}
        return bounds

    def _best_in_loop(self, id: str, bounds: Mapping[str, int]) -> str:
        graph = self._graph
        loop = [it for it in graph.after([id], avoiding=bounds) if id in graph.after([it], avoiding=bounds)]
        return next((it.id for it in graph.elements.values() if it.id in loop and it.is_task), id)

    def _write_accepted_faults(self) -> None:
        graph, ignored = self._graph, dict[str, str]()
        # Passing over compensation changes what the process does, so a person must choose that.
        for fault in (it for it in self._reader.faults if it.ignorable and "compensate" not in it.reason):
            ignored[str(fault.element)] = (
                "its scripts and listeners are not run. Add what they set to a task."
            )
        forks = graph.of_type(*UNCONDITIONAL_GATEWAYS)
        for flow in (it for it in graph.flows if it.source in forks and it.id in graph.expressions):
            ignored[flow.id] = "this gateway ignores the flow's condition."
        for id, why in (ignored | dict.fromkeys(self._lost, "no flow from the start leads to it.")).items():
            self._document.add_item("ignore", id, why)
        for id in (it for it in soundness.dead_ends(graph) if it not in self._lost):
            self._document.add_item("ends", id, "a path stops here, with no end event.")
