"""The files that a governed repository lacks."""

import hashlib
import os
import posixpath

from apex_refinery.changes.setup.package_source import package_source
from apex_refinery.checks.gates.structure import required_files, required_folders
from apex_refinery.checks.gates.truth import installed_path
from apex_refinery.common import layout
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import require_writable
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.repository import templates
from apex_refinery.repository.catalog import files_under
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.history import History
from apex_refinery.repository.originals import shipped_originals
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify


class Scaffold(Struct):
    files: dict[str, bytes]
    untracked: list[str]


def committed_but_missing(worktree: Worktree, places: list[str]) -> dict[str, bytes]:
    """HEAD's copy of each of `places` that is gone. It beats the shipped one: it has the user's edits."""
    missing = [place for place in places if not os.path.lexists(worktree.root / place)]
    if not missing or not worktree.head():
        return {}
    history = History(worktree)
    return {path: history.read(blob.id) for path, blob in history.tree("HEAD", *missing).items()}


def required_places(repository: Repository) -> list[str]:
    return [*required_files(repository), *required_folders(repository), repository.at(layout.ORIGINALS)]


def files_to_lay(
    repository: Repository,
    restored: dict[str, bytes],
    install_from: str | None,
    notify: Notify,
    *,
    is_first: bool,
) -> Scaffold:
    def lacks(path: str) -> bool:
        return path not in restored and not os.path.lexists(repository.root / path)

    places = [
        *layout.required_files(),
        *([layout.FIRST_ADR] if is_first and not repository.records.items["adr"] else []),
    ]
    files = {repository.at(it): layout.shipped_text(it).encode() for it in places if lacks(repository.at(it))}
    for_others = {
        path: data for path, data in _command_copies(repository, files | restored).items() if lacks(path)
    }
    if repository.settings.workflow and lacks(layout.WORKFLOW):
        files |= {
            path: data for path, data in workflow_files(repository, install_from).items() if lacks(path)
        }
    if is_first and lacks(repository.at(layout.ORIGINALS)):
        files[repository.at(layout.ORIGINALS)] = shipped_originals(files.get(layout.WORKFLOW)).as_bytes()
    for folder in required_folders(repository):
        is_filled = any(path.startswith(f"{folder}/") for path in (*files, *restored))
        if not is_filled and not any(files_under(repository.root, folder)):
            files[f"{folder}/.gitkeep"] = b""
    untracked = []
    for path, data in for_others.items():
        if _can_lay(repository, path, notify):
            files[path] = data
            untracked += repository.worktree.ignored([path])
    for path in untracked:
        notify(f"git ignores {path}, so it is not committed. Each teammate gets it by running `apex init`.")
    return Scaffold(files, untracked)


def _command_copies(repository: Repository, coming: dict[str, bytes]) -> dict[str, bytes]:
    sources = (repository.at(it) for it in layout.required_files() if it.startswith(layout.SLASH_COMMANDS))
    return {installed_path(it): coming.get(it) or repository.text_or_shipped(it).encode() for it in sources}


def _can_lay(repository: Repository, path: str, notify: Notify) -> bool:
    """Many people link `.claude` to their own settings, which are not ours to write in."""
    try:
        require_writable(repository.root, posixpath.dirname(path))
    except ApexError as error:
        notify(f"{path} was not laid, so Claude Code will not find the slash command. {error}")
        return False
    return True


def workflow_files(
    repository: Repository, install_from: str | None, *, afresh: bool = False
) -> dict[str, bytes]:
    """The workflow and any wheel. It pins a wheel of that name that is already there, unless `afresh`."""
    if install_from and redact(install_from) != install_from:
        raise ApexError("--install-from holds a credential.", "Leave it out, and give CI its own access.")
    requirement, files = (install_from, {}) if install_from else package_source(repository.prefix)
    settings = repository.settings
    # Pinned in the workflow, so that a branch cannot bring its own judge without changing that file.
    wheels = (
        file.read_bytes() if (file := repository.root / path).exists() and not afresh else data
        for path, data in files.items()
    )
    sha256 = next((hashlib.sha256(data).hexdigest() for data in wheels), None)
    values = {"package": requirement, "sha256": sha256, "default_branch": settings.default_branch}
    text = templates.render_shipped("apex_structure_check.yml.j2", values | {"views": settings.views})
    return {layout.WORKFLOW: text.encode(), **files}
