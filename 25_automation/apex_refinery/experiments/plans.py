"""`apex experiment plan`: all that is settled before anything is spent."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from apex_refinery.changes import case_sets
from apex_refinery.changes.proposals.request import clean_text
from apex_refinery.changes.proposals.targets import Target, resolve_skill
from apex_refinery.common import limits
from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, decode_output, read_bytes
from apex_refinery.common.validation import Fields, Text, ValidationError, parse
from apex_refinery.engine.cases.case import Case, set_hash, split
from apex_refinery.engine.cases.discovery import configured_files
from apex_refinery.engine.cases.fields import read_command
from apex_refinery.engine.check_types.table import should_trigger
from apex_refinery.engine.graders.selection import Sample, Selection, preview
from apex_refinery.engine.preconditions import UnrunnableCases
from apex_refinery.engine.preparation import Experiment, ExperimentContext, prepare
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.spec import ENGINE_KEYS, explained
from apex_refinery.engine.values import digest
from apex_refinery.engine.verdicts.design import NO_GUARDRAILS
from apex_refinery.experiments import evidence_check
from apex_refinery.experiments.definition import COMMON_KEYS, Definition, read_definition
from apex_refinery.experiments.hooks import ExperimentHooks, PlanExtras, hooks_of
from apex_refinery.experiments.variants import (
    FrozenVariant,
    VariantFields,
    at_baseline,
    freeze_variants,
    read_variants,
)
from apex_refinery.repository.records import Records
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.case_files import SubjectCases, cases_in_named_files, configured_places
from apex_refinery.repository.subjects.kinds import KINDS, kind_of
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.variant_runs import RunSetup
from apex_refinery.repository.workspace import Workspace, open_workspace

_STATES_A_BOUND = r"(?i)\b(?:no more than|at most|within)\b.*\b(?:tokens?|cost|time|slower|longer)\b"
_SCRIPT = r"[\w./-]+\.(?:py|[mc]?js|ts|sh|rb|pl)"


def cautions(records: Records, hypothesis: str, experiment: Experiment) -> Iterator[str]:
    if not re.search(r"(?i)\bif\b", hypothesis):
        yield "The hypothesis has no 'if'. Write one that the result could refute."
    if re.search(_STATES_A_BOUND, hypothesis) and experiment.design.guardrails == NO_GUARDRAILS:
        yield "The hypothesis states a bound, but nothing enforces it. Set `guardrails`."
    asked = {(case.turns, tuple(case.files.items())) for case in experiment.cases}
    if copies := len(experiment.cases) - len(asked):
        yield f"{count(copies, 'case')} ask what another does, which overstates the evidence."
    for script in _absent_scripts(experiment):
        yield f"The command names {script}, which is in no variant and no case, so every trial may fail."
    if same := [it for it in records.experiments.values() if it.fingerprint == experiment.fingerprint]:
        verdicts = ", ".join(f"{it.id} ({it.verdict})" for it in same)
        yield f"This very experiment ran before: {verdicts}. Repeating until it wins voids the error rate."


def _absent_scripts(experiment: Experiment) -> Iterator[str]:
    runner = experiment.spec.runner
    if runner["kind"] == "command":
        given = {name for variant in experiment.variants.values() for name in variant.files}
        given.update(name for case in experiment.cases for name in case.files)
        for word in read_command(runner["command"]):
            is_stray = re.fullmatch(_SCRIPT, word) and word.removeprefix("./") not in given
            if is_stray and not os.path.exists(experiment.context.base / word):
                yield word


class _ComparisonFields(Fields, forbid_unknown_fields=False):
    """The keys that `apex refine` ignores."""

    subject: Text
    hypothesis: Text
    variants: Any = None
    split: Literal["all", "tuning", "held_out"] = "all"
    whole_suite: bool | None = None
    """Whether the rest of the subject's cases run too. By default they do, unless the file picks its own."""


class ExperimentPlan(Struct):
    target: Target
    hypothesis: str
    variants: dict[str, FrozenVariant]
    experiment: Experiment
    held_out: dict[str, str]
    """A hash of what each held-out case asks, by the case's id."""
    held_out_uses: int
    """Including this experiment."""
    warnings: list[str]
    extras: PlanExtras = PlanExtras()
    setup: RunSetup | None = None
    """From `with_evidence_check`."""


class RunEnvironment(Struct):
    """Where a subject's variants run, and the files that they must not see."""

    context: ExperimentContext
    subject_folder: Path
    unseen: list[Path]

    def blinded(self, variant: Variant) -> Variant:
        """Case files can lie inside the skill, under any name. The subject must not get them."""
        real = [path.resolve() for path in self.unseen]
        kept = {
            name: data
            for name, data in variant.files.items()
            if not any(map((self.subject_folder / name).resolve().is_relative_to, real))
        }
        return variant.replace(files=kept)


def plan(folder: Path, source: str, overrides: Mapping[str, Any], notify: Notify) -> ExperimentPlan:
    with open_workspace(folder, notify) as workspace:
        return make_plan(workspace, read_definition(workspace, source, folder, overrides))


