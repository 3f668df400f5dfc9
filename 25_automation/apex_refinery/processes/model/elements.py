"""Reading one element: its event, its loop marker and its mappings, as each engine writes them."""

import json
import re
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element as Xml

from apex_refinery.processes.expressions.source import ExpressionSource
from apex_refinery.processes.model.graph import (
    CATCHING,
    Element,
    EventTrigger,
    LoopMarker,
    VariableFlow,
    expression_key,
)
from apex_refinery.processes.model.xml_file import (
    MODEL,
    attribute,
    extensions,
    local_name,
    name_of,
    reference,
    text_of,
)

_HOOK = re.compile(r"\w+Listener|(pre|post)?[sS]cript")
_CAMUNDA_7 = re.compile(r"camunda\.org/schema/1\.0|activiti\.org|flowable\.org|operaton\.org")


class BpmnFile:
    def __init__(self, root: Xml, prefix: str = "") -> None:
        self.root, self.prefix = root, prefix
        """`prefix` sets a called file's ids apart from its caller's."""
        self.by_id = {it.get("id", ""): it for it in root.iter()}
        catching = (it for it in root.iter() if local_name(it) in CATCHING)
        self.received = {reference(part, "messageRef") for it in catching for part in it.iter()}
        used = " ".join({name for it in root.iter() for name in (it.tag, *it.attrib)})
        self.is_camunda_7 = bool(_CAMUNDA_7.search(used)) and not re.search("spiffworkflow|zeebe", used)


def source_in(xml: Xml | None) -> ExpressionSource | None:
    """The expression that is an XML element's text."""
    if xml is None:
        return None
    stated, text = (xml.get("language") or xml.get("scriptFormat") or "").lower(), text_of(xml)
    if resource := attribute(xml, "resource"):
        return ExpressionSource(resource, "another file")
    language = next((it for it in ("feel", "juel", "xpath", "python") if it in stated), stated)
    # Some modellers state XPath, the standard's default, whatever is typed.
    is_marked = language == "xpath" and text.startswith(("${", "#{"))
    return ExpressionSource(text, "" if is_marked else language) if text else None


def hooks_in(xml: Xml) -> tuple[str, ...]:
    found = map(local_name, xml.findall(f"{MODEL}extensionElements//*"))
    own = {local_name(it) for it in xml.findall(f"{MODEL}extensionElements/*")}
    # A script within a mapping is an expression, and so is that of a Camunda 8 script task.
    is_task = local_name(xml) == "scriptTask"
    names = (it for it in found if _HOOK.fullmatch(it) and (it != "script" or (it in own and not is_task)))
    return tuple(dict.fromkeys(names))


