"""Whether a policy accepts the person behind an approval."""

import re
from collections.abc import Iterable, Iterator

from apex_refinery.repository.policy import signatures
from apex_refinery.repository.policy.policies import Policy
from apex_refinery.repository.record_types import Approval
from apex_refinery.repository.repository import Repository


def address_of(identity: str | None) -> str:
    """Of `Name <address>`. People are told apart by address, as allowed-signers files do."""
    bracketed = re.search(r"<([^<>]*)>\s*\Z", identity or "")
    return bracketed[1] if bracketed else identity or ""


def objections_to_person(
    policy: Policy, approver: str | None, proposers: Iterable[str | None]
) -> Iterator[str]:
    address = address_of(approver).casefold()
    if not address:
        yield "the approver is not known: git has no `user.email`"
    elif policy.approvers and address not in (address_of(it).casefold() for it in policy.approvers):
        yield f"{address} is not among the policy's approvers"
    elif policy.distinct_approver:
        addresses = {address_of(it).casefold() for it in proposers}
        if address in addresses:
            yield f"{address} proposed this change, and the policy wants another person to approve it"
        elif "" in addresses:
            yield "the proposer is not known, and the policy wants the approver to be someone else"


def objections_to_approver(
    repository: Repository, policy: Policy, approval: Approval, proposers: Iterable[str | None]
) -> Iterator[str]:
    if approval.method == "host":
        if policy.approved_by != "host" or approval.waives or approval.overrules:
            yield "it leaves to the git host what the policy leaves to a person"
        return
    yield from objections_to_person(policy, approval.approver, proposers)
    if policy.allowed_signers and not approval.signature:
        yield "it is not signed, and the policy wants a signature"
    elif policy.allowed_signers and not is_listed_signer(repository, policy, approval):
        address = address_of(approval.approver)
        yield f"its signature is not from a key that {policy.allowed_signers} allows for {address}"


def is_listed_signer(repository: Repository, policy: Policy, approval: Approval) -> bool:
    signers = repository.text(policy.allowed_signers) if policy.allowed_signers else None
    return bool(signers) and signatures.is_allowed(approval, address_of(approval.approver), signers or "")