def make_plan(workspace: Workspace, definition: Definition) -> ExperimentPlan:
    """Cases that the runner cannot run are left out, unless one is a regression case or none would remain."""
    unrunnable: dict[str, str] = {}
    refusal: ApexError | None = None
    while True:
        try:
            return _plan_without(workspace, definition, unrunnable)
        except UnrunnableCases as error:
            if error.reasons.keys() <= unrunnable.keys():
                raise
            refusal, unrunnable = error, {**error.reasons, **unrunnable}
        except _NoCases as error:
            raise refusal or error from None


class _NoCases(ApexError):
    pass


def _plan_without(
    workspace: Workspace, definition: Definition, unrunnable: Mapping[str, str]
) -> ExperimentPlan:
    with explained(definition.path, definition.text):
        fields = parse(definition.document, _ComparisonFields)
        hypothesis, stated = redact(clean_text(fields.hypothesis)), read_variants(fields.variants)
        strays = list(_set_aside_copies(workspace, stated.values(), definition.folder))
        target = at_baseline(workspace, resolve_skill(workspace, fields.subject, definition.folder), stated)
        assert target.subject
        variants = freeze_variants(workspace, target, stated, definition.folder)
        cases, targets, notes = _cases(workspace, target, definition, variants, fields.split, unrunnable)
        spec = definition.spec
        # Where the policy wants trials, a run of part of the suite would be paid for and not count.
        needs_all = workspace.policies.of(target.subject.path).needs_trials
        chooses = (bool(definition.case_files) and not needs_all) or fields.split == "tuning"
        is_whole = not chooses if fields.whole_suite is None else fields.whole_suite
        rest = case_sets.rest_of_suite(workspace, target, cases) if is_whole else []
        rest = [it for it in rest if definition.stated.trigger_cases or should_trigger(it) is None]
        rest = [it for it in rest if it.id not in unrunnable]
        if spec.target_cases is None and targets:
            spec = spec.replace(target_cases=tuple(targets))
        environment = environment_of(workspace, definition, target.subject)
        blind = {name: environment.blinded(it.variant) for name, it in variants.items()}
        hooks = hooks_of(kind_of(target.subject))
        _refuse_keys_of_other_kinds(definition, target.subject, hooks)
        extras = hooks.plan(workspace, definition.document, definition.spec, blind, [*cases, *rest])
    context = environment.context.replace(multi_step=extras.multi_step)
    experiment = prepare(spec, blind | extras.variants, cases, context, harm_only=rest)
    if (trials := experiment.design.trials) > limits.TRIALS_PER_EXPERIMENT:
        raise ApexError(
            f"That is {trials:,} trials, and the limit is {limits.TRIALS_PER_EXPERIMENT:,}.",
            "Use fewer cases, variants or rounds.",
        )
    held_out = held_out_hashes(split(cases).held_out)
    warnings = [*notes, *extras.warnings, *strays, *experiment.warnings]
    warnings += cautions(workspace.records, hypothesis, experiment)
    uses = held_out_uses(workspace, held_out)
    planned = ExperimentPlan(target, hypothesis, variants, experiment, held_out, uses, warnings, extras)
    return with_evidence_check(workspace, planned)


def with_evidence_check(workspace: Workspace, plan: ExperimentPlan) -> ExperimentPlan:
    """Adds a warning for each reason why the result would not count, before anything is spent on it."""
    setup = evidence_check.setup_of(workspace, plan.target, plan.variants, plan.experiment)
    proposals = {name: it.proposal for name, it in plan.variants.items()}
    warnings = evidence_check.warnings(workspace, plan.target, setup, proposals)
    experiment = plan.experiment.replace(will_be_filed=True)
    return plan.replace(experiment=experiment, setup=setup, warnings=[*plan.warnings, *warnings])


def _refuse_keys_of_other_kinds(definition: Definition, subject: Subject, own: ExperimentHooks) -> None:
    for key in definition.document.keys() - {*ENGINE_KEYS, *COMMON_KEYS, *own.file_keys}:
        kind = next(it.name for it in KINDS.values() if key in hooks_of(it).file_keys)
        raise ApexError(f"{subject.path} is no {kind}, so it has no `{key}`.", "Remove them.")


def environment_of(workspace: Workspace, definition: Definition, subject: Subject) -> RunEnvironment:
    runner, worktree, files = definition.spec.runner, workspace.repository.worktree, definition.case_files
    context = ExperimentContext(
        definition.runner_folder, [worktree.root, worktree.git_dir, *files], root=worktree.root
    )
    unseen = [*files, *([definition.folder / Path(definition.path).name] if definition.path else [])]
    # A setting may point at cases inside the skill, under any name.
    for place in configured_places(workspace.inventory, subject):
        unseen += configured_files(worktree.root, place)
    if runner["kind"] in AGENTS:
        from apex_refinery.experiments.plugin_context import freeze_plugin_context

        plugin_context = freeze_plugin_context(
            workspace.inventory, subject, runner.get("neighbours") is True, unseen
        )
        context = context.replace(plugin_context=plugin_context)
    return RunEnvironment(context, worktree.root / subject.prefix, unseen)


