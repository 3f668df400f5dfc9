"""What `apex prove` would run and file. Nothing is spent, and nothing is written."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from apex_refinery.changes import case_sets
from apex_refinery.changes.promotion import proven
from apex_refinery.changes.proposals import edit_sources
from apex_refinery.changes.proposals.request import require_reason
from apex_refinery.changes.proposals.targets import Target, target_of
from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import LeftOutCase
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.scheduler.budget import Budget
from apex_refinery.engine.scheduler.shared_limits import tightest
from apex_refinery.experiments.proofs.edits import SkillEdit, as_loader, changes_of
from apex_refinery.experiments.proofs.trials import EditTrials, TrialPlanner
from apex_refinery.experiments.results import require_ready_to_file
from apex_refinery.experiments.suites.branch import BranchEdits
from apex_refinery.experiments.suites.runners import RunnerChoices
from apex_refinery.repository.drift import Drift
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.named_runners import NamedRunners
from apex_refinery.repository.record_types import ATTACHED, Edit
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.candidate import Candidate, changed_names
from apex_refinery.repository.subjects.edits import ProposedFile, SecretInEdit, describe_edit
from apex_refinery.repository.variant_runs import ABSENT
from apex_refinery.repository.workspace import Workspace, open_workspace


class ProofRequest(Struct, kw_only=True):
    reason: str
    skills: Sequence[str] = ()
    base: str | None = None
    runner: str | None = None
    judge: str | None = None
    overrides: Mapping[str, Any] = {}
    """`budget` and `concurrency`, as an experiment file gives them."""
    commit: bool | None = None


class SkillProof(Struct):
    edit: SkillEdit
    target: Target
    after: Candidate
    """The bytes that are tried, and would be accepted: the edit, with its version bump."""
    change: Edit | None
    """For its proposal, if it gets one."""
    trials: EditTrials | None = None
    """None where it has no case that can run."""
    left_out: Sequence[LeftOutCase] = ()


class ProofPlan(Struct):
    request: ProofRequest
    worktree: Worktree
    skills: list[SkillProof]
    others: list[Drift]

    @property
    def to_run(self) -> list[EditTrials]:
        return [it.trials for it in self.skills if it.trials and not it.trials.is_on_record]

    @property
    def experiments(self) -> list[Experiment]:
        return [it.plan.experiment for it in self.to_run]

    @property
    def fewest_trials(self) -> int:
        return sum(it.fewest for it in self.to_run)

    @property
    def budget(self) -> Budget:
        return tightest(Budget(), *(it.runner.definition.spec.budget for it in self.to_run))


def plan_proofs(folder: Path, request: ProofRequest, notify: Notify) -> ProofPlan:
    with open_workspace(folder, notify) as workspace:
        return plan_proofs_in(workspace, folder, request, notify)


def plan_proofs_in(workspace: Workspace, cwd: Path, request: ProofRequest, notify: Notify) -> ProofPlan:
    """`workspace` is newly opened."""
    request = request.replace(reason=require_reason(request.reason, "Say why the skills changed"))
    workspace.presume_base(request.base)
    require_ready_to_file(workspace, request.commit)
    changes, branch = changes_of(workspace, request.skills, cwd, notify), workspace.presumed_branch
    edits = BranchEdits(workspace, branch.base.tip) if branch else None
    planner = TrialPlanner(workspace, edits, _changed_attached(workspace))
    typed = [request.runner] if request.runner else []
    runners = RunnerChoices(_naming_the_runners(workspace), cwd, typed, request.judge, request.overrides)
    proofs = [_with_trials(planner, runners, _proof(workspace, it, request.reason)) for it in changes.skills]
    attached = [it.path for it in changes.others if it.is_attached]
    attached += [] if request.skills else list(planner.attached)
    loaders = workspace.attachments.graph.loaders(*attached) if attached else set()
    for path in sorted(
        (loaders & workspace.inventory.subjects.keys()) - {it.subject.path for it in changes.skills}
    ):
        proof = _proof(workspace, as_loader(workspace, workspace.inventory.subjects[path]), request.reason)
        # Only an agent loads attached files. On any other runner both sides would be the same.
        if _has_cases(workspace, proof) and _runs_on_an_agent(runners, proof):
            proof = _with_trials(planner, runners, proof)
            proofs += [proof] if proof.trials and proof.trials.setup.attached else []
    return ProofPlan(request, workspace.repository.worktree, proofs, changes.others)


def _naming_the_runners(workspace: Workspace) -> Workspace:
    """Where the base names runners, evidence comes from those, whatever the branch's settings say."""
    rules = workspace.presumed_branch.base.rules if workspace.presumed_branch else None
    return Workspace(rules) if rules and NamedRunners.of(rules.settings).all else workspace


def _changed_attached(workspace: Workspace) -> dict[str, str]:
    attachments, branch = workspace.attachments, workspace.presumed_branch
    recorded = (
        it.path
        for change in (branch.new_changes if branch else ())
        for it in change.accepts
        if it.kind == ATTACHED
    )
    paths = sorted({*recorded, *(it.path for it in workspace.pending if it.is_attached)})
    digests = {path: it.digest if (it := attachments.now(path)) else None for path in paths}
    return {path: it or ABSENT for path, it in digests.items() if not attachments.is_as_before(path, it)}


def _proof(workspace: Workspace, edit: SkillEdit, reason: str) -> SkillProof:
    target, present = target_of(workspace, edit.subject), edit.present
    if not edit.is_proposed:
        return SkillProof(edit, target, present.content, None)
    change = edit_sources.with_reason(workspace.inventory, edit.subject, _described(edit), reason)
    after = proven.with_version_raised(edit.before or proven.no_skill(edit.subject), present, change.reason)
    return SkillProof(edit, target, after, change)


def _described(edit: SkillEdit) -> Edit:
    """A new skill, or an edit that a record cannot hold, is named by its digest alone. git has its files."""
    bare, before, now = Edit("worktree", edit.subject.digest, "", []), edit.before, edit.present.content
    if before is None:
        return bare
    files = {
        it: ProposedFile(now.files.get(it), it in now.executable) for it in changed_names(before.content, now)
    }
    try:
        described = describe_edit(
            "worktree", before.subject, lambda name: before.content.files.get(name, b""), files
        )
    except SecretInEdit:
        raise
    except ApexError:
        return bare
    return described if described.digest == bare.digest else bare


def _has_cases(workspace: Workspace, proof: SkillProof) -> bool:
    origin = proof.edit.moved_from
    return bool(
        case_sets.standing_cases(workspace, proof.target) or (origin and workspace.suites.of(origin).cases)
    )


def _runs_on_an_agent(runners: RunnerChoices, proof: SkillProof) -> bool:
    return runners.of(proof.edit.subject)[0].definition.spec.runner["kind"] in AGENTS


def _with_trials(planner: TrialPlanner, runners: RunnerChoices, proof: SkillProof) -> SkillProof:
    unread = case_sets.in_own_files(planner.workspace, proof.target).left_out
    if not _has_cases(planner.workspace, proof):
        return proof.replace(left_out=unread)
    runner = runners.of(proof.edit.subject)[0]
    trials, left_out = planner.plan(proof.edit, proof.target, proof.after, proof.change, runner)
    return proof.replace(trials=trials, left_out=[*unread, *left_out])
