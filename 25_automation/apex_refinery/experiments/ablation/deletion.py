"""`apex ablate --propose`: one experiment on the whole suite, and a proposal unless that shows harm.

The trials that picked the parts are no evidence. Harmful parts aim at `fixed` on the cases that they harm.
Obsolete ones mend no case, so they aim at `better` on tokens.
"""

from collections.abc import Iterator, Mapping
from itertools import count

from apex_refinery.changes.proposals import edit_sources
from apex_refinery.changes.proposals.content import ProposalContent
from apex_refinery.changes.proposals.records import author_content, id_stem
from apex_refinery.changes.provenance.line_labels import meaning_of
from apex_refinery.common.errors import Refusal
from apex_refinery.common.text import one_line
from apex_refinery.engine.preparation import prepare
from apex_refinery.engine.values import digest
from apex_refinery.engine.verdicts.suite_design import BASE, EDIT
from apex_refinery.experiments.ablation.plans import AblationPlan
from apex_refinery.experiments.ablation.results import AblatedPart, Deletion
from apex_refinery.experiments.ablation.schedule import Group
from apex_refinery.experiments.plans import ExperimentPlan, with_evidence_check
from apex_refinery.experiments.reports import ExperimentResult, result_of
from apex_refinery.experiments.results import file_result, remember
from apex_refinery.experiments.run_series import NamedSeries
from apex_refinery.experiments.variants import FrozenVariant
from apex_refinery.repository.assessment import assess
from apex_refinery.repository.changes import ChangeDraft, save_change, will_commit
from apex_refinery.repository.evidence_rules import WINS
from apex_refinery.repository.policy.sections import changed_sections
from apex_refinery.repository.run_folders import RunNote, folder_of
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.candidate import as_it_stands, with_edit
from apex_refinery.repository.subjects.edits import ProposedFile, describe_edit
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.workspace import Workspace, open_workspace

DELETABLE = ("harmful", "obsolete")
# The first verdict stands, so a few noisy target cases get enough rounds to show their gain.
_ROUNDS_FOR_A_FIX, _ROUNDS_FOR_TOKENS = 10, 5

Parts = Mapping[Group, AblatedPart]


def propose_deletion(
    plan: AblationPlan, parts: Parts, series: NamedSeries, commit: bool | None, notify: Notify
) -> Deletion:
    root = plan.suite.worktree.root
    with open_workspace(root, notify) as workspace:
        _require_unchanged(workspace, plan)
        found = {group: it for group, it in parts.items() if it.status in DELETABLE}
        chosen = {group: it for group, it in found.items() if not _is_locked(workspace, plan, group)}
        notes = [
            f"{_place(it)} stays, as its section is locked." for g, it in found.items() if g not in chosen
        ]
        if not chosen:
            return Deletion(notes=tuple(notes) or ("No part is harmful or obsolete, so nothing was filed.",))
        trial = _experiment_plan(workspace, plan, chosen)
        id = _experiment_id(workspace, trial)
        earlier = result_of(workspace, id) if id in workspace.records.experiments else None
    result = earlier or _judged(plan, trial, id, series, commit, notify)
    verdict = result.verdict
    notes += [*trial.warnings, *(() if verdict.verdict in WINS else verdict.reasons)]
    deletion = Deletion(experiment=id, verdict=verdict.verdict, notes=tuple(notes))
    if verdict.verdict in ("worse", "invalid") or not verdict.comparisons[EDIT].eligible:
        return deletion
    content = _content(plan, chosen, trial, deletion)
    with open_workspace(root, notify, to_write=True) as workspace:
        _require_unchanged(workspace, plan)
        proposal = _filed(workspace, plan, content, commit, notify)
        objection = _objection(workspace, plan, trial)
    notes += [f"Approving it would take an override: {objection}."] if objection else []
    return deletion.replace(proposal=proposal, meets_policy=not objection, notes=tuple(notes))


def _objection(workspace: Workspace, plan: AblationPlan, trial: ExperimentPlan) -> str | None:
    """What the gate will say of the evidence."""
    level = workspace.policies.of(plan.subject.path).level
    if level not in ("tested", "evidence"):
        return None
    edit = plan.subject.path, plan.subject.digest, trial.variants[EDIT].digest
    return assess(workspace, *edit, workspace.proof.evidence(*edit)).objection(level)


def _require_unchanged(workspace: Workspace, plan: AblationPlan) -> None:
    now = workspace.inventory.same_subject(plan.subject)
    if now is None or now.digest != plan.subject.digest:
        raise Refusal(f"{plan.skill.name} has changed since this ablation began.", "Run it again.")


def _is_locked(workspace: Workspace, plan: AblationPlan, group: Group) -> bool:
    locked, files = (
        workspace.policies.of(plan.subject.path).locked_sections,
        plan.experiment.variants[EDIT].files,
    )
    return bool(changed_sections(locked, files, {**files, **plan.files_without(group)}))


def _harmed_cases(parts: Parts) -> list[str]:
    return sorted({case for it in parts.values() if it.status == "harmful" for case in it.cases})


