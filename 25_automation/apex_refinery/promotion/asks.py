"""From what a person asks to decide on, to the matter that it means and who may approve it."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from apex_refinery.base.errors import Refusal
from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.policy.approvers import objections_to_person
from apex_refinery.promotion import matters
from apex_refinery.promotion.candidates import find_proposal
from apex_refinery.promotion.matters import Matter
from apex_refinery.store import layout
from apex_refinery.store.repository import Repository
from apex_refinery.store.session import Notify, settled_worktree
from apex_refinery.subjects.naming import exactly_named


class Ask(NamedTuple):
    what: str
    """A proposal; a skill, for its direct edit; `apex.yaml`; or with `covers`, a case or a change."""
    covers: Literal["rollback", "retirement", "removal"] | None = None
    base: str | None = None
    """For `apex.yaml`: the rules that it is compared with."""


@contextmanager
def opened(folder: Path, ask: Ask, notify: Notify, *, to_write: bool = False) -> Iterator[Inspection]:
    base = (ask.base or _default_base(folder, notify)) if _is_about_rules(ask) else None
    with inspecting(folder, notify, base=base, to_write=to_write) as inspection:
        inspection.records.require_readable()
        yield inspection


def proposal_in(inspection: Inspection, ask: Ask) -> str | None:
    """The proposal whose promotion is asked about, if that is what is."""
    if ask.covers or _is_about_rules(ask):
        return None
    if ask.what in inspection.records.proposals or ask.what.startswith("PROP-"):
        return find_proposal(inspection, ask.what)
    is_part = sum(ask.what in id for id in inspection.records.proposals) == 1 and len(ask.what) > 3
    is_skill = exactly_named(inspection.inventory, ask.what) or any(
        it.name == ask.what for it in inspection.drifts
    )
    return find_proposal(inspection, ask.what) if is_part and not is_skill else None


def matter_of(inspection: Inspection, ask: Ask, folder: Path) -> Matter:
    if id := proposal_in(inspection, ask):
        return matters.of_proposal(inspection, id)
    if ask.covers == "rollback":
        return matters.of_rollback(inspection, find_proposal(inspection, ask.what))
    if ask.covers:
        return (matters.of_removal if ask.covers == "removal" else matters.of_retirement)(
            inspection, ask.what
        )
    return matters.of_rules(inspection) if inspection.base else matters.of_edit(inspection, ask.what, folder)


def seal_of(matter: Matter) -> str:
    return hashlib.sha256(json.dumps(matter.bindings, sort_keys=True).encode()).hexdigest()


def overrides_needed(matter: Matter) -> list[str]:
    return list(dict.fromkeys(reason for step in matter.steps for reason in step.needs_override().values()))


def require_fit_person(inspection: Inspection, matter: Matter) -> None:
    proposers = [it for step in matter.steps for it in step.proposers]
    for policy in matter.policies:
        for reason in objections_to_person(policy, inspection.repository.worktree.author(), proposers):
            raise Refusal(
                f"You cannot approve {matter.title}: {reason}.", "Ask someone whom the policy accepts."
            )


def _is_about_rules(ask: Ask) -> bool:
    return not ask.covers and Path(ask.what).name == layout.SETTINGS


def _default_base(folder: Path, notify: Notify) -> str:
    worktree = settled_worktree(folder, notify)
    branch = Repository(worktree).settings.default_branch
    known = (
        it
        for it in (f"origin/{branch}", branch)
        if worktree.ask("rev-parse", "-q", "--verify", "--end-of-options", it)
    )
    return next(known, "HEAD")
