"""Reading BPMN 2.0 XML as modellers save it: any prefix, with pools, lanes, extensions and a diagram."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element as Xml

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, fromstring

from apex_refinery.common import limits
from apex_refinery.processes.model.faults import Fault, UnusableFile
from apex_refinery.processes.model.graph import AGENT_TASKS, HUMAN_TASKS, Element, Flow, Graph, Lane

_MODEL = "{http://www.omg.org/spec/BPMN/20100524/MODEL}"
_SUPPORTED = {*AGENT_TASKS, *HUMAN_TASKS, "startEvent", "endEvent", "exclusiveGateway", "parallelGateway"}
# These do not affect what runs next.
_IGNORED = {
    *("documentation", "extensionElements", "laneSet", "textAnnotation", "association", "group"),
    *("dataObject", "dataObjectReference", "dataStoreReference", "property", "ioSpecification"),
}
_CHANGES_BEHAVIOUR = re.compile(r"\w+EventDefinition|\w+LoopCharacteristics|\w+Listener|(pre|post)?[sS]cript")
_COORDINATES = ("x", "y", "width", "height")
_RESAVE = "Save it again from bpmn.io or Camunda Modeler."


def parse(data: bytes) -> Xml:
    try:
        root = fromstring(data, forbid_dtd=True)
    except DefusedXmlException:
        reason = "It declares a DOCTYPE or XML entities, which are refused"
        raise UnusableFile(Fault("unsupported", None, reason, "Remove the declaration.")) from None
    except (ParseError, ValueError, LookupError) as error:
        line = getattr(error, "position", (None,))[0]
        raise UnusableFile(Fault("malformed", None, f"It is not XML: {error}", _RESAVE, line=line)) from None
    if root.tag != f"{_MODEL}definitions":
        raise UnusableFile(Fault("malformed", None, "It is not a BPMN 2.0 file", _RESAVE))
    return root


def read_graph(root: Xml) -> tuple[Graph, list[Fault]]:
    """Unsupported elements stay in the graph, so that what follows them is not called unreachable."""
    process = _only_process(root)
    parts = [it for it in process if it.tag.startswith(_MODEL) and local_name(it) not in _IGNORED]
    _require_ids(parts)
    flows = tuple(_flow(it) for it in parts if local_name(it) == "sequenceFlow")
    elements = [_element(it) for it in parts if local_name(it) != "sequenceFlow"]
    lanes = (it for tag in ("participant", "lane") for it in root.iter(_MODEL + tag))
    drawn = tuple(Lane(it.get("id", ""), _name(it)) for it in lanes)
    graph = Graph({it.id: it for it in elements}, flows, drawn, dict(_coordinates(root)))
    return graph, [fault for part in (*parts, _own_extensions(process)) for fault in _unsupported(part)]


def local_name(xml: Xml) -> str:
    return xml.tag.rpartition("}")[2]


def _only_process(root: Xml) -> Xml:
    """Ignores a process with no flows: that is an empty pool, drawn for another party."""
    found = [it for it in root.findall(f"{_MODEL}process") if it.find(f"{_MODEL}sequenceFlow") is not None]
    if not found:
        raise UnusableFile(Fault("malformed", None, "It holds no process with a flow", "Draw one."))
    if len(found) > 1:
        remedy = "Keep one process to a file. Use lanes for the parties."
        raise UnusableFile(Fault("unsupported", found[1].get("id"), "it is a second process", remedy))
    return found[0]


def _require_ids(parts: list[Xml]) -> None:
    if len(parts) > limits.PROCESS_ELEMENTS:
        reason = f"It has more than {limits.PROCESS_ELEMENTS} elements and flows"
        raise UnusableFile(Fault("unsupported", None, reason, "Split the process."))
    seen = set()
    for part in parts:
        if not re.fullmatch(r"[^\W\d][\w.-]{0,99}", id := part.get("id", "")):
            raise UnusableFile(Fault("malformed", None, f"A {local_name(part)} has no usable id", _RESAVE))
        if id in seen:
            raise UnusableFile(Fault("malformed", id, "two elements have this id", "Give each its own."))
        seen.add(id)


def _name(xml: Xml) -> str:
    return " ".join(xml.get("name", "").split())


def _element(xml: Xml) -> Element:
    return Element(xml.attrib["id"], local_name(xml), _name(xml), xml.get("default"))


def _flow(xml: Xml) -> Flow:
    condition = xml.findtext(f"{_MODEL}conditionExpression", "").strip()
    return Flow(xml.attrib["id"], xml.get("sourceRef", ""), xml.get("targetRef", ""), _name(xml), condition)


def _own_extensions(process: Xml) -> Xml:
    """The process without its elements, which are checked separately."""
    bare = Xml(process.tag, process.attrib)
    bare.extend(process.findall(f"{_MODEL}extensionElements"))
    return bare


def _unsupported(part: Xml) -> Iterator[Fault]:
    id, tag = part.get("id"), local_name(part)
    if tag not in (*_SUPPORTED, "sequenceFlow", "process"):
        remedy = "No code in the file is run. Use a service task." if tag == "scriptTask" else ""
        yield Fault("unsupported", id, f"a {tag} cannot be played", remedy)
        return
    for inner in part.iter():
        if _CHANGES_BEHAVIOUR.fullmatch(local_name(inner)):
            yield Fault("unsupported", id, f"its {local_name(inner)} cannot be played")
        elif local_name(inner) == "conditionExpression" and not _is_an_expression(inner):
            yield Fault("unsupported", id, "its condition is a script", "Write it as an expression.")


def _is_an_expression(condition: Xml) -> bool:
    return bool(re.search(r"(?i)\A\Z|feel|juel", condition.get("language", "")))


def _coordinates(root: Xml) -> Iterator[tuple[str, list[float]]]:
    for drawn in (it for it in root.iter() if local_name(it) in ("BPMNShape", "BPMNEdge")):
        points = [it for it in drawn if local_name(it) in ("Bounds", "waypoint")]
        with suppress(ValueError):  # A shape with bad coordinates is laid out automatically.
            numbers = [float(it.attrib[key]) for it in points for key in _COORDINATES if key in it.attrib]
            if len(numbers) >= 4 and len(numbers) % 2 == 0 and all(map(math.isfinite, numbers)):
                yield drawn.get("bpmnElement", ""), numbers
