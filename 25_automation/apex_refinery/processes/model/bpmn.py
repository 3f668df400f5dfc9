"""Reading a file's processes, and those that they call, into one graph."""

import re
from collections.abc import Collection, Iterator, Sequence
from xml.etree.ElementTree import Element as Xml

from apex_refinery.common import limits
from apex_refinery.processes.expressions.source import ExpressionSource
from apex_refinery.processes.model.diagrams import places_in
from apex_refinery.processes.model.elements import BpmnFile, ElementReader, hooks_in, source_in
from apex_refinery.processes.model.faults import Fault, UnusableFile
from apex_refinery.processes.model.graph import (
    AGENT_TASKS,
    CATCHING,
    CHOICES,
    HUMAN_TASKS,
    MAIN,
    SUB_PROCESSES,
    Element,
    Flow,
    Graph,
    Lane,
    VariableFlow,
    expression_key,
)
from apex_refinery.processes.model.xml_file import MODEL, RESAVE, extensions, local_name, name_of, text_of

_THROWING = ("endEvent", "intermediateThrowEvent", "sendTask")
_SUPPORTED = {*AGENT_TASKS, *HUMAN_TASKS, *SUB_PROCESSES, *CHOICES, *CATCHING, *_THROWING}
_SUPPORTED |= {"parallelGateway", "eventBasedGateway"}
_REFUSED = ("complexGateway", "implicitThrowEvent", "choreographyTask", "subChoreography")
_THROWN = ("message", "signal", "error", "escalation", "link", "terminate", "cancel")
_CAUGHT = (*_THROWN, "timer", "conditional", "compensate")
_NEVER_RUN = (
    "No code in the file is run. To play on without it, list `{}` under `ignore` in the bindings file."
)


def processes_in(root: Xml) -> list[Xml]:
    """Ignores a process with no flows: that is an empty pool, drawn for another party."""
    return [it for it in root.findall(f"{MODEL}process") if it.find(f"{MODEL}sequenceFlow") is not None]


def called_by(activity: Xml) -> str:
    stated = [it.get("processId", "") for it in extensions(activity, "calledElement")]
    return (stated[0] if stated else activity.get("calledElement", "")).strip()


