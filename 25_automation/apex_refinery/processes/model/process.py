"""A process as a whole: its files, read, validated and searched for credentials."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from xml.etree.ElementTree import Element as Xml

from apex_refinery.common import limits, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode, decode_output
from apex_refinery.common.validation import ValidationError
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.processes.kind import GRAPH, graph_beside
from apex_refinery.processes.model import soundness, xml_file
from apex_refinery.processes.model.bindings import Bindings, read_bindings
from apex_refinery.processes.model.bpmn import GraphReader
from apex_refinery.processes.model.credentials import credentials_in_bindings, credentials_in_graph
from apex_refinery.processes.model.data_flow import data_faults, known_paths
from apex_refinery.processes.model.faults import Fault, UnusableFile
from apex_refinery.processes.model.graph import Graph
from apex_refinery.processes.model.played_graph import as_played

ListedFiles = tuple[tuple[str, bytes], ...]
"""The files that the bindings list, by name."""


class Process(Struct):
    graph: Graph
    bindings: Bindings

    @property
    def known_paths(self) -> list[str]:
        return known_paths(self.graph, self.bindings)


@lru_cache(maxsize=16)
def read_process(
    graph_file: bytes, bindings_file: bytes, listed: ListedFiles = ()
) -> tuple[Process | None, tuple[Fault, ...]]:
    """The process (None if a file is unreadable) and its faults. It can run only if there are none."""
    texts = (decode_output(graph_file), decode_output(bindings_file))
    faults: list[Fault] = []
    bindings = _bindings(bindings_file, faults)
    graph = _graph(graph_file, dict(listed), bindings, faults)
    process = None
    if graph and bindings:
        process = Process(as_played(graph, bindings, faults), bindings)
        faults += (*soundness.faults_of(process.graph, bindings), *data_faults(process.graph, bindings))
        faults += _result_faults(process, texts[1])
    kept = [it for it in faults if not (it.ignorable and (not bindings or it.element in bindings.ignore))]
    unique = {(it.kind, it.element, it.reason): _locate(it, texts[it.in_bindings]) for it in reversed(kept)}
    return process, tuple(sorted(unique.values(), key=lambda it: (it.in_bindings, it.line or 0, str(it))))


def read_files(files: Mapping[str, bytes], bindings: str) -> tuple[Process | None, tuple[Fault, ...]]:
    """`files` are all of a subject's, and `bindings` is the name of one."""
    own = (graph_beside(bindings), bindings)
    listed = tuple(sorted((name, data) for name, data in files.items() if name not in own))
    return read_process(*(files.get(name, b"") for name in own), listed)


def process_of(variant: Variant) -> Process:
    process, faults = read_files(variant.files, str(variant.instructions_file))
    assert process and not faults, "planning refuses a variant with a fault"
    return process


def _graph(
    data: bytes, listed: Mapping[str, bytes], bindings: Bindings | None, faults: list[Fault]
) -> Graph | None:
    try:
        root = xml_file.parse(data)
        faults += credentials_in_graph(root, decode_output(data))
        called = list(_called_files(bindings.files if bindings else (), listed, faults))
        reader = GraphReader(root, called, bindings.steps if bindings else ())
        graph = reader.graph(bindings.process if bindings else ())
    except UnusableFile as error:
        faults.append(error.fault)
        return None
    faults += reader.faults
    return graph


def _called_files(names: tuple[str, ...], listed: Mapping[str, bytes], faults: list[Fault]) -> Iterator[Xml]:
    for name in names:
        found: list[Fault] = []
        if name not in listed:
            found.append(Fault("unbound", None, "It is missing", "Add it, or take it off `files`."))
        elif name.endswith(GRAPH):
            try:
                yield (root := xml_file.parse(listed[name]))
                found += credentials_in_graph(root, decode_output(listed[name]))
            except UnusableFile as error:
                found.append(error.fault)
        faults += [Fault(it.kind, None, f"In {name}: {str(it)[:-1]}", it.remedy, True) for it in found]


def _bindings(data: bytes, faults: list[Fault]) -> Bindings | None:
    try:
        if len(data) > limits.SKILL_YAML_BYTES:
            raise Unreadable(f"it holds more than {limits.SKILL_YAML_BYTES:,} bytes")
        document = yaml_io.load(text := decode(data))
        faults += credentials_in_bindings(document, text)
        return read_bindings(document)
    except Unreadable as error:
        faults.append(Fault("malformed", None, f"It cannot be read: {error.reason}", "", True, error.line))
    except ValidationError as error:
        faults.append(_as_fault(error, text))
    return None


def _as_fault(error: ValidationError, text: str) -> Fault:
    return Fault("malformed", None, str(error), error.remedy, True, error.line_in(text))


def _result_faults(process: Process, text: str) -> Iterator[Fault]:
    result = process.bindings.result
    if result and result.file:
        wanted = result.file.partition("@")[0]
        made = {it.artifact for it in process.bindings.tasks.values() if it.artifact}
    elif result and result.path:
        wanted, made = result.path.partition(".")[0], {it.partition(".")[0] for it in process.known_paths}
    else:
        return
    if wanted not in made:
        remedy = f"Name one of: {', '.join(sorted(made))}." if made else "Give a task that `artifact`."
        yield _as_fault(ValidationError(("result",), f"no task makes `{wanted}`", remedy), text)


def _locate(fault: Fault, text: str) -> Fault:
    """Adds the line of its element, and redacts it."""
    id = re.escape(fault.element or "")
    found = re.search(
        rf"""(?m)^[ \t]+["']?{id}["']?:""" if fault.in_bindings else rf"""\bid=["']{id}["']""", text
    )
    line = fault.line or (text.count("\n", 0, found.start()) + 1 if found and id else None)
    element = fault.element and redact(fault.element)
    return fault.replace(line=line, element=element, reason=redact(fault.reason), remedy=redact(fault.remedy))
