"""Writing a draft beside a BPMN file."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import Element as Xml

from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.files import temporary_name, write_atomically
from apex_refinery.common.findings import Finding
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import read_bytes
from apex_refinery.processes.drafts.document import MARK
from apex_refinery.processes.drafts.draft import BindingsDraft
from apex_refinery.processes.kind import GRAPH, bindings_beside, is_plain_path
from apex_refinery.processes.lint import findings_at
from apex_refinery.processes.model import xml_file
from apex_refinery.processes.model.bpmn import called_by, processes_in
from apex_refinery.processes.model.faults import UnusableFile

_MOST_FILES_SEARCHED = 500


class DraftedBindings(Struct):
    path: str
    fill_in: list[str]
    findings: list[Finding]
    """The faults that bindings cannot fix."""


def bind(graph: Path) -> DraftedBindings:
    if graph.suffix != GRAPH:
        raise ApexError(f"{graph} is no {GRAPH} file.", f"Name a file that ends in {GRAPH}, or rename it.")
    path = graph.with_name(bindings_beside(graph.name))
    if os.path.lexists(path):
        raise ApexError(
            f"{path} exists, and is left as it is.", "Edit it, or move it away and run this again."
        )
    try:
        root = xml_file.parse(read_bytes(graph))
        document = BindingsDraft(root, _called_files(graph, root), graph.parent).write()
    except Unreadable as error:
        raise ApexError(f"{graph} cannot be read: {error.reason}.", xml_file.RESAVE) from None
    except UnusableFile as error:
        raise ApexError(f"{graph} cannot be bound. {error.fault}", error.fault.remedy) from None
    text = document.text(f"Drafted from {graph.name}. Each {MARK} marks a guess or a gap.")
    write_atomically(path, text.encode(), name=temporary_name(path))
    return DraftedBindings(path.as_posix(), document.marks, findings_at(path.as_posix()))


def _called_files(graph: Path, root: Xml) -> dict[str, Xml]:
    """The nearest file that holds each called process, and those that it calls in turn."""
    found: dict[str, Xml] = {}
    others = dict(_files_beside(graph)) if _lacking([root]) else {}
    while holders := [name for name, it in others.items() if _ids(it) & _lacking([root, *found.values()])]:
        found[holders[0]] = others[holders[0]]
    return found


def _ids(root: Xml) -> set[str]:
    return {it.get("id", "") for it in processes_in(root)}


def _lacking(roots: list[Xml]) -> set[str]:
    calls = (it for root in roots for it in root.iter(f"{xml_file.MODEL}callActivity"))
    return {called_by(it).rpartition(":")[2] for it in calls}.difference(*map(_ids, roots))


def _files_beside(graph: Path) -> Iterator[tuple[str, Xml]]:
    paths = islice(graph.parent.rglob(f"*{GRAPH}"), _MOST_FILES_SEARCHED)
    for path in sorted(paths, key=lambda it: (len(it.parts), it)):
        name = path.relative_to(graph.parent).as_posix()
        if name != graph.name and is_plain_path(name) and not path.is_symlink():
            with suppress(OSError, Unreadable, UnusableFile):
                yield name, xml_file.parse(read_bytes(path))