class GraphReader:
    """Unsupported elements stay in the graph, so that what follows them is not called unreachable."""

    def __init__(self, root: Xml, others: Sequence[Xml] = (), bound: Collection[str] = ()) -> None:
        """`others` may hold called processes. A call activity whose id is in `bound` is read as a task."""
        self._file, self._others, self._bound = BpmnFile(root), others, bound
        self._files = [self._file]
        self._elements: dict[str, Element] = {}
        self._flows: list[Flow] = []
        self._expressions: dict[str, ExpressionSource] = {}
        self._pending: list[tuple[Xml, BpmnFile, str]] = []
        self._bodies: dict[Xml, str] = {}
        self.xml: dict[str, Xml] = {}
        """The XML of each element and flow, by its id."""
        self.faults: list[Fault] = []

    def graph(self, chosen: Sequence[str] = ()) -> Graph:
        """`chosen` are the processes that play together, the one that a trial starts first."""
        main, *pools = self._played(chosen)
        self._bodies[main] = MAIN
        self._pending.append((main, self._file, MAIN))
        for pool in pools:
            id = self._body(pool, self._file)
            self._elements[id] = Element(id, "pool", name_of(pool), body=id, is_standby=True)
        while self._pending:
            self._read(*self._pending.pop(0))
        self._flows += self._links()
        tags = (MODEL + "participant", MODEL + "lane")
        found = ((file, it) for file in self._files for tag in tags for it in file.root.iter(tag))
        lanes = tuple(Lane(file.prefix + it.get("id", ""), name_of(it)) for file, it in found)
        drawn = {*self.xml, *(it.id for it in lanes)}
        places = places_in([(it.prefix, it.root) for it in self._files], drawn)
        return Graph(self._elements, tuple(self._flows), lanes, places, self._expressions)

    def _played(self, chosen: Sequence[str]) -> list[Xml]:
        found = {it.get("id", ""): it for it in processes_in(self._file.root)}
        if not found:
            raise UnusableFile(Fault("malformed", None, "It holds no process with a flow", "Draw one."))
        for id in (it for it in chosen if it not in found):
            reason, remedy = f"The file has no process `{id}`", f"Name one of: {', '.join(found)}."
            raise UnusableFile(Fault("unbound", None, reason, remedy, in_bindings=True))
        if chosen:
            return [found[id] for id in dict.fromkeys(chosen)]
        called = {called_by(it) for it in self._file.root.iter(f"{MODEL}callActivity")}
        roots = [it for id, it in found.items() if id not in called] or list(found.values())
        executable = [it for it in roots if it.get("isExecutable") == "true"] or roots
        # A process that only a message starts is not the main one.
        return sorted(
            executable, key=lambda it: all(map(_awaits_a_message, it.findall(f"{MODEL}startEvent")))
        )

    def _body(self, xml: Xml, file: BpmnFile) -> str:
        if xml not in self._bodies:
            self._bodies[xml] = file.prefix + (xml.get("id") or "process")
            self._pending.append((xml, file, self._bodies[xml]))
        return self._bodies[xml]

    def _read(self, container: Xml, file: BpmnFile, parent: str) -> None:
        if local_name(container) == "process":
            self._refuse_hooks(file.prefix + container.get("id", ""), hooks_in(container))
        for xml in (it for it in container if it.tag.startswith(MODEL)):
            if local_name(xml) == "sequenceFlow":
                self._read_flow(self._new_id(xml, file), xml, file)
            elif local_name(xml) in (*_SUPPORTED, *_REFUSED):
                self._read_element(self._new_id(xml, file), xml, file, parent)

    def _new_id(self, xml: Xml, file: BpmnFile) -> str:
        if len(self.xml) == limits.PROCESS_ELEMENTS:
            reason = f"It has more than {limits.PROCESS_ELEMENTS} elements and flows"
            raise UnusableFile(Fault("unsupported", None, reason, "Split the process."))
        if not re.fullmatch(r"\w[\w.-]{0,99}", xml.get("id", "")):
            raise UnusableFile(Fault("malformed", None, f"A {local_name(xml)} has no usable id", RESAVE))
        if (id := file.prefix + xml.attrib["id"]) in self.xml:
            raise UnusableFile(Fault("malformed", id, "two elements have this id", "Give each its own."))
        self.xml[id] = xml
        return id

    def _read_flow(self, id: str, xml: Xml, file: BpmnFile) -> None:
        condition = xml.find(f"{MODEL}conditionExpression")
        source, target = (file.prefix + xml.get(end, "") for end in ("sourceRef", "targetRef"))
        self._flows.append(Flow(id, source, target, name_of(xml), text_of(condition)))
        if written := source_in(condition):
            self._expressions[id] = written
        self._refuse_hooks(id, hooks_in(xml))

    def _read_element(self, id: str, xml: Xml, file: BpmnFile, parent: str) -> None:
        reader = ElementReader(xml, file)
        element = reader.element(parent)
        if xml.get("isForCompensation") == "true" or _is_compensation_start(xml):
            return  # Only a compensation event leads here, and that is refused.
        if element.event and element.event.kind == "compensate" and element.attached_to:
            return
        if element.type in SUB_PROCESSES:
            is_standby = xml.get("triggeredByEvent") == "true"
            element = element.replace(body=self._body(xml, file), is_standby=is_standby)
        elif element.type == "callActivity" and id not in self._bound:
            element = self._with_declared_data(element.replace(body=self._called(called_by(xml), file)))
        self._elements[id] = element
        self._expressions |= reader.expressions
        self._refuse_hooks(id, element.hooks)
        if element.type in _REFUSED:
            self.faults.append(Fault("unsupported", id, f"a {element.type} cannot be played"))
        elif element.type == "adHocSubProcess" and id not in self._bound:
            remedy = f"To do all of it as one task, add `{id}` under `tasks`, `commands` or `fixtures`."
            self.faults.append(Fault("unsupported", id, f"a {element.type} cannot be played", remedy))
        elif element.event and element.event.kind not in (_THROWN if element.type in _THROWING else _CAUGHT):
            reason = f"its {element.event.kind}EventDefinition cannot be played"
            fault = Fault("unsupported", id, reason)
            if element.event.kind == "compensate":
                remedy = f"To play on with nothing undone, list `{id}` under `ignore` in the bindings file."
                fault = fault.replace(remedy=remedy, ignorable=True)
            self.faults.append(fault)

    def _called(self, id: str, caller: BpmnFile) -> str | None:
        for root in (caller.root, self._file.root, *self._others):
            for process in (it for it in processes_in(root) if it.get("id") == id.rpartition(":")[2]):
                file = next((it for it in self._files if it.root is root), None)
                if file is None:
                    self._files.append(file := BpmnFile(root, f"{process.get('id')}/"))
                return self._body(process, file)
        return None

    def _with_declared_data(self, call: Element) -> Element:
        """SpiffWorkflow passes only the inputs and outputs that a called process declares, if any."""
        process = next((xml for xml, id in self._bodies.items() if id == call.body), None)
        if process is None or call.data != VariableFlow():
            return call
        names = {}
        for part, tag in (("in", "dataInput"), ("out", "dataOutput")):
            ids = (it.get("id", "") for it in process.findall(f"{MODEL}ioSpecification/{MODEL}{tag}"))
            # Spiff uses the variable's name as the id. Other modellers generate ids, which are left out.
            names[part] = tuple(it for it in ids if it.isidentifier() and not re.search(r"\A_|\d{6}", it))
            self._expressions |= {
                expression_key(call.id, part, it): ExpressionSource(f"`{it}`", "feel") for it in names[part]
            }
        return call.replace(
            data=VariableFlow(names["in"], names["out"], bool(names["out"]), bool(names["in"]))
        )

    def _refuse_hooks(self, id: str, hooks: Sequence[str]) -> None:
        remedy = _NEVER_RUN.format(id)
        self.faults += [
            Fault("unsupported", id, f"its {it} cannot be played", remedy, ignorable=True) for it in hooks
        ]

    def _links(self) -> Iterator[Flow]:
        """A pair of link events is a flow that is not drawn."""
        links = [
            (it, it.event.names) for it in self._elements.values() if it.event and it.event.kind == "link"
        ]
        for source, names in (pair for pair in links if pair[0].type in _THROWING):
            for target, others in links:
                if target.type in CATCHING and (target.parent, others) == (source.parent, names):
                    yield Flow(f"{source.id}>{target.id}", source.id, target.id)


def _awaits_a_message(start: Xml) -> bool:
    return start.find(f"{MODEL}messageEventDefinition") is not None


def _is_compensation_start(xml: Xml) -> bool:
    return xml.find(f"{MODEL}startEvent/{MODEL}compensateEventDefinition") is not None