def stated_cases(workspace: Workspace, target: Target, definition: Definition) -> SubjectCases:
    """Those of the files that it names, or else the subject's own. Raises ValidationError."""
    if files := definition.case_files:
        standing = cases_in_named_files(files, workspace.repository.root, target.name)
    else:
        standing = case_sets.subject_cases(workspace, target)
    pinned = definition.stated.cases_hash
    if pinned and pinned != (actual := set_hash(held.case for held in standing.cases)):
        reason = f"the cases have changed, and now hash to {actual}"
        raise ValidationError(("cases_hash",), reason, "Restore them, or pin the new hash.")
    return standing


def held_out_hashes(cases: Iterable[Case]) -> dict[str, str]:
    return {case.id: digest(case.turns)[:12] for case in cases}


def held_out_uses(workspace: Workspace, held_out: Mapping[str, str]) -> int:
    """Counted by case, so that adding or renaming one does not make a much used set look fresh."""
    earlier = Counter(key for it in workspace.records.experiments.values() for key in set(it.held_out))
    return max((earlier[key] + 1 for key in held_out.values()), default=0)


def preview_selection(plan: ExperimentPlan, samples: Sequence[Path]) -> dict[str, Selection]:
    """What each variant's selector would grade of each sample: an output, or the file that it names."""
    selections: dict[str, Selection] = {}
    for selector in {it.variant.selector or plan.experiment.spec.selector for it in plan.variants.values()}:
        contents = {f"{path} ({selector})": _sample(path) for path in samples}
        made = {name: Sample(decode_output(it), {selector.file or "": it}) for name, it in contents.items()}
        selections |= preview(selector, made)
    return {name: it.replace(text=redact(it.text)) for name, it in sorted(selections.items())}


def _sample(path: Path) -> bytes:
    try:
        return read_bytes(path)
    except Unreadable as error:
        raise ApexError(f"--sample {path}: {error}.", "Give a file that holds one output.") from None


def _set_aside_copies(workspace: Workspace, variants: Iterable[VariantFields], folder: Path) -> Iterator[str]:
    """A variant's folder holds a SKILL.md too, and must not be taken for the subject of the same name."""
    repository, subjects = workspace.repository, workspace.inventory.subjects
    for place in ((folder / it.path).resolve() for it in variants if it.path):
        if place.is_relative_to(repository.root):
            path = place.relative_to(repository.root).as_posix()
            if path in subjects and path not in workspace.accepted:
                del subjects[path]
                home = repository.catalog["experiment"].folder
                yield f"`apex check` takes {path} for a new skill. Exclude it, or keep it under {home}/."


def _cases(
    workspace: Workspace,
    target: Target,
    definition: Definition,
    variants: dict[str, FrozenVariant],
    side: str,
    unrunnable: Mapping[str, str],
) -> tuple[list[Case], list[str], list[str]]:
    """The cases; the ids of those that the proposals set out to fix; and notes on how they were chosen."""
    stated = stated_cases(workspace, target, definition)
    standing, notes = stated.cases, case_sets.left_out_notes(stated, unrunnable)
    proposals = [it.proposal for it in variants.values() if it.proposal]
    own = [held for id in proposals for held in case_sets.regression_cases(workspace, target, id, standing)]
    held = case_sets.distinct([*case_sets.permanent_cases(workspace, target), *own, *standing])
    cases = [it.case for it in held if definition.stated.trigger_cases or should_trigger(it.case) is None]
    cases = [case for case in cases if not _is_left_out(case, unrunnable)]
    if side == "tuning":
        cases = list(split(cases).tuning)
    elif side == "held_out":  # Regression cases always run.
        cases = [*(case for case in cases if case.role == "regression"), *split(cases).held_out]
    if not cases:
        raise _NoCases(
            "\n".join([f"{target.name} has no cases to run, so nothing could be shown.", *notes]),
            f"Add one: `apex cases add {target.about.path} --prompt TEXT --assert 'contains:TEXT'`.",
        )
    protected = {it.case.id for it in held if it.is_protected}
    unprotected = [case for case in cases if case.id not in protected] or cases
    regression = [case.id for case in unprotected if case.role == "regression"]
    if definition.is_from_proposal and not regression:
        notes.append(f"No regression case is named, so `fixed` needs a pass on all {len(unprotected):,}.")
        return [case.replace(role="regression") for case in cases], [case.id for case in unprotected], notes
    aimed, chosen = [it.case for it in own], {case.id for case in cases}
    targets = [it.case.id for it in held if it.case.id in chosen and (it.proposal or it.case in aimed)]
    return cases, targets or regression, notes


def _is_left_out(case: Case, unrunnable: Mapping[str, str]) -> bool:
    return case.id in unrunnable and case.role != "regression"
