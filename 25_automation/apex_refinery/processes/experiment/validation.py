"""`apex process validate`: by name in a governed repository, or by path anywhere."""

import os
from pathlib import Path

from apex_refinery.common.errors import ApexError
from apex_refinery.common.findings import Finding
from apex_refinery.common.layout import SETTINGS
from apex_refinery.processes.experiment.overview import overview, require_bindings, templates
from apex_refinery.processes.kind import BINDINGS, GRAPH, PROCESS, bindings_beside
from apex_refinery.processes.lint import findings_at
from apex_refinery.repository.session import Notify, governed_checkout


def validated(folder: Path, typed: str | None, notify: Notify) -> list[list[Finding]]:
    """The findings of each process."""
    if typed is None:
        return [it.findings for it in templates(folder, notify)]
    entries = _bindings_at(folder, typed)
    if not entries:
        return [overview(folder, typed, notify, 0).template.findings]
    governed = _governed(folder, notify)
    return [
        governed[real] if (real := (folder / it).resolve()) in governed else findings_at(it) for it in entries
    ]


def _bindings_at(folder: Path, typed: str) -> list[str]:
    place = folder / typed
    if os.path.isdir(place):
        found = (Path(typed, it.relative_to(place)).as_posix() for it in sorted(place.rglob(f"*{BINDINGS}")))
        return [it for it in found if PROCESS.is_complete(str(folder / it), "")]
    if not typed.endswith((GRAPH, BINDINGS)):
        return []
    if not os.path.isfile(place):
        if _is_governed(folder):  # The path may count from the git root.
            return []
        raise ApexError(f"There is no file {typed}.", "Give its path from this folder.")
    require_bindings(place, typed)
    return [Path(bindings_beside(typed) if typed.endswith(GRAPH) else typed).as_posix()]


def _is_governed(folder: Path) -> bool:
    return any((it / SETTINGS).is_file() for it in (folder, *folder.parents))


def _governed(folder: Path, notify: Notify) -> dict[Path, list[Finding]]:
    """By the bindings file. Only these have their bound skills looked up."""
    if not _is_governed(folder):
        return {}
    root = governed_checkout(folder, notify)
    return {(root / bindings_beside(it.path)).resolve(): it.findings for it in templates(folder, notify)}
