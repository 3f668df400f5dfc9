"""A process as a whole: its two files, read, validated and searched for credentials."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element as Xml

from apex_refinery.common import limits, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.redaction import find_secrets, redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode, decode_output
from apex_refinery.common.validation import ValidationError, parse
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.spec import refuse_credentials
from apex_refinery.processes.kind import graph_beside
from apex_refinery.processes.model import bpmn, soundness
from apex_refinery.processes.model.bindings import Bindings, read_bindings
from apex_refinery.processes.model.faults import Fault, UnusableFile
from apex_refinery.processes.model.graph import Graph

# An expression, or a reference to the engine's own store of secrets.
_REFERENCE = re.compile(r"\A=|[$#{]\{|\bsecrets\.")
_FEEL_STRING = re.compile(r'=\s*"([^"]*)"')


def credentials_in_graph(root: Xml, text: str) -> Iterator[Fault]:
    """A fault never quotes the value. The text is read too, because the parser drops comments."""
    for secret in find_secrets(text):
        ids = re.findall(r"""\sid=["']([\w.-]+)["']""", text[: secret.start])
        line = text.count("\n", 0, secret.start) + 1
        yield Fault("credential", ids[-1] if ids else None, "it holds a credential", line=line)
    pending = [(root, root.get("id"))]
    while pending:
        xml, owner = pending.pop()
        pending += [(child, child.get("id", owner)) for child in xml]
        if _is_named_credential(xml):
            yield Fault("credential", owner, "it holds a credential")


def credentials_in_bindings(document: object, text: str) -> Iterator[Fault]:
    root = parse(document, dict[str, Any])
    found = [
        Fault("credential", id, "it holds a credential", in_bindings=True, line=error.line_in(text))
        for section in ("tasks", "people")
        for id, task in parse(root.get(section), dict[str, Any], section).items()
        if (error := _credential_error(task, section, id))
    ]
    yield from found
    for secret in () if found else find_secrets(text):
        line = text.count("\n", 0, secret.start) + 1
        yield Fault("credential", None, "It holds a credential", in_bindings=True, line=line)


def _is_named_credential(xml: Xml) -> bool:
    """Extensions hold headers, properties and inputs as a name and a value."""
    name = xml.get("key") or xml.get("target") or xml.get("name") or ""
    words = re.sub(r"\.|(?<=[a-z])(?=[A-Z])", "_", name)  # As in `authentication.clientSecret`.
    value = _literal(xml)
    return bool(name and value and _credential_error({words: value}))


def _literal(xml: Xml) -> str:
    given = (*map(xml.get, ("value", "source", "stringValue")), xml.findtext("{*}string"), xml.text)
    value = next(filter(None, given), "").strip()
    quoted = _FEEL_STRING.fullmatch(value)
    value = quoted[1] if quoted else value
    return "" if _REFERENCE.search(value) else value


def _credential_error(value: object, *keys: str) -> ValidationError | None:
    try:
        refuse_credentials(value, *keys)
    except ValidationError as error:
        return error
    return None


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
        faults += credentials_in_graph(root, text)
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
        faults += credentials_in_bindings(document, text)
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
