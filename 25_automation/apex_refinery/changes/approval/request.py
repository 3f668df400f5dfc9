"""From what a person asks to decide on, to the matter that it means and who may approve it."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from apex_refinery.changes.approval import targets
from apex_refinery.changes.approval.targets import ApprovalTarget
from apex_refinery.changes.promotion.candidates import find_proposal
from apex_refinery.common import layout
from apex_refinery.common.errors import Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.repository.policy.approvers import objections_to_person
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify, settled_worktree
from apex_refinery.repository.subjects.names import exactly_named
from apex_refinery.repository.workspace import Workspace, open_workspace


class ApprovalRequest(Struct):
    what: str
    """A proposal; a skill, for its direct edit; `apex.yaml`; or with `covers`, a case or a change."""
    covers: Literal["rollback", "retirement", "removal"] | None = None
    base: str | None = None
    """For `apex.yaml`: the rules that it is compared with."""


@contextmanager
def opened(
    folder: Path, ask: ApprovalRequest, notify: Notify, *, to_write: bool = False
) -> Iterator[Workspace]:
    base = (ask.base or _default_base(folder, notify)) if _is_about_rules(ask) else None
    with open_workspace(folder, notify, base=base, to_write=to_write) as workspace:
        workspace.records.require_readable()
        yield workspace


def proposal_in(workspace: Workspace, ask: ApprovalRequest) -> str | None:
    """The proposal whose promotion is asked about, if that is what is."""
    if ask.covers or _is_about_rules(ask):
        return None
    if ask.what in workspace.records.proposals or ask.what.startswith("PROP-"):
        return find_proposal(workspace, ask.what)
    is_part = sum(ask.what in id for id in workspace.records.proposals) == 1 and len(ask.what) > 3
    is_skill = exactly_named(workspace.inventory, ask.what) or any(
        it.name == ask.what for it in workspace.drifts
    )
    return find_proposal(workspace, ask.what) if is_part and not is_skill else None


def matter_of(workspace: Workspace, ask: ApprovalRequest, folder: Path) -> ApprovalTarget:
    if id := proposal_in(workspace, ask):
        return targets.of_proposal(workspace, id)
    if ask.covers == "rollback":
        return targets.of_rollback(workspace, find_proposal(workspace, ask.what))
    if ask.covers:
        return (targets.of_removal if ask.covers == "removal" else targets.of_retirement)(workspace, ask.what)
    return targets.of_rules(workspace) if workspace.base else targets.of_edit(workspace, ask.what, folder)


def seal_of(matter: ApprovalTarget) -> str:
    documents = (it.as_document().items() for it in matter.bindings)
    shown = [{key: value for key, value in it if key not in ("schema_version", "id")} for it in documents]
    return hashlib.sha256(json.dumps(shown, sort_keys=True).encode()).hexdigest()


def overrides_needed(matter: ApprovalTarget) -> list[str]:
    return list(dict.fromkeys(reason for step in matter.steps for reason in step.needs_override().values()))


def require_fit_person(workspace: Workspace, matter: ApprovalTarget) -> None:
    proposers = [it for step in matter.steps for it in step.proposers]
    for policy in matter.policies:
        for reason in objections_to_person(policy, workspace.repository.worktree.author(), proposers):
            raise Refusal(
                f"You cannot approve {matter.title}: {reason}.", "Ask someone whom the policy accepts."
            )


def _is_about_rules(ask: ApprovalRequest) -> bool:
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