def _experiment_plan(workspace: Workspace, plan: AblationPlan, parts: Parts) -> ExperimentPlan:
    """Its warnings are the reasons why the run would not count as evidence."""
    inventory, subject, suite = workspace.inventory, plan.subject, plan.experiment
    proposed = {name: ProposedFile(it) for name, it in plan.files_without(sum(parts, ())).items()}
    edit = describe_edit("ablate", subject, edit_sources.reader(inventory, subject), proposed)
    edit = edit_sources.with_reason(inventory, subject, edit, _summary(parts))
    candidate, before = with_edit(subject, as_it_stands(inventory, subject), edit), suite.variants[EDIT]
    after = before.replace(files={name: candidate.files[name] for name in before.files})
    targets = _harmed_cases(parts)
    if targets:
        spec = suite.spec.replace(rounds=_ROUNDS_FOR_A_FIX, stopping="early", target_cases=tuple(targets))
        hypothesis = "If the harmful parts are deleted, then the cases that they harm pass."
    else:
        spec = suite.spec.replace(rounds=_ROUNDS_FOR_TOKENS, objective="tokens")
        hypothesis = "If the obsolete parts are deleted, then the cases pass as before, on fewer tokens."
    spec = spec.replace(rounds=1) if suite.design.deterministic else spec
    cases = [it.replace(role="regression") if it.id in targets else it for it in suite.cases]
    experiment = prepare(spec, {BASE: before, EDIT: after}, cases, suite.context)
    variants = {
        BASE: FrozenVariant(before, "as it stands", subject.digest),
        EDIT: FrozenVariant(after, one_line(_summary(parts), 200), candidate.digest, None, edit),
    }
    planned = ExperimentPlan(plan.skill.target, hypothesis, variants, experiment, {}, 0, [])
    return with_evidence_check(workspace, planned)


def _experiment_id(workspace: Workspace, trial: ExperimentPlan) -> str:
    """From its design, so that the same deletion is never judged twice."""
    filed = workspace.records.experiments
    hashes = (digest([trial.target.about, trial.experiment.fingerprint, again])[:8] for again in count())
    ids = (f"EXP-{id_stem(trial.target.name)}-{it}" for it in hashes)
    return next(it for it in ids if it not in filed or filed[it].verdict != "invalid")


def _judged(
    plan: AblationPlan,
    trial: ExperimentPlan,
    id: str,
    series: NamedSeries,
    commit: bool | None,
    notify: Notify,
) -> ExperimentResult:
    worktree, experiment = plan.suite.worktree, trial.experiment
    notify(f"Trying the deletion on the whole suite, in at most {experiment.design.trials:,} trials.")
    remember(worktree, trial, id)
    run = series.play(experiment, folder=folder_of(worktree, id))
    note = RunNote(
        id, trial.target.name, trial.hypothesis, "", {}, experiment.fingerprint, None, len(run.trials)
    )
    with open_workspace(worktree.root, notify, to_write=True) as workspace:
        return file_result(workspace, trial, note, run, None, commit, notify)


def _filed(
    workspace: Workspace, plan: AblationPlan, content: ProposalContent, commit: bool | None, notify: Notify
) -> str:
    assert content.edit
    for it in workspace.records.open_proposals:
        if (it.subject, it.edited_digest) == (content.subject, content.edit.digest) and not it.missing:
            return it.id
    id, _, records = author_content(workspace, plan.skill.target, content)
    if records:
        summary, commit = one_line(content.failure, 120), will_commit(workspace.repository, commit)
        require_views_in_sync(workspace.repository, workspace.views, notify, commit=commit, dry_run=False)
        draft = ChangeDraft("propose", f"propose {id}", summary, content.subject.path, records)
        save_change(workspace.repository, draft, notify, commit=commit)
    return id


def _content(plan: AblationPlan, parts: Parts, trial: ExperimentPlan, deletion: Deletion) -> ProposalContent:
    targets, kinds = _harmed_cases(parts), " or ".join(sorted({it.status for it in parts.values()}))
    guarded = "The cases that these parts were added for stay, and pass without them."
    return ProposalContent(
        subject=plan.skill.target.about,
        source="experiment",
        failure=f"The skill holds instructions that are {kinds} on {plan.model}.",
        evidence=[*_findings(parts), f"{deletion.experiment} is {deletion.verdict} on the whole suite."],
        root_cause="The model follows the text where the cases ask for something else."
        if targets
        else "The model no longer needs to be told.",
        patch_summary=_summary(parts),
        regression_test="\n".join(targets) or None,
        no_regression_test=None if targets else guarded,
        verification=[f"apex experiment report {deletion.experiment}"],
        edit=trial.variants[EDIT].edit,
    )


def _findings(parts: Parts) -> Iterator[str]:
    for it in parts.values():
        assert it.without_it
        passes = f"{it.without_it.passed} of {it.without_it.graded} trials passed without it"
        against = f", and {it.with_it.passed} of {it.with_it.graded} with it" if it.with_it else ""
        label = f"{it.status}: {meaning_of(it.status, it.cases)}"
        yield f'{_place(it)}, "{it.text}", is {label}. {passes}{against}.'


def _summary(parts: Parts) -> str:
    return "Delete " + ", ".join(f'"{one_line(it.text, 80)}"' for it in parts.values())


def _place(part: AblatedPart) -> str:
    return f"{part.path}:{part.lines[0]}"
