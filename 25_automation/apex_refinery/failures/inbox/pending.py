"""What the inbox holds, each capture with the governed skill that it is about."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from apex_refinery.changes.proposals.targets import Target, target_of
from apex_refinery.common.errors import ApexError
from apex_refinery.failures.capture.captures import Capture
from apex_refinery.failures.inbox.store import Inbox
from apex_refinery.repository.record_types import SubjectRef
from apex_refinery.repository.subjects.names import find_subject
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace


class PendingCapture(NamedTuple):
    capture: Capture
    target: Target | None
    """The repository, if no skill is to blame. None for a skill that is not governed here."""


def inbox_of(workspace: Workspace) -> Inbox:
    return Inbox(workspace.repository.worktree.state_dir)


def waiting_in(workspace: Workspace) -> list[PendingCapture]:
    return attributed(workspace, unsettled(workspace, inbox_of(workspace).captures()))


def unsettled(workspace: Workspace, captures: Iterable[Capture]) -> list[Capture]:
    """Neither dismissed here, nor filed in any clone."""
    inbox, filed = inbox_of(workspace), {it.capture for it in workspace.records.mistakes.values()}
    return [it for it in captures if it.id not in filed and not inbox.is_dismissed(it.id)]


def attributed(workspace: Workspace, captures: Iterable[Capture]) -> list[PendingCapture]:
    whole = Target(
        SubjectRef(kind="repository", name=workspace.repository.settings.name, path=None, digest=None)
    )

    @cache
    def target(skill: str | None, folder: str | None, is_test: bool) -> Target | None:
        owner = workspace.inventory.owner(folder) if is_test and folder else None
        subject = owner or governed_skill(workspace, skill, None if is_test else folder)
        return target_of(workspace, subject) if subject else whole if is_test else None

    found = ((it, target(it.skill, it.folder, it.kind == "test_failure")) for it in captures)
    return [PendingCapture(_named(capture, about), about) for capture, about in found]


def governed_skill(workspace: Workspace, name: str | None, folder: str | None = None) -> Subject | None:
    """The folder knows best, where it is still there. A name that two skills share finds neither."""
    path = os.path.expanduser(folder or "")
    with suppress(ApexError, OSError, ValueError):
        for typed in filter(None, (path if os.path.isdir(path) else None, name)):
            if subject := find_subject(workspace.inventory, typed, workspace.repository.root):
                return subject
    return None


def _named(capture: Capture, target: Target | None) -> Capture:
    return capture.replace(skill=target.name if target.subject else None) if target else capture
