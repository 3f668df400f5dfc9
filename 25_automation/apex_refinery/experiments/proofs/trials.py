"""The run that tries one edit: a comparison if it aims at a gain, and otherwise a test for harm."""

import secrets
from collections.abc import Mapping, Sequence

from apex_refinery.changes import case_sets
from apex_refinery.changes.proposals.records import id_stem
from apex_refinery.changes.proposals.targets import Target
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import Case, LeftOutCase, content_of
from apex_refinery.engine.preparation import Caution, Experiment
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.scheduler.history import read_run
from apex_refinery.engine.verdicts.suite_design import BASE, EDIT
from apex_refinery.experiments import evidence_check
from apex_refinery.experiments.plans import ExperimentPlan
from apex_refinery.experiments.proofs.edits import SkillEdit
from apex_refinery.experiments.suites.branch import BranchEdits
from apex_refinery.experiments.suites.preparation import PreparedSuite, prepare_variants, variant_of
from apex_refinery.experiments.suites.runners import RunnerChoice
from apex_refinery.experiments.variants import FrozenVariant
from apex_refinery.repository.acceptance import ancestors
from apex_refinery.repository.coverage import only_checks_use
from apex_refinery.repository.evidence_rules import ROUNDS_TO_SHOW_HARM
from apex_refinery.repository.record_types import Edit
from apex_refinery.repository.run_folders import folder_of
from apex_refinery.repository.subjects.candidate import Candidate
from apex_refinery.repository.subjects.case_files import LocatedCase
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.variant_runs import RunSetup, runs_of
from apex_refinery.repository.workspace import Workspace

_BLIND = "this runner sees nothing that changed (an agent would, or name the files in its `include`)"


class EditTrials(Struct):
    id: str
    plan: ExperimentPlan
    setup: RunSetup
    runner: RunnerChoice
    added: list[Case]
    """The cases that came with the edit, and will be protected."""
    is_on_record: bool
    """The same run was filed before, and is not repeated."""
    unseen: Sequence[str] = ()
    """The changed files of the skill that this runner is not given."""

    @property
    def fewest(self) -> int:
        design = self.setup.design
        return 0 if self.is_on_record else len(design.cases) if self.setup.harm_test else design.trials


