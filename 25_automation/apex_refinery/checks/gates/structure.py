"""The required folders and files are there."""

from collections.abc import Iterator

from apex_refinery.checks import rules
from apex_refinery.common import layout
from apex_refinery.common.findings import Finding
from apex_refinery.repository.originals import awaits_upgrade
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.workspace import Workspace


def required_copies(repository: Repository) -> tuple[str, ...]:
    """The shipped files that the repository must hold, by their place in the layout."""
    return (layout.PERSONA,) if repository.settings.light else layout.required_files()


def required_files(repository: Repository) -> list[str]:
    workflow = [layout.WORKFLOW] if repository.settings.workflow else []
    return [*map(repository.at, required_copies(repository)), *workflow]


def required_folders(repository: Repository) -> list[str]:
    if repository.settings.light:  # A folder appears with its first record.
        return []
    folders = [kind.folder for kind in repository.catalog.values() if not kind.optional]
    return sorted({*folders, repository.at(layout.MEMORY)})


def findings(workspace: Workspace) -> Iterator[Finding]:
    repository = workspace.as_written
    folders = [folder for folder in required_folders(repository) if not (repository.root / folder).is_dir()]
    for folder in folders:
        yield rules.STRUCTURE_MISSING.at(folder, "this required folder is missing")
    required = set(required_files(repository))
    named = {path for kind in repository.catalog.values() for path in (kind.schema, kind.template) if path}
    if repository.settings.light:
        named = {path for path in named if repository.shipped_text(path) is None}
    for path in sorted(required | named):
        if (repository.root / path).is_file() or path.startswith(tuple(f"{it}/" for it in folders)):
            continue
        if not awaits_upgrade(repository, path):
            remedy = _remedy(path, required)
            yield rules.STRUCTURE_MISSING.at(path, "this required file is missing", remedy=remedy)


def _remedy(path: str, required: set[str]) -> str | None:
    if path == layout.WORKFLOW:
        return "Run `apex init` to restore it, or set `workflow: false` in apex.yaml."
    return None if path in required else "The catalog names it. Write it, or correct that row."
