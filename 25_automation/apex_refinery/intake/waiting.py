"""What the inbox holds, each capture with the governed skill that it is about."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from apex_refinery.base.errors import ApexError
from apex_refinery.capture.captures import Capture
from apex_refinery.capture.inbox import Inbox
from apex_refinery.checks.inspection import Inspection
from apex_refinery.proposals.targets import Target, target_of
from apex_refinery.store.facts import About
from apex_refinery.subjects.naming import find_subject
from apex_refinery.subjects.subject import Subject


class Waiting(NamedTuple):
    capture: Capture
    target: Target | None
    """The repository, if no skill is to blame. None for a skill that is not governed here."""


def inbox_of(inspection: Inspection) -> Inbox:
    return Inbox(inspection.repository.worktree.state_dir)


def waiting_in(inspection: Inspection) -> list[Waiting]:
    return attributed(inspection, unsettled(inspection, inbox_of(inspection).captures()))


def unsettled(inspection: Inspection, captures: Iterable[Capture]) -> list[Capture]:
    """Neither dismissed here, nor filed in any clone."""
    inbox, filed = inbox_of(inspection), {it["capture"] for it in inspection.records.mistakes.values()}
    return [it for it in captures if it.id not in filed and not inbox.is_dismissed(it.id)]


def attributed(inspection: Inspection, captures: Iterable[Capture]) -> list[Waiting]:
    whole = Target(About(kind="repository", name=inspection.repository.settings.name, path=None, digest=None))

    @cache
    def target(skill: str | None, folder: str | None, is_test: bool) -> Target | None:
        owner = inspection.inventory.owner(folder) if is_test and folder else None
        subject = owner or governed_skill(inspection, skill, None if is_test else folder)
        return target_of(inspection, subject) if subject else whole if is_test else None

    found = ((it, target(it.skill, it.folder, it.kind == "test_failure")) for it in captures)
    return [Waiting(_named(capture, about), about) for capture, about in found]


def governed_skill(inspection: Inspection, name: str | None, folder: str | None = None) -> Subject | None:
    """The folder knows best, where it is still there. A name that two skills share finds neither."""
    path = os.path.expanduser(folder or "")
    with suppress(ApexError, OSError, ValueError):
        for typed in filter(None, (path if os.path.isdir(path) else None, name)):
            if subject := find_subject(inspection.inventory, typed, inspection.repository.root):
                return subject
    return None


def _named(capture: Capture, target: Target | None) -> Capture:
    return capture._replace(skill=target.name if target.subject else None) if target else capture