class TrialPlanner(Struct):
    workspace: Workspace
    branch: BranchEdits | None
    attached: Mapping[str, str]
    """The digest of each attached file that the branch changes."""

    def cases(self, edit: SkillEdit, target: Target) -> list[Case]:
        """The skill's own, and those of the base that the branch has made stricter."""
        workspace, own = self.workspace, [it.case for it in case_sets.standing_cases(self.workspace, target)]
        places = [
            target,
            *([target.replace(about=target.about.replace(path=edit.moved_from))] * bool(edit.moved_from)),
        ]
        for place in places:
            own += case_sets.rest_of_suite(workspace, place, own)
        return own if edit.before else [it for it in own if not only_checks_use(it)]

    def plan(
        self, edit: SkillEdit, target: Target, after: Candidate, change: Edit | None, runner: RunnerChoice
    ) -> tuple[EditTrials | None, list[LeftOutCase]]:
        """No trials where no case can run. Also returns the cases that this runner cannot play."""
        cases = self.cases(edit, target)
        added, aimed = self._targets(edit, cases)
        cases = [it.replace(role="regression") if it.id in aimed else it for it in cases]
        edited = variant_of(target, edit.subject, after)
        before = edit.before
        base = (
            variant_of(target, before.subject, before.content)
            if before
            else Variant(instructions_file=None, skill=target.name)
        )
        prepared = self._prepared(edit, {BASE: base, EDIT: edited}, cases, aimed, runner)
        experiment = prepared.experiment
        if experiment is None:
            return None, prepared.left_out
        is_skill = kind_of(edit.subject).is_agent_skill
        is_for_harm = is_skill and edit.is_proposed and not aimed
        if is_for_harm and experiment.has_same_variants and not self._seen(edit, experiment):
            # Both sides would be the same, so the run could find no harm whatever the edit does.
            return None, [
                *prepared.left_out,
                *(LeftOutCase(it.id, "", _BLIND) for it in experiment.cases),
            ]
        baseline = before.subject.digest if before else None
        frozen = {
            BASE: FrozenVariant(base, "the base's version" if before else "without the skill", baseline),
            EDIT: FrozenVariant(edited, "with the branch's edit", after.digest, None, change),
        }
        target = target.replace(about=target.about.replace(digest=baseline))
        setup = evidence_check.setup_of(self.workspace, target, frozen, experiment)
        setup = setup.replace(
            harm_test=not experiment.design.target_cases, attached=self._seen(edit, experiment)
        )
        setup = setup.replace(
            id=self._earlier_id(setup, experiment) or f"EXP-{id_stem(target.name)}-{secrets.token_hex(4)}"
        )
        setup = setup.replace(earlier=evidence_check.earlier_runs(self.workspace, setup))
        warnings = [it.text for it in experiment.cautions if not _is_beside_the_point(it, edit, setup)]
        warnings += evidence_check.warnings(self.workspace, target, setup, dict.fromkeys(frozen))
        plan = ExperimentPlan(
            target, _hypothesis(edit, setup), frozen, experiment, {}, 0, warnings, prepared.extras, setup
        )
        played = [it for it in added if it.id in experiment.design.cases]
        is_on_record = setup.id in self.workspace.records.experiments
        unseen = _unseen_files(edit, experiment) if is_skill else []
        return EditTrials(setup.id, plan, setup, runner, played, is_on_record, unseen), prepared.left_out

    def _targets(self, edit: SkillEdit, cases: Sequence[Case]) -> tuple[list[Case], set[str]]:
        """The cases that came with the edit, and the ids of all that it sets out to pass."""
        workspace, path = self.workspace, edit.subject.path
        if not (edit.is_proposed and edit.start):
            return [], {it.id for it in cases if edit.before is None}
        suite, history = workspace.suites.of(path), workspace.histories[path]
        protected = workspace.records.decisions.protected_cases
        known = {it.content for it in suite.from_base} | {
            it.content for it in suite.present if it.origin in protected
        }
        added = [it for it in cases if content_of(it) not in known]
        # The baseline also lacks the fixes that were promoted beside it, or after it.
        later = history.keys() - ancestors(history, [edit.start])
        fixes = {it.content for it in suite.present if protected.get(it.origin) in later}
        return added, {it.id for it in cases if it in added or content_of(it) in fixes}

    def _prepared(
        self,
        edit: SkillEdit,
        variants: dict[str, Variant],
        cases: Sequence[Case],
        aimed: set[str],
        runner: RunnerChoice,
    ) -> PreparedSuite:
        located, before = [LocatedCase(it, "") for it in cases], edit.before.subject if edit.before else None

        def with_rounds(rounds: int) -> PreparedSuite:
            spec = runner.definition.spec.replace(rounds=rounds, target_cases=tuple(sorted(aimed)))
            definition = runner.definition.replace(spec=spec)
            return prepare_variants(
                self.workspace, variants, located, definition, self.branch, edit.subject, before
            )

        once = with_rounds(1)
        design = once.experiment.design if once.experiment else None
        return (
            with_rounds(ROUNDS_TO_SHOW_HARM)
            if design and design.target_cases and not design.deterministic
            else once
        )

    def _seen(self, edit: SkillEdit, experiment: Experiment) -> dict[str, str]:
        """The changed attached files that the runner is really given. No other was tested."""
        now, then = experiment.context.plugin_context, experiment.variants[BASE].plugin_context
        if now is None:
            return {}
        # A new skill has no earlier surroundings, so both sides get the present ones.
        names = (
            {f"/{it}" for it in (*now.files, *(then.files if then else ()))}
            if then or not edit.before
            else ()
        )
        loaded = self.workspace.attachments.graph.loaded(edit.subject.path)
        return {
            path: it
            for path, it in self.attached.items()
            if path in loaded and f"/{path}".endswith(tuple(names))
        }

    def _earlier_id(self, setup: RunSetup, experiment: Experiment) -> str | None:
        """The same run is never played twice. It is resumed, or its result is used again."""
        repository, candidate = self.workspace.repository, setup.variants[EDIT].digests[0]
        for run in runs_of(repository, str(setup.path), setup.baseline_digest, candidate):
            other = run.setup
            is_alike = (other.attached, other.scripts, other.harm_test) == (
                setup.attached,
                setup.scripts,
                setup.harm_test,
            )
            if is_alike and run.verdict != "invalid":
                kept = repository.records.experiments.get(other.id) or read_run(
                    folder_of(repository.worktree, other.id)
                )
                if kept and kept.fingerprint == experiment.fingerprint:
                    return other.id
        return None


def _unseen_files(edit: SkillEdit, experiment: Experiment) -> list[str]:
    """A model behind an API gets the instructions, and of the other files only those in `include`."""
    before, after = experiment.variants[BASE], experiment.variants[EDIT]
    names = {*before.files, *after.files} - {edit.subject.entry_name}
    changed = {it for it in names if before.files.get(it) != after.files.get(it)}
    traits = experiment.make_runners().runner.traits if changed else None
    if traits is None or "files" in traits.abilities:
        return []
    return sorted(changed.difference(before.other_files(traits.reads), after.other_files(traits.reads)))


def _hypothesis(edit: SkillEdit, setup: RunSetup) -> str:
    if setup.harm_test:
        return "If the branch's edit is made, no case breaks."
    if edit.before is None:
        return "If the skill is added, more of its cases pass than with no skill."
    return "If the branch's edit is made, its regression cases pass, and no other case breaks."


def _is_beside_the_point(caution: Caution, edit: SkillEdit, setup: RunSetup) -> bool:
    """One judge serves every skill, and a skill that was not edited is meant to be the same on both sides."""
    is_same_on_purpose = bool(setup.attached) or not edit.is_proposed
    return caution.topic == "unused judge" or (caution.topic == "same variants" and is_same_on_purpose)
