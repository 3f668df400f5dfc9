"""`apex approve` and `apex reject`. Approving an edit that `apex prove` filed also accepts it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from apex_refinery.changes.approval.proven_edits import ProvenEdits
from apex_refinery.changes.approval.request import (
    ApprovalRequest,
    ApprovalTarget,
    approval_target,
    is_about_rules,
    open_for,
)
from apex_refinery.changes.authority import approval_record
from apex_refinery.changes.promotion import candidates
from apex_refinery.changes.proposals.request import clean_text, require_reason
from apex_refinery.checks.check import require_sound_repository
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.repository.changes import ChangeDraft, NewRecord, save_change, will_commit
from apex_refinery.repository.policy import signatures
from apex_refinery.repository.policy.approvers import objections_to_approver
from apex_refinery.repository.record_types import Approval, ProposalRecord
from apex_refinery.repository.session import Notify
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.views.stamp import present_views
from apex_refinery.repository.workspace import Workspace, open_workspace


class Decision(Struct):
    reason: str | None = None
    override_reason: str | None = None
    key: str | None = None
    """An SSH key to sign with. Where the policy wants a signature, git's own is the default."""
    seal: str | None = None
    """From the dossier that was shown. The approval is refused if anything has changed since."""
    commit: bool | None = None


class Decided(Struct):
    id: str
    path: str
    decision: str
    covers: str
    target: str | None
    subject: str | None
    baseline: str | None
    candidate: str | None
    signed: bool
    override: bool
    created: bool
    commit: str | None = None
    branch: str | None = None
    change: str | None = None
    """The change that accepted a proven edit."""


def approve(folder: Path, wanted: ApprovalRequest | str, decision: Decision, notify: Notify) -> Decided:
    request = ApprovalRequest(wanted) if isinstance(wanted, str) else wanted
    return approve_all(folder, {request: decision.seal}, decision, notify)[0]


def approve_all(
    folder: Path, seals: Mapping[ApprovalRequest, str | None], decision: Decision, notify: Notify
) -> list[Decided]:
    """Nothing is written unless the policy accepts every approval. The requests share one base."""
    first = next(iter(seals))
    if len(seals) > 1 and any(map(is_about_rules, seals)):
        raise ApexError("Looser rules are approved on their own.", "Run `apex approve apex.yaml` first.")
    with open_for(folder, first, notify, to_write=True) as workspace:
        targets = [_as_shown(workspace, it, seal, folder) for it, seal in seals.items()]
        is_any_override = any(it.overrides_needed() for it in targets)
        # An override is recorded only for those that need one.
        plain = decision.replace(override_reason=None) if is_any_override else decision
        signed = [
            _approvals(workspace, it, decision if it.overrides_needed() else plain, notify) for it in targets
        ]
        commit = will_commit(workspace.as_written, decision.commit)
        require_sound_repository(workspace, "approval")
        proven, decided = (
            ProvenEdits(workspace.as_written, first.base, notify, commit=commit),
            list[Decided](),
        )
        for target, approvals in zip(targets, signed, strict=True):
            if target.proven_reason:
                landing = proven.accept(target, approvals)
                done = _decided(
                    approval_record(workspace.as_written, approvals[-1]),
                    approvals[-1],
                    is_new=bool(landing.change),
                )
                decided.append(done.replace(**landing.as_dict()))
            else:
                decided.append(
                    _file(proven.fresh_workspace() if decided else workspace, approvals, commit, notify)
                )
        return decided


def _as_shown(
    workspace: Workspace, request: ApprovalRequest, seal: str | None, folder: Path
) -> ApprovalTarget:
    target = approval_target(workspace, request, folder)
    if seal not in (None, target.seal()):
        raise Refusal(
            f"Something about {target.title} changed while you were looking.", "Look again, then decide."
        )
    target.require_eligible(workspace.repository.worktree.author())
    return target


def _approvals(
    workspace: Workspace, target: ApprovalTarget, decision: Decision, notify: Notify
) -> list[Approval]:
    reason, override = _reasons(target, decision, notify)
    stated = {"approver": _approver(workspace), "reason": reason, "override_reason": override}
    return [_signed(workspace, target, it.replace(**stated), decision.key) for it in target.unsigned]


