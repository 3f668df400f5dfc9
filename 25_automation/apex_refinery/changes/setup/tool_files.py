"""The lines that tell other tools about Apex's files: `.prettierignore` and `.gitattributes`."""

import re

from apex_refinery.common import layout
from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.files import file_hash
from apex_refinery.repository.catalog import RECORD_KINDS, CatalogKind
from apex_refinery.repository.git import STATUS
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify
from apex_refinery.repository.transaction import Rewrite
from apex_refinery.repository.views.plan import tables
from apex_refinery.repository.workspace import Workspace

_FOR_PRETTIER = "# Apex hashes these files or compares them with its own, so they must not be formatted."
_FOR_REVIEWERS = "# Apex generates these files. Reviews fold them away, and show each proposal's page."


def tool_files(workspace: Workspace, notify: Notify) -> tuple[dict[str, bytes], dict[str, Rewrite]]:
    """The files to add, and the user's own files with the lines that they lack appended."""
    repository = workspace.repository
    wanted = {
        ".prettierignore": (_FOR_PRETTIER, _unformatted(repository)),
        repository.at(".gitattributes"): (_FOR_REVIEWERS, _generated(repository)),
    }
    added, appended = {}, {}
    for path, (comment, lines) in wanted.items():
        file = repository.root / path
        present = file.read_bytes() if file.is_file() else b""
        if comment.encode() in present:  # From here on the lines are the user's.
            continue
        block = "".join(f"{line}\n" for line in (comment, *lines)).encode()
        if reason := _why_not_ours(workspace, path):
            notify(f"{path} was left alone, because {reason}. You may add this to it:\n{block.decode()}")
        elif file.exists():
            gap = b"\n" * bool(present) + b"\n" * (present[-1:] not in (b"", b"\n"))
            ending = b"\r\n" if b"\r\n" in present else b"\n"
            appended[path] = Rewrite(present + (gap + block).replace(b"\n", ending), file_hash(file))
        else:
            added[path] = block
    return added, appended


def _why_not_ours(workspace: Workspace, path: str) -> str | None:
    worktree, file = workspace.repository.worktree, workspace.repository.root / path
    if "." in workspace.inventory.subjects:
        return "it would be part of the skill at the root"
    if file.is_symlink() or file.is_dir() or (file.exists() and b"\0" in file.read_bytes()):
        return "it is not a plain UTF-8 file"
    if worktree.ignored([path]):
        return "git ignores it"
    if worktree.git(*STATUS, "--", path):
        return "it has changes that are not committed"
    return None


def _unformatted(repository: Repository) -> list[str]:
    places = (*layout.required_files(), layout.MEMORY, *(it.folder for it in _record_kinds(repository)))
    tops = {repository.settings.folder} if repository.prefix else {it.partition("/")[0] for it in places}
    others = [] if repository.prefix else [layout.FIRST_ADR, *(it.path for it in tables(repository))]
    copies = (agent.command_copies for agent in AGENTS.values() if agent.command_copies)
    paths = {*tops, *(it for it in others if it.partition("/")[0] not in tops), *copies}
    return [f"/{_escaped(path)}" for path in sorted({*paths, layout.SETTINGS, layout.WORKFLOW})]


def _generated(repository: Repository) -> list[str]:
    patterns = {it.path for it in tables(repository)}
    patterns |= {repository.at(f"{layout.MEMORY}/*.md"), repository.at(layout.ORIGINALS)}
    for kind in _record_kinds(repository):
        # An experiment's transcripts share its name.
        patterns |= {f"{kind.folder}/{glob.replace('-*.yaml', '-*')}" for glob in kind.globs}
    inside = (it.removeprefix(repository.prefix).replace(" ", "[[:space:]]") for it in patterns)
    return [f"/{pattern} linguist-generated gitlab-generated" for pattern in sorted(inside)]


def _record_kinds(repository: Repository) -> list[CatalogKind]:
    return [repository.catalog[name] for name in RECORD_KINDS]


def _escaped(path: str) -> str:
    return re.sub(r"[][*?]", r"\\\g<0>", path)
