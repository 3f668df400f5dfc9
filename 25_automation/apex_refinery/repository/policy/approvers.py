"""Whether a policy accepts the person behind an approval."""

from collections.abc import Iterable, Iterator

from apex_refinery.repository.policy import signatures
from apex_refinery.repository.policy.policies import NOBODY, Policy, address_of
from apex_refinery.repository.record_types import Approval
from apex_refinery.repository.repository import Repository


def objections_to_person(
    policy: Policy, approver: str | None, proposers: Iterable[str | None]
) -> Iterator[str]:
    address = address_of(approver).casefold()
    if not address:
        yield "the approver is not known: git has no `user.email`"
    elif NOBODY in policy.approvers:
        yield "the skills that load it have no approver in common, so apex.yaml must list one for all of them"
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
        return
    for file in filter(None, (policy.allowed_signers, *policy.further_signers)):
        if not is_listed_signer(repository, policy.replace(allowed_signers=file), approval):
            yield f"its signature is not from a key that {file} allows for {address_of(approval.approver)}"


def is_listed_signer(repository: Repository, policy: Policy, approval: Approval) -> bool:
    signers = repository.text(policy.allowed_signers) if policy.allowed_signers else None
    return bool(signers) and signatures.is_allowed(approval, address_of(approval.approver), signers or "")