def reject(folder: Path, typed: str, decision: Decision, notify: Notify) -> Decided:
    """Any proposal can be rejected, by anyone: a draft or a stale one too."""
    reason = require_reason(decision.reason or "", "Say why, so that it is not proposed again")
    with open_workspace(folder, notify, to_write=True) as workspace:
        id = candidates.find_proposal(workspace, typed)
        records, record = workspace.records, workspace.repository.read_record(ProposalRecord, id)
        if records.decisions.statuses.get(id) == "promoted":
            raise Refusal(f"{id} is already promoted.", f"To undo it: `apex rollback {id} --reason TEXT`.")
        candidate = None
        with suppress(ApexError):  # Its digest lets the same edit be refused under another id too.
            candidate = candidates.prepare(workspace, record).after.digest if record.edit else None
        # Naming them gives this rejection another id than an earlier, overruled one with the same reason.
        approvals = sorted(it.id for it in records.decisions.granted("proposal") if it.target == id)
        rejection = Approval(record.subject, "proposal", id, candidate, "rejected").replace(
            overrules=approvals, approver=_approver(workspace), reason=reason
        )
        return _file(workspace, [rejection], decision.commit, notify)


def _text(given: str | None) -> str | None:
    return redact(clean_text(given or "")) or None


def _approver(workspace: Workspace) -> str | None:
    return one_line(redact(workspace.repository.worktree.author() or "")) or None


def _reasons(target: ApprovalTarget, decision: Decision, notify: Notify) -> tuple[str | None, str | None]:
    """The reason for the approval, and the reason for its override."""
    reason, override = _text(decision.reason), _text(decision.override_reason)
    needed = target.overrides_needed()
    if needed and not override:
        raise Refusal(
            f"The policy stands against {target.title}: {'; '.join(needed)}.",
            "Meet the policy, or approve it all the same with --override REASON. The ledger will show that.",
        )
    if override and not needed:
        notify("Nothing stands against it, so this is no override.")
        reason, override = reason or override, None
    if not (reason or override) and target.unsigned[-1].covers in ("retirement", "removal"):
        raise ApexError(f"No reason is given for {target.title}.", "Say why: --reason TEXT.")
    return reason, override


def _signed(workspace: Workspace, target: ApprovalTarget, approval: Approval, key: str | None) -> Approval:
    repository = workspace.repository
    if key is None and any(policy.allowed_signers for policy in target.policies):
        key = signatures.configured_key(repository.worktree)
        if key is None:
            raise Refusal(
                "The policy wants a signed approval, and no key is named.",
                "Pass --key PATH, or set git's `gpg.format` to ssh and `user.signingKey` to your key.",
            )
    signed = approval
    if key:
        program = signatures.configured_program(repository.worktree)
        signed = approval.replace(signature=signatures.sign(approval, key, program))
    for policy in target.policies:
        for reason in objections_to_approver(repository, policy, signed, ()):
            raise Refusal(
                f"The approval would not count: {reason}.", "Sign with a key that is listed for you."
            )
    return signed


def _file(
    workspace: Workspace, approvals: Sequence[Approval], commit: bool | None, notify: Notify
) -> Decided:
    repository, last = workspace.as_written, approvals[-1]
    commit = will_commit(repository, commit)
    require_sound_repository(workspace, "approval")
    records = [approval_record(repository, it) for it in approvals]
    new = [it for it in records if it.id not in repository.records.approvals]
    about, override = last.subject, last.override_reason
    decided = _decided(records[-1], last, is_new=bool(new))
    if not new:
        return decided
    require_views_in_sync(repository, present_views(repository), notify, commit=commit, dry_run=False)
    action = "approve" if last.decision == "approved" else "reject"
    what = last.target if last.covers == "proposal" else f"the {last.covers} {last.target or ''}".strip()
    said = f"Override: {override}" if override else last.reason
    summary = one_line(f"{action.capitalize()} {what}" + (f". {said}" if said else ""), 200)
    draft = ChangeDraft(action, f"{action} {what}", summary, about.path, new, override=bool(override))
    saved = save_change(repository, draft, notify, commit=commit)
    return decided.replace(commit=saved.commit, branch=saved.branch)


def _decided(record: NewRecord, approval: Approval, *, is_new: bool) -> Decided:
    return Decided(
        id=record.id,
        path=record.path,
        decision=approval.decision,
        covers=approval.covers,
        target=approval.target,
        subject=approval.subject.path,
        baseline=approval.subject.digest,
        candidate=approval.candidate,
        signed=bool(approval.signature),
        override=bool(approval.override_reason),
        created=is_new,
    )