class ElementReader:
    def __init__(self, xml: Xml, file: BpmnFile) -> None:
        self._xml, self._file, self._id = xml, file, file.prefix + xml.attrib["id"]
        self.expressions: dict[str, ExpressionSource] = {}

    def element(self, parent: str) -> Element:
        xml, prefix = self._xml, self._file.prefix
        default, attached_to = xml.get("default"), reference(xml, "attachedToRef")
        return Element(
            self._id,
            local_name(xml),
            name_of(xml),
            default and prefix + default,
            parent,
            attached_to=prefix + attached_to if local_name(xml) == "boundaryEvent" else None,
            event=self._event(),
            loop=self._loop(),
            data=self._data(),
            documentation=text_of(xml, f"{MODEL}documentation"),
            script=text_of(xml, f"{MODEL}script"),
            hooks=hooks_in(xml),
        )

    def _add_expression(self, part: str, source: ExpressionSource | None, variable: str = "") -> None:
        if source:
            self.expressions[expression_key(self._id, part, variable)] = source

    def _event(self) -> EventTrigger | None:
        xml = self._xml
        referred = (self._file.by_id.get(text_of(it)) for it in xml.findall(f"{MODEL}eventDefinitionRef"))
        found = [it for it in (*xml, *referred) if it is not None and it.tag.endswith("EventDefinition")]
        if len(found) > 1:
            return EventTrigger("multiple")
        if not found:
            return self._named("message", xml) if local_name(xml) in ("receiveTask", "sendTask") else None
        kind = local_name(found[0]).removesuffix("EventDefinition")
        for tag in ("timeDuration", "timeDate", "timeCycle"):
            self._add_expression("timer", source_in(found[0].find(MODEL + tag)))
        self._add_expression("condition", source_in(found[0].find(f"{MODEL}condition")))
        return self._named(kind, found[0])

    def _named(self, kind: str, definition: Xml) -> EventTrigger:
        xml, id = self._xml, reference(definition, f"{kind}Ref")
        shared = self._file.by_id.get(id, definition) if id else definition
        code = shared.get(f"{kind}Code", "")
        names = [code, name_of(shared) if id or kind == "link" else "", id]
        if kind == "link" and not any(names):
            names = [name_of(xml)]
        if kind in ("message", "signal"):
            names += [self._id, *self._message_flows()]
        interrupts = "false" not in (xml.get("cancelActivity"), xml.get("isInterrupting"))
        variable = attribute(definition, f"{kind}CodeVariable")
        trigger = EventTrigger(
            kind, tuple(dict.fromkeys(filter(None, names))), interrupts, variable, code=code
        )
        return self._with_payload(trigger, [xml, definition, shared])

    def _message_flows(self) -> Iterator[str]:
        """The ids of those that start or end at this element."""
        for flow in self._file.root.iter(f"{MODEL}messageFlow"):
            if self._xml.get("id") in (reference(flow, "sourceRef"), reference(flow, "targetRef")):
                yield self._file.prefix + flow.get("id", "")

    def _with_payload(self, trigger: EventTrigger, holders: list[Xml]) -> EventTrigger:
        """A payload matters only where a process in this file receives it."""
        variables, payloads = (
            [it for holder in holders for it in extensions(holder, tag)]
            for tag in ("messageVariable", "messagePayload")
        )
        if local_name(self._xml) in CATCHING:
            return trigger.replace(payload_variable=text_of(variables[0]) if variables else "")
        if payloads and self._file.received.intersection(trigger.names):
            self._add_expression("payload", source_in(payloads[0]))
        return trigger

    def _loop(self) -> LoopMarker | None:
        if (marker := self._xml.find(f"{MODEL}standardLoopCharacteristics")) is not None:
            self._add_expression("while", source_in(marker.find(f"{MODEL}loopCondition")))
            stated = marker.get("loopMaximum", "")
            maximum = int(stated[:9]) if stated.isdecimal() else None
            return LoopMarker("standard", maximum=maximum, tests_first=marker.get("testBefore") == "true")
        marker = self._xml.find(f"{MODEL}multiInstanceLoopCharacteristics")
        return None if marker is None else self._instances(marker)

    def _instances(self, marker: Xml) -> LoopMarker:
        loop = LoopMarker("sequential" if marker.get("isSequential") == "true" else "parallel")
        self._add_expression("until", source_in(marker.find(f"{MODEL}completionCondition")))
        for zeebe in extensions(marker, "loopCharacteristics"):
            for part, name in (("items", "inputCollection"), ("result", "outputElement")):
                self._add_expression(
                    part, ExpressionSource(zeebe.attrib[name], "feel") if zeebe.get(name) else None
                )
            return loop.replace(
                item=zeebe.get("inputElement", ""), results=zeebe.get("outputCollection", ""), first_count=1
            )
        items = attribute(marker, "collection") or self._variable(text_of(marker, f"{MODEL}loopDataInputRef"))
        count = source_in(marker.find(f"{MODEL}loopCardinality"))
        self._add_expression("items", ExpressionSource(items) if items else count)
        item, result = (_item_name(marker.find(MODEL + it)) for it in ("inputDataItem", "outputDataItem"))
        self._add_expression("result", ExpressionSource(f"`{result}`", "feel") if result else None)
        results = self._variable(text_of(marker, f"{MODEL}loopDataOutputRef"))
        return loop.replace(item=attribute(marker, "elementVariable") or item, results=results)

    def _variable(self, id: str) -> str:
        """The standard refers to a declaration, and SpiffWorkflow to the variable itself."""
        return name_of(self._file.by_id[id]) or id if id and id in self._file.by_id else id

    def _data(self) -> VariableFlow:
        xml = self._xml
        inputs, outputs = self._mapped("in", "input"), self._mapped("out", "output")
        computes = ""
        for script in (it for it in extensions(xml, "script") if it.get("expression")):
            computes = script.get("resultVariable", "")
            self._add_expression("script", ExpressionSource(script.attrib["expression"], "feel"))
        flow = VariableFlow(inputs, outputs, bool(extensions(xml, "output")), computes=computes)
        for called in extensions(xml, "calledElement"):
            keeps = flow.keeps_results or called.get("propagateAllChildVariables") == "false"
            return flow.replace(
                keeps_results=keeps, is_isolated=called.get("propagateAllParentVariables") == "false"
            )
        if local_name(xml) == "callActivity" and self._file.is_camunda_7:
            takes, gives = (
                any(it.get("variables") == "all" for it in extensions(xml, way)) for way in ("in", "out")
            )
            is_inherited = takes or attribute(xml, "inheritVariables") == "true"
            return flow.replace(keeps_results=not gives, is_isolated=not is_inherited)
        return flow

    def _mapped(self, part: str, word: str) -> tuple[str, ...]:
        """The variables that its mappings set. The arguments are `in` and `input`, or `out` and `output`."""
        found = {name: source for name, source in _mappings(self._xml, part, word) if name}
        for name, source in found.items():
            self._add_expression(part, source, name)
        return tuple(found)


def _item_name(xml: Xml | None) -> str:
    return "" if xml is None else name_of(xml) or xml.get("id", "")


def _mappings(xml: Xml, part: str, word: str) -> Iterator[tuple[str, ExpressionSource]]:
    for it in extensions(xml, word):  # Camunda 8
        text = it.get("source", "").strip() or "=null"
        yield it.get("target", ""), ExpressionSource(text, "feel" if text.startswith("=") else "literal")
    for it in extensions(xml, f"{word}Parameter"):  # Camunda 7
        yield it.get("name", ""), _parameter(it)
    for it in extensions(xml, part):  # A call activity in Camunda 7, Activiti or Flowable
        copied = ExpressionSource(f"${{execution.getVariable({json.dumps(it.get('source', ''))})}}", "juel")
        stated = it.get("sourceExpression")
        yield it.get("target", ""), ExpressionSource(stated, "juel") if stated else copied


def _parameter(xml: Xml) -> ExpressionSource:
    """A script within a list or map gets a language that `read_expression` refuses."""
    if scripts := xml.findall(".//{*}script"):
        is_whole = scripts[0] in list(xml)
        return (is_whole and source_in(scripts[0])) or ExpressionSource("", "a list or map")
    if len(xml):
        return ExpressionSource(json.dumps(_structure(xml)), "structure")
    return ExpressionSource(text_of(xml), "juel") if text_of(xml) else ExpressionSource("null", "feel")


def _structure(xml: Xml, depth: int = 0) -> Any:
    if depth < 20 and local_name(xml) == "map":
        return {it.get("key", ""): _structure(it, depth + 1) for it in xml}
    if depth < 20 and local_name(xml) == "list":
        return [_structure(it, depth + 1) for it in xml]
    return _structure(xml[0], depth + 1) if depth < 20 and len(xml) else text_of(xml)
