"""The proposal that a refinement ends in. Every line of it restates what was played."""

from apex_refinery.changes.cases import case_record, redacted_case
from apex_refinery.changes.proposals.content import ProposalContent
from apex_refinery.changes.proposals.records import author_content
from apex_refinery.common.text import one_line
from apex_refinery.experiments.refine.critique import Playthrough, Slip, critique
from apex_refinery.experiments.refine.judgement import Judgement, require_unchanged
from apex_refinery.experiments.refine.setup import Setup
from apex_refinery.experiments.refine.state import RefineState
from apex_refinery.repository.changes import ChangeDraft, save_change, will_commit
from apex_refinery.repository.session import Notify
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.workspace import Workspace, open_workspace

_UNTOLD_CAUSE = "Likely: the text did not say what the directives add, since adding them helped."


def mended_slip(setup: Setup, first: Playthrough, last: Playthrough) -> Slip | None:
    """A conversation that failed at first, of a case that now always passes."""
    failing = {trial.case for trial in last.trials if trial.status != "passed"}
    slips = (slip for failure in critique(first, setup.sides.tuning) for slip in failure.slips)
    return next((slip for slip in slips if slip.case.id not in failing), None)


def file_proposal(
    setup: Setup,
    state: RefineState,
    judgement: Judgement,
    mended: Slip | None,
    commit: bool | None,
    notify: Notify,
) -> str:
    content = _content(setup, state, judgement, mended)
    with open_workspace(setup.worktree.root, notify, to_write=True) as workspace:
        require_unchanged(workspace, setup)
        return _already_filed(workspace, content) or _file(workspace, setup, content, mended, commit, notify)


def _already_filed(workspace: Workspace, content: ProposalContent) -> str | None:
    assert content.edit
    complete = (it for it in workspace.records.open_proposals if not it.missing)
    wanted = (content.subject, content.edit.digest)
    return next((it.id for it in complete if (it.subject, it.edited_digest) == wanted), None)


def _file(
    workspace: Workspace,
    setup: Setup,
    content: ProposalContent,
    mended: Slip | None,
    commit: bool | None,
    notify: Notify,
) -> str:
    repository, (id, _, records) = workspace.repository, author_content(workspace, setup.target, content)
    if records:
        if mended:
            case = redacted_case(mended.case.replace(role="regression"), notify)
            records.append(case_record(workspace, setup.target, case, id, None))
        commit = will_commit(repository, commit)
        require_views_in_sync(repository, workspace.views, notify, commit=commit, dry_run=False)
        draft = ChangeDraft(
            "propose", f"propose {id}", one_line(content.failure, 120), content.subject.path, records
        )
        save_change(repository, draft, notify, commit=commit)
    return id


def _content(setup: Setup, state: RefineState, judgement: Judgement, mended: Slip | None) -> ProposalContent:
    kept = state.kept
    tried = (it for it in state.rounds if it.directive and it.outcome in ("kept", "rejected"))
    rounds = [
        f'Round {it.number} {it.outcome} "{it.directive.text}" {it.reason}' for it in tried if it.directive
    ]
    return ProposalContent(
        subject=setup.target.about,
        source="experiment",
        failure=str(state.rounds[0].failure),
        evidence=[*([_quoted(mended)] if mended else []), *rounds, str(judgement), *state.notes],
        root_cause=" ".join(dict.fromkeys(it.why for it in kept if it.why)) or _UNTOLD_CAUSE,
        patch_summary=setup.manuscript.summary(kept),
        regression_test=mended.case.id if mended else None,
        no_regression_test=None if mended else "No case that failed at first passes every time yet.",
        verification=[f"apex experiment report {judgement.experiment}"],
        edit=setup.manuscript.frozen(kept).edit,
    )


def _quoted(slip: Slip) -> str:
    asked, answered = (one_line(turn.content, 300) for turn in slip.conversation[-2:])
    return f'In the case {slip.case.id}, "{asked}" was answered with "{answered}"'
