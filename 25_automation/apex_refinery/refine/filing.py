"""The proposal that a refinement ends in. Every line of it restates what was played."""

from apex_refinery.base.text import one_line
from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.experiments.cases import case_record, redacted_case
from apex_refinery.proposals.authoring import author_content
from apex_refinery.proposals.content import Content
from apex_refinery.refine.critique import Play, Slip, critique
from apex_refinery.refine.judging import Judgement, require_unchanged
from apex_refinery.refine.setup import Setup
from apex_refinery.refine.state import State
from apex_refinery.store.changes import Draft, save_change, will_commit
from apex_refinery.store.session import Notify
from apex_refinery.store.sync import require_views_in_sync

_UNTOLD_CAUSE = "Likely: the text did not say what the directives add, since adding them helped."


def mended_slip(setup: Setup, first: Play, last: Play) -> Slip | None:
    """A conversation that failed at first, of a case that now always passes."""
    failing = {trial.case for trial in last.trials if trial.status != "passed"}
    slips = (slip for failure in critique(first, setup.sides.tuning) for slip in failure.slips)
    return next((slip for slip in slips if slip.case.id not in failing), None)


def file_proposal(
    setup: Setup, state: State, judgement: Judgement, mended: Slip | None, commit: bool | None, notify: Notify
) -> str:
    content = _content(setup, state, judgement, mended)
    with inspecting(setup.worktree.root, notify, to_write=True) as inspection:
        require_unchanged(inspection, setup)
        return _already_filed(inspection, content) or _file(
            inspection, setup, content, mended, commit, notify
        )


def _already_filed(inspection: Inspection, content: Content) -> str | None:
    assert content.edit
    complete = (it for it in inspection.records.open_proposals if not it["missing"])
    wanted = (content.subject, content.edit["digest"])
    return next((it["id"] for it in complete if (it["subject"], it["edited_digest"]) == wanted), None)


def _file(
    inspection: Inspection,
    setup: Setup,
    content: Content,
    mended: Slip | None,
    commit: bool | None,
    notify: Notify,
) -> str:
    repository, (id, _, records) = inspection.repository, author_content(inspection, setup.target, content)
    if records:
        if mended:
            case = redacted_case(mended.case._replace(role="regression"), notify)
            records.append(case_record(inspection, setup.target, case, id, None))
        commit = will_commit(repository, commit)
        require_views_in_sync(repository, inspection.views, notify, commit=commit, dry_run=False)
        draft = Draft(
            "propose", f"propose {id}", one_line(content.failure, 120), content.subject["path"], records
        )
        save_change(repository, draft, notify, commit=commit)
    return id


def _content(setup: Setup, state: State, judgement: Judgement, mended: Slip | None) -> Content:
    kept = state.kept
    tried = (it for it in state.rounds if it.directive and it.outcome in ("kept", "rejected"))
    rounds = [
        f'Round {it.number} {it.outcome} "{it.directive.text}" {it.reason}' for it in tried if it.directive
    ]
    return Content(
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
