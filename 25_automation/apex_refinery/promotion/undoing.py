"""`apex rollback`: restore the bytes from before a promotion."""

from pathlib import Path
from typing import NamedTuple

from apex_refinery.base.errors import ApexError, Refusal
from apex_refinery.base.redaction import redact
from apex_refinery.checks.demands import Step
from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.governance.accepting import acceptance
from apex_refinery.governance.authorising import authorise
from apex_refinery.policy.sections import changed_sections
from apex_refinery.promotion import applying
from apex_refinery.promotion.candidates import find_proposal
from apex_refinery.proposals.request import clean_text
from apex_refinery.store.acceptance import digest_before, lineage
from apex_refinery.store.changes import Draft, save_change, will_commit
from apex_refinery.store.facts import Raised
from apex_refinery.store.session import Notify
from apex_refinery.store.sync import require_views_in_sync
from apex_refinery.subjects.past import Past, Version


class RollbackOptions(NamedTuple):
    with_later: bool = False
    commit: bool | None = None
    dry_run: bool = False


class RolledBack(NamedTuple):
    id: str
    proposal: str
    skill: str
    digest: str | None
    later: list[str]
    """The promotions and direct edits that were built on it, and went with it."""
    created: bool = False
    commit: str | None = None
    branch: str | None = None
    files: tuple[str, ...] = ()
    manifests: tuple[Raised, ...] = ()


class Undoing(NamedTuple):
    step: Step
    present: Version
    earlier: Version
    later: list[str]


def rollback(folder: Path, typed: str, reason: str, options: RollbackOptions, notify: Notify) -> RolledBack:
    reason = redact(clean_text(reason))
    if not reason:
        raise ApexError("The reason is empty.", "Say why it is rolled back: --reason TEXT.")
    with inspecting(folder, notify, to_write=True, dry_run=options.dry_run) as inspection:
        repository, proposal = inspection.repository, find_proposal(inspection, typed)
        if done := _done_before(inspection, proposal):
            return done
        commit = will_commit(repository, options.commit, dry_run=options.dry_run)
        undoing = prepare_undoing(inspection, proposal, repository.worktree.author() or "")
        if undoing.later and not options.with_later:
            raise Refusal(
                "\n  ".join([f"Later changes depend on {proposal}:", *undoing.later]),
                "Undo them all with --with-later, or propose an edit that takes out only this one.",
            )
        rises = applying.plugin_rises(inspection, undoing.present.subject)
        draft = _draft(undoing, reason)
        if commit:
            applying.require_own_work_safe(inspection, draft.edits, (it.path for it in rises))
        draft.edits = {**draft.edits, **applying.manifest_rewrites(inspection, rises)}
        require_views_in_sync(repository, inspection.views, notify, commit=commit, dry_run=options.dry_run)
        versions = undoing.present, undoing.earlier.content
        with applying.deployed_too(
            inspection, draft, versions, notify, commit=commit, dry_run=options.dry_run
        ):
            saved = save_change(repository, draft, notify, commit=commit, dry_run=options.dry_run)
        accepted = undoing.step.accepted
        written = (saved.commit, saved.branch, tuple(draft.edits), tuple(applying.described(rises)))
        return RolledBack(
            saved.change,
            proposal,
            accepted["name"],
            accepted["digest"],
            undoing.later,
            not options.dry_run,
            *written,
        )


def prepare_undoing(inspection: Inspection, proposal: str, author: str | None) -> Undoing:
    standing = inspection.records.decisions.standing
    promotion = next((id for id, step in standing.items() if step["proposal"] == proposal), None)
    if promotion is None:
        raise Refusal(
            f"{proposal} is not promoted.", f"To turn it down: `apex reject {proposal} --reason TEXT`."
        )
    path, history = standing[promotion]["path"], inspection.histories[standing[promotion]["path"]]
    past = Past(inspection.inventory, standing[promotion]["kind"], path)
    present, undone = _present(inspection, past, path), _back_to(inspection, path, promotion)
    parents = history[promotion].get("parents", [])
    earlier = past.kept(digest_before(history, parents))
    if earlier is None:
        raise ApexError(
            f"This clone's history does not hold {path} as it was before {proposal}.",
            "Fetch the history with `git fetch --unshallow`, then rerun.",
        )
    accepted = acceptance(inspection, path, history[parents[0]]["name"], earlier.subject)
    accepted["proposal"], accepted["undoes"] = proposal, undone
    if "lint_errors" in history[parents[0]]:
        accepted["lint_errors"] = history[parents[0]]["lint_errors"]
    later = [history[id].get("proposal") or f"{id} (a direct edit)" for id in undone[:-1]]
    step = Step(inspection, "rollback", accepted, author)
    if not step.undoes_the_newest_promotion():
        step = step._replace(
            locked=changed_sections(step.policy.locked_sections, present.content.files, earlier.content.files)
        )
    return Undoing(step, present, earlier, later)


def _present(inspection: Inspection, past: Past, path: str) -> Version:
    present = past.present()
    if present is None:
        raise Refusal(
            f"{path} has since been moved or deleted.", "Undo the edit by hand, and `apex record` it."
        )
    if past.kept(present.subject.digest) is None:
        raise Refusal(
            f"{path} has uncommitted edits, which a rollback would destroy.", "Commit or stash them first."
        )
    if not inspection.accepted[path].settles_on(present.subject.digest):
        raise Refusal(
            f"No change record accepts {path} as it stands, and a rollback would drop those edits.",
            f"Restore it, or run `apex record {path} --reason TEXT` first.",
        )
    return present


def _back_to(inspection: Inspection, path: str, promotion: str) -> list[str]:
    heads = list(inspection.accepted[path].heads)
    steps = lineage(inspection.histories[path], heads[0]) if len(heads) == 1 else []
    if promotion not in steps:
        raise Refusal(
            f"{path} was since merged with another line of changes, so no earlier text is the right one.",
            "Undo the edit by hand, or with `git revert`, and `apex record` the result.",
        )
    return steps[: steps.index(promotion) + 1]


def _done_before(inspection: Inspection, proposal: str) -> RolledBack | None:
    decisions = inspection.records.decisions
    own = [id for id, step in decisions.promotions.items() if step["proposal"] == proposal]
    if not own or any(id in decisions.standing for id in own):
        return None
    change = inspection.records.changes[decisions.undone_by[own[-1]]]
    return RolledBack(
        change["id"], proposal, change["accepts"][0]["name"], change["accepts"][0]["digest"], []
    )


def _draft(undoing: Undoing, reason: str) -> Draft:
    step, subject = undoing.step, undoing.present.subject
    proposal = step.accepted["proposal"]
    authority = authorise(step, f"apex approve {proposal} --rollback")

    def verify() -> None:
        applying.confirmed(step.inspection, subject, step.accepted["digest"])

    return Draft(
        action="rollback",
        title=f"roll back {proposal}",
        summary=reason,
        subject=subject.path,
        records=authority.records,
        accepts=[step.accepted],
        edits=applying.rewrites(undoing.present, undoing.earlier),
        rests_on=[proposal, *filter(None, [authority.approval])],
        override=authority.is_override,
        verify=verify,
    )
