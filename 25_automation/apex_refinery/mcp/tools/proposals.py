"""Filing a proposal, and applying one that a person approved."""

from collections.abc import Sequence
from typing import Annotated, TypedDict, Unpack

from apex_refinery.changes.promotion.promotion import Promoted, PromoteOptions
from apex_refinery.changes.proposals.improve import FiledRecord, ImproveOptions, improve_skill
from apex_refinery.common.structs import Struct
from apex_refinery.mcp.delegation import changes
from apex_refinery.mcp.tool import RECORDS, Effects, Skill, Tool, ToolContext


class _ProposalInput(TypedDict, total=False):
    failure: Annotated[str, "What went wrong. Needed unless `supersedes` or `mistakes` gives it."]
    evidence: Annotated[list[str], "Quotes or output that show it."]
    root_cause: str
    patch_summary: Annotated[str, "The change that would have prevented it."]
    regression_test: Annotated[str, "How to tell that it does not happen again."]
    no_regression_test: Annotated[str, "The reason why no test applies."]
    verify: Annotated[list[str], "Steps for a reviewer."]
    append: Annotated[str, "The edit, as a paragraph for the end of the skill."]
    patch: Annotated[str, "The edit, as the text of a unified diff."]
    from_worktree: Annotated[bool, "The edit is the skill's uncommitted changes."]
    supersedes: Annotated[str, "A proposal to complete or restate. What you leave out is kept."]
    mistakes: Annotated[list[str], "Ids of the mistakes that it addresses."]
    group: Annotated[str, "A mistake's id, standing for every unaddressed one like it."]


class Proposals(Struct):
    filed: list[FiledRecord]
    check_errors: int


def file_proposal(
    call: ToolContext,
    skill: Skill,
    mistake_only: Annotated[bool, "Only note the failure, for later."] = False,
    dry_run: bool = False,
    **content: Unpack[_ProposalInput],
) -> Proposals:
    """Propose a change to a skill that caused a failure, and commit the proposal. The skill is not edited.

    Leave out what you do not know: it comes back as `missing`.
    """
    options = ImproveOptions(dry_run=dry_run, mistake_only=mistake_only)
    improved = improve_skill(call.folder, {"target": skill, **content}, options, call.notify)
    filed = [it if dry_run else it.replace(files={}, views=()) for it in improved.filed]
    return Proposals(filed, sum(it.severity == "error" for it in improved.findings))


def promote_proposal(
    call: ToolContext,
    proposal: str,
    expect_baseline: Annotated[str | None, "Stop unless the skill has this digest."] = None,
    expect_candidate: Annotated[str | None, "Stop unless it would get this digest."] = None,
    expect_evidence: Annotated[Sequence[str], "Digests of experiments that the approval must cite."] = (),
    idempotency_key: str | None = None,
    dry_run: bool = False,
) -> Promoted:
    """Apply exactly the edit that a person approved, and commit it. Refused without that approval."""
    options = PromoteOptions(
        expect_baseline, expect_candidate, tuple(expect_evidence), idempotency_key, dry_run=dry_run
    )
    return changes.promote(call.folder, proposal, options, call.notify)


TOOLS = (
    Tool(file_proposal, RECORDS),
    # It runs the skill's own tests, which may reach anything.
    Tool(promote_proposal, Effects(destructive=True, idempotent=True, open_world=True)),
)
