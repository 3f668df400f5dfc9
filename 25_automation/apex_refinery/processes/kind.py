"""A process as a kind of subject: `NAME.bpmn`, with `NAME.bindings.yaml` beside it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from apex_refinery.common import limits, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.text import decode
from apex_refinery.repository.subjects.kinds import SubjectKind
from apex_refinery.repository.subjects.subject import Subject, folder_prefix

if TYPE_CHECKING:
    from apex_refinery.repository.subjects.file_index import FileIndex

GRAPH, BINDINGS = ".bpmn", ".bindings.yaml"


def graph_beside(bindings: str) -> str:
    return bindings.removesuffix(BINDINGS) + GRAPH


def bindings_beside(graph: str) -> str:
    return graph.removesuffix(GRAPH) + BINDINGS


def is_plain_path(name: str) -> bool:
    """Whether it names a file in the bindings' folder or below it, in the one way that git would."""
    return all(part not in ("", ".", "..") for part in name.split("/")) and not re.search(r"[\\:\0]", name)


def listed_files(bindings: bytes) -> list[str]:
    """The called processes and other files that are part of the process. Lint reports what is malformed."""
    if b"files" not in bindings or len(bindings) > limits.SKILL_YAML_BYTES:
        return []
    try:
        document = yaml_io.load(decode(bindings))
    except Unreadable:
        return []
    listed = document.get("files") if isinstance(document, dict) else None
    return [
        it
        for it in (listed if isinstance(listed, list) else [listed])
        if isinstance(it, str) and is_plain_path(it)
    ]


class ProcessKind(SubjectKind):
    name = stored_as = "process"
    extension = GRAPH
    entry_suffixes = (BINDINGS,)
    linter = "apex_refinery.processes.lint:lint_process"
    experiment_hooks = "apex_refinery.processes.experiment.hooks:HOOKS"
    added_abilities = frozenset({"files", "fixtures"})

    def find(self, index: FileIndex) -> Iterable[Subject]:
        # Copies that are kept beside the experiments are variants.
        variants = f"{index.repository.catalog['experiment'].folder}/"
        graphs = sorted(path for path in index.files_by_skill[None] if path.endswith(GRAPH))
        governed = (it for it in graphs if not (it.startswith(variants) or index.excludes.match(it)))
        return filter(None, (self._at(index, graph) for graph in governed))

    def find_again(self, index: FileIndex, subject: Subject) -> Subject | None:
        return self._at(index, subject.path)

    def _at(self, index: FileIndex, graph: str) -> Subject | None:
        """A BPMN file with no bindings beside it is only a drawing."""
        bindings = bindings_beside(graph)
        if not (index.has(bindings) and index.has(graph)):
            return None
        prefix, listed = folder_prefix(graph), []
        with suppress(Unreadable, OSError):
            listed = [
                prefix + it for it in listed_files(index.source.read(index.follow(bindings) or bindings))
            ]
        return self.subject(index, graph, bindings, prefix, [bindings, graph, *filter(index.has, listed)])

    def entry_of(self, file: str) -> str | None:
        bindings = bindings_beside(file) if file.endswith(GRAPH) else file
        return bindings if bindings.endswith(BINDINGS) and os.path.exists(bindings) else None

    def is_complete(self, entry: str, real_folder: str) -> bool:
        return os.path.exists(graph_beside(entry))

    def growth(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterable[str]:
        from apex_refinery.processes.capabilities import growth_of_bindings

        return growth_of_bindings(old, new)

    def files_beside(self, copy: Path) -> list[Path]:
        is_graph = copy.suffix == GRAPH
        return [copy.with_name(bindings_beside(copy.name)), copy.with_suffix(".yaml")] if is_graph else []


PROCESS = ProcessKind()
