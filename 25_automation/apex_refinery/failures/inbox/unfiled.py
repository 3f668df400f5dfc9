"""The captures that wait in the inbox, and the governed skill that each is about."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import msgspec

from apex_refinery.changes.proposals.targets import Target, target_of
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import unique_temporary_name, write_atomically
from apex_refinery.failures.capture.captures import Capture
from apex_refinery.failures.inbox.versions import VersionFinder
from apex_refinery.repository.record_types import SubjectRef
from apex_refinery.repository.subjects.names import find_subject
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace


class Inbox:
    """It holds one file for each capture, so that parallel hooks need no lock."""

    def __init__(self, workspace: Workspace, name: str = "inbox") -> None:
        self._folder = workspace.repository.worktree.state_dir / name

    def captures(self) -> list[Capture]:
        """Oldest first. A damaged file is skipped, and the next `apex capture` replaces it."""
        found = filter(None, (self.get(path.stem) for path in self._folder.glob("CAP-*.json")))
        return sorted(found, key=lambda it: (it.at or "", it.id))

    def get(self, id: str) -> Capture | None:
        with suppress(OSError, ValueError, msgspec.ValidationError, RecursionError):
            it = msgspec.convert(json.loads((self._folder / f"{id}.json").read_bytes()), Capture)
            if it.kind and it.text and it.place and it.id == id and re.fullmatch(r"CAP-[0-9a-f]{12}", id):
                return it
        return None

    def is_dismissed(self, id: str) -> bool:
        return (self._folder / f"{id}.dismissed").exists()

    def put(self, capture: Capture) -> None:
        data = json.dumps(capture.as_dict(), indent=2).encode()
        write_atomically(self._folder / f"{capture.id}.json", data, name=unique_temporary_name(), mode=0o600)

    def dismiss(self, id: str) -> None:
        """Only the id stays, so that it is not captured again."""
        (self._folder / f"{id}.dismissed").touch()
        self.remove(id)

    def remove(self, id: str) -> None:
        (self._folder / f"{id}.json").unlink(missing_ok=True)


class PendingCapture(NamedTuple):
    capture: Capture
    target: Target | None
    """The repository, if no skill is to blame. None for a skill that is not governed here."""


def waiting_in(workspace: Workspace) -> list[PendingCapture]:
    return with_targets(workspace, undecided(workspace, Inbox(workspace).captures()))


def with_versions(workspace: Workspace, captures: list[Capture]) -> list[Capture]:
    """To be stored, since the copy that ran may be updated before the capture is filed."""
    pending = with_targets(workspace, captures)
    return [it.replace(digest=found.capture.digest) for it, found in zip(captures, pending, strict=True)]


def undecided(workspace: Workspace, captures: Iterable[Capture]) -> list[Capture]:
    """Those that are neither dismissed in this clone nor filed as a mistake."""
    inbox, filed = Inbox(workspace), {it.capture for it in workspace.records.mistakes.values()}
    return [it for it in captures if it.id not in filed and not inbox.is_dismissed(it.id)]


def with_targets(workspace: Workspace, captures: Iterable[Capture]) -> list[PendingCapture]:
    whole = SubjectRef(kind="repository", name=workspace.repository.settings.name, path=None, digest=None)

    versions = VersionFinder(workspace)

    @cache
    def target_for(skill: str | None, folder: str | None, is_test: bool) -> Target | None:
        owner = workspace.inventory.owner(folder) if is_test and folder else None
        subject = owner or governed_skill(workspace, skill, None if is_test else folder)
        return target_of(workspace, subject) if subject else Target(whole) if is_test else None

    def pending(it: Capture) -> PendingCapture:
        if target := target_for(it.skill, it.folder, it.kind == "test_failure"):
            it = it.replace(skill=target.name if target.subject else None)
            if target.subject and (digest := it.digest or versions.earlier_digest(target.subject, it)):
                it, target = (
                    it.replace(digest=digest),
                    target.replace(about=target.about.replace(digest=digest)),
                )
        return PendingCapture(it, target)

    return list(map(pending, captures))


def governed_skill(workspace: Workspace, name: str | None, folder: str | None = None) -> Subject | None:
    """Found by its folder if that still exists, else by its name. A name that two skills share finds none."""
    path = os.path.expanduser(folder or "")
    with suppress(ApexError, OSError, ValueError):
        for typed in filter(None, (path if os.path.isdir(path) else None, name)):
            if subject := find_subject(workspace.inventory, typed, workspace.repository.root):
                return subject
    return None
