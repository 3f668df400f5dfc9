"""Each kind of thing that a person can be asked to approve."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from apex_refinery.base.errors import ApexError, Refusal
from apex_refinery.base.text import one_line
from apex_refinery.checks.demands import Step
from apex_refinery.checks.governing import (
    earlier_approvals_of_rules,
    loosenings,
    proposed_rules,
    rules_digest,
)
from apex_refinery.checks.inspection import Inspection
from apex_refinery.governance.accepting import acceptances, named_drift
from apex_refinery.governance.authorising import approval_of, blank_approval, with_locks
from apex_refinery.policy import capabilities
from apex_refinery.policy.policies import Policy
from apex_refinery.promotion import applying, candidates
from apex_refinery.promotion.undoing import prepare_undoing
from apex_refinery.store.acceptance import earlier_paths
from apex_refinery.store.facts import About
from apex_refinery.store.views.ledger import row_of
from apex_refinery.store.views.plan import ledger_rows_in_history
from apex_refinery.subjects.candidate import Candidate
from apex_refinery.subjects.past import Past

NOTHING = Candidate({}, frozenset(), "")


class Matter(NamedTuple):
    title: str
    bindings: list[dict[str, Any]]
    """An approval's values for each subject that it changes. A move changes two, the new place last."""
    policies: list[Policy]
    steps: Sequence[Step] = ()
    before: Candidate = NOTHING
    after: Candidate = NOTHING
    cases: Sequence[str] = ()
    notes: Sequence[str] = ()


def of_proposal(inspection: Inspection, id: str) -> Matter:
    record = inspection.repository.read_record("proposal", id)
    candidates.require_approvable(inspection, record)
    prepared = candidates.prepare(inspection, record)
    candidates.require_no_activation(prepared)
    before = prepared.before
    matter = _of_steps(id, [prepared.step], before.subject.entry_name, before.content, prepared.after)
    matter.bindings[0]["manifests"] = applying.described(applying.plugin_rises(inspection, before.subject))
    is_prose = record["regression_test"] and not prepared.case_names
    note = f"No case will guard this fix. To add one: `apex cases add SKILL --proposal {id} ...`."
    return matter._replace(cases=prepared.case_names, notes=[note] if is_prose else [])


def of_rollback(inspection: Inspection, id: str) -> Matter:
    step, present, earlier, later = prepare_undoing(inspection, id, None)
    matter = _of_steps(
        f"the rollback of {id}", [step], present.subject.entry_name, present.content, earlier.content
    )
    matter.bindings[0]["manifests"] = applying.described(applying.plugin_rises(inspection, present.subject))
    return matter._replace(notes=[f"It also undoes {it}." for it in later])


def of_edit(inspection: Inspection, typed: str, folder: Path) -> Matter:
    drift = named_drift(inspection, inspection.drifts, typed, folder)
    if drift is None:
        raise ApexError(
            f"{one_line(typed, 80)} matches its record, so there is no direct edit to approve.",
            "To approve a proposal, give its id: `apex list proposals` shows them.",
        )
    steps = [with_locks(Step(inspection, "record", it)) for it in acceptances(inspection, [drift])[0]]
    first, last = steps[0], steps[-1].accepted
    heads = (first.history[id]["digest"] for id in first.parents)
    before = Past(inspection.inventory, last["kind"], first.accepted["path"]).find(next(heads, None))
    after = Past(inspection.inventory, last["kind"], last["path"]).present()
    contents = (before.content if before else NOTHING, after.content if after else NOTHING)
    entry = drift.subject.entry_name if drift.subject else ""
    dropped = [] if drift.subject else _protected_cases(inspection, drift.path)
    notes = {
        f"It moves from {drift.moved_from}.": drift.moved_from,
        f"Its protected cases go with it: {', '.join(dropped)}.": dropped,
        "It joins two lines of changes. The diff is from one of them.": len(first.parents) > 1,
        "Its accepted text is not in this clone's history, so all of it shows as new.": first.baseline
        and not before,
    }
    title = f"the {'direct edit' if drift.subject else 'deletion'} of {drift.name}"
    return _of_steps(title, steps, entry, *contents)._replace(
        notes=[it for it, holds in notes.items() if holds]
    )


def _protected_cases(inspection: Inspection, path: str) -> list[str]:
    records = inspection.records
    paths = earlier_paths(records.changes.values(), path)
    cases = (records.cases[id] for id in records.decisions.protected_cases if id in records.cases)
    return sorted(it["name"] for it in cases if it["subject"]["path"] in paths)


def of_retirement(inspection: Inspection, id: str) -> Matter:
    records = inspection.records
    if id not in records.cases:
        raise ApexError(
            f"No case record has the id '{one_line(id, 80)}'.", "`apex list cases` shows the ids."
        )
    case, promotion = records.cases[id], records.decisions.protected_cases.get(id)
    prompt = inspection.repository.read_record("case", id)["case"]["turns"][-1]["content"]
    notes = [f"No experiment will run {case['name']} again: {one_line(prompt, 200)}"]
    notes += (
        [f"It guards the fix of {records.decisions.promotions[promotion]['proposal']}."] if promotion else []
    )
    binding = blank_approval(case["subject"], "retirement", id, None)
    return Matter(
        f"the retirement of {id}", [binding], [inspection.policies.of(case["subject"]["path"])], notes=notes
    )


def of_removal(inspection: Inspection, id: str) -> Matter:
    """The change may be there still, or be reverted already."""
    changes = inspection.records.changes
    rows = [*map(row_of, changes.values()), *ledger_rows_in_history(inspection.repository)]
    row = next((it for it in rows if id == it["id"] or id in it["records"]), None)
    if row is None:
        raise ApexError(
            f"No change has, or added, '{one_line(id, 80)}'.", "`apex list changes` shows the ids."
        )
    accepted = [it["path"] for it in changes[row["id"]]["accepts"]] if row["id"] in changes else []
    about = _about(inspection, row.get("subject"))
    paths: Sequence[str | None] = accepted or [about["path"]]
    notes = [f"{row['action']}: {row['summary']}", f"It holds {', '.join(row['records'])}."]
    policies = [inspection.policies.of(path) for path in paths]
    return Matter(
        f"the removal of {row['id']}",
        [blank_approval(about, "removal", row["id"], None)],
        policies,
        notes=notes,
    )


def of_rules(inspection: Inspection) -> Matter:
    """`inspection` has a base, whose rules say who may approve."""
    found = loosenings(inspection)
    if not found:
        raise Refusal(
            "The rules here are no looser than the base's.", "Nothing needs approval. --base names another."
        )
    about: About = {**_about(inspection, None), "digest": rules_digest(inspection.repository)}
    binding = blank_approval(about, "rules", None, proposed_rules(inspection))
    binding["after"] = earlier_approvals_of_rules(inspection)
    policies = [policy for it in found for policy in it.policies]
    return Matter("the looser rules", [binding], policies, notes=[f"{it.path}: {it.what}." for it in found])


def _about(inspection: Inspection, path: str | None) -> About:
    if path in inspection.accepted:
        head = inspection.accepted[str(path)].any_head
        return About(kind=head["kind"], name=head["name"], path=path, digest=None)
    return About(kind="repository", name=inspection.repository.settings.name, path=None, digest=None)


def _of_steps(title: str, steps: list[Step], entry: str, before: Candidate, after: Candidate) -> Matter:
    growth = capabilities.growth(entry, before, after)
    bindings = [approval_of(step) | {"growth": growth} for step in steps]
    return Matter(title, bindings, [step.policy for step in steps], steps, before, after)
