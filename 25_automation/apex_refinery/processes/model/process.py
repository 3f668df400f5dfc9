"""A process as a whole: its two files, read and validated."""

import re
from functools import lru_cache

from apex_refinery.common import limits, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode, decode_output
from apex_refinery.common.validation import ValidationError
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.processes.model import bpmn, credentials, soundness
from apex_refinery.processes.model.bindings import Bindings, read_bindings
from apex_refinery.processes.model.faults import Fault, UnusableFile
from apex_refinery.processes.model.graph import Graph
from apex_refinery.repository.subjects.subject import graph_beside


class Process(Struct):
    graph: Graph
    bindings: Bindings


@lru_cache(maxsize=16)
def read_process(graph_file: bytes, bindings_file: bytes) -> tuple[Process | None, tuple[Fault, ...]]:
    """The process (None if a file is unreadable) and its faults. It can run only if there are none."""
    texts = (decode_output(graph_file), decode_output(bindings_file))
    faults: list[Fault] = []
    graph, bindings = _graph(graph_file, texts[0], faults), _bindings(bindings_file, faults)
    process = Process(graph, bindings) if graph and bindings else None
    faults += soundness.faults_of(process.graph, process.bindings) if process else ()
    unique = {(it.kind, it.element, it.reason): _locate(it, texts[it.in_bindings]) for it in reversed(faults)}
    return process, tuple(sorted(unique.values(), key=lambda it: (it.in_bindings, it.line or 0, str(it))))


def process_of(variant: Variant) -> Process:
    name = str(variant.instructions_file)
    process, faults = read_process(variant.files[graph_beside(name)], variant.files[name])
    assert process and not faults, "planning refuses a variant with a fault"
    return process


def _graph(data: bytes, text: str, faults: list[Fault]) -> Graph | None:
    try:
        root = bpmn.parse(data)
        faults += credentials.in_graph(root, text)
        graph, unsupported = bpmn.read_graph(root)
    except UnusableFile as error:
        faults.append(error.fault)
        return None
    faults += unsupported
    return graph


def _bindings(data: bytes, faults: list[Fault]) -> Bindings | None:
    try:
        if len(data) > limits.SKILL_YAML_BYTES:
            raise Unreadable(f"it holds more than {limits.SKILL_YAML_BYTES:,} bytes")
        document = yaml_io.load(text := decode(data))
        faults += credentials.in_bindings(document, text)
        return read_bindings(document)
    except Unreadable as error:
        faults.append(Fault("malformed", None, f"It cannot be read: {error.reason}", "", True, error.line))
    except ValidationError as error:
        faults.append(Fault("malformed", None, str(error), error.remedy, True, error.line_in(text)))
    return None


def _locate(fault: Fault, text: str) -> Fault:
    """Adds the line of its element, and redacts it."""
    id = re.escape(fault.element or "")
    found = re.search(
        rf"""(?m)^[ \t]+["']?{id}["']?:""" if fault.in_bindings else rf"""\bid=["']{id}["']""", text
    )
    line = fault.line or (text.count("\n", 0, found.start()) + 1 if found and id else None)
    element = fault.element and redact(fault.element)
    return fault.replace(line=line, element=element, reason=redact(fault.reason), remedy=redact(fault.remedy))
