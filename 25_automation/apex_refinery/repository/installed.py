"""Copies of governed skills that agents have installed, and which version each is."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.structs import Struct
from apex_refinery.repository.subjects.loose import folder_digest, skill_file_in
from apex_refinery.repository.subjects.names import find_subject
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace


class StaleCopy(Struct):
    skill: str
    path: str
    source: str
    """The governed folder."""
    state: Literal["behind", "edited"]
    """`behind` is an earlier accepted version, and `edited` one that was never accepted."""

    def __str__(self) -> str:
        return f"{self.skill} is {self.state} in {self.path}"


def accepted_digests(workspace: Workspace, subject: Subject) -> set[str]:
    return {it.digest for it in workspace.histories.get(subject.path, {}).values() if it.digest}


def stale_copies(workspace: Workspace, project: Path) -> list[StaleCopy]:
    """In the home folder, in plugins, and in `project`. A link into the repository is no copy."""
    inventory, root, found = workspace.inventory, workspace.repository.root, []
    folders = [it for it in dict.fromkeys(_installed(project)) if not it.is_relative_to(root)]
    names = {inventory.name(it) for it in inventory.subjects.values()} if folders else set()
    for folder in (it for it in folders if it.name in names):
        # An unrelated skill of the same name is refused as unlike the governed one.
        with suppress(ApexError, Unreadable, OSError):
            subject = find_subject(inventory, str(folder), root)
            if subject is None or (digest := folder_digest(folder)) == subject.digest:
                continue
            accepted = workspace.accepted.get(subject.path)
            if not (accepted and digest in accepted.digests):
                copy = StaleCopy(folder.name, str(folder), str(root / subject.path), "edited")
                is_behind = digest in accepted_digests(workspace, subject)
                found.append(copy.replace(state="behind") if is_behind else copy)
    return found


def _installed(project: Path) -> Iterator[Path]:
    home = Path(os.path.expanduser("~"))
    for agent in AGENTS.values():
        places = [agent.home() / "skills", *(home / it for it in agent.home_skills)]
        places += [project / it for it in agent.project_skills]
        for glob in agent.plugin_skills:
            # The cache keeps a plugin's earlier versions, of which none is loaded.
            versions = sorted(home.glob(glob), key=lambda it: it.parent.stat().st_mtime_ns)
            places += {it.parent.parent: it for it in versions}.values()
        for place in places:
            with suppress(OSError):
                yield from (it.resolve() for it in sorted(place.glob("*/")) if skill_file_in(it))
