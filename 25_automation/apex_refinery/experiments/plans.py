"""`apex experiment plan`: all that is settled before anything is spent."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from apex_refinery.changes import case_sets
from apex_refinery.changes.case_sets import LocatedCase
from apex_refinery.changes.proposals.request import clean_text
from apex_refinery.changes.proposals.targets import Target, resolve_skill
from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import read_bytes
from apex_refinery.engine.case_formats.reader import read_cases
from apex_refinery.engine.cases.case import Case, set_hash, split
from apex_refinery.engine.graders.selection import Sample, Selection, preview
from apex_refinery.engine.preparation import Experiment, ExperimentContext, prepare
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.spec import explained
from apex_refinery.engine.values import digest
from apex_refinery.experiments.cautions import cautions
from apex_refinery.experiments.definition import Definition, read_definition
from apex_refinery.experiments.variants import FrozenVariant, freeze_variants
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace, open_workspace

if TYPE_CHECKING:
    from apex_refinery.processes.experiment.plan import Staged

AGENTS = ("claude-code", "codex", "pi")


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
    staged: "Staged | None" = None
    """For a process."""


class RunEnvironment(Struct):
    """Where a subject's variants are played, and what is kept from them."""

    context: ExperimentContext
    subject_folder: Path
    unseen: list[Path]

    def blinded(self, variant: Variant) -> Variant:
        return _without(variant, self.subject_folder, self.unseen)


def plan(folder: Path, source: str, overrides: Mapping[str, Any], notify: Notify) -> ExperimentPlan:
    with open_workspace(folder, notify) as workspace:
        return make_plan(workspace, read_definition(workspace, source, folder, overrides))


def make_plan(workspace: Workspace, definition: Definition) -> ExperimentPlan:
    fields, spec = definition.fields, definition.spec
    with explained(definition.path, definition.text):
        hypothesis = redact(clean_text(fields.get("hypothesis").text()))
        strays = list(_set_aside_copies(workspace, definition))
        target = resolve_skill(workspace, fields.get("subject").text(), definition.folder)
        assert target.subject
        variants = freeze_variants(
            workspace, target, target.subject, fields.get("variants"), definition.folder
        )
        cases, targets, notes = _cases(workspace, target, definition, variants)
    if spec.target_cases is None and targets:
        spec = spec.replace(target_cases=tuple(targets))
    venue = environment_of(workspace, definition, target.subject)
    blind = {name: venue.blinded(it.variant) for name, it in variants.items()}
    staged = _staged(workspace, definition, target.subject, blind, cases)
    if staged:
        venue = venue.replace(context=venue.context.replace(multi_step=staged.staging.runner))
        blind, notes = staged.variants, [*notes, *staged.warnings]
    experiment = prepare(spec, blind, cases, venue.context)
    if (trials := experiment.design.trials) > limits.TRIALS_PER_EXPERIMENT:
        raise ApexError(
            f"That is {trials:,} trials, and the limit is {limits.TRIALS_PER_EXPERIMENT:,}.",
            "Use fewer cases, variants or rounds.",
        )
    held_out = {case.id: digest(case.turns)[:12] for case in split(cases).held_out}
    warnings = [*notes, *strays, *experiment.warnings, *cautions(workspace.records, hypothesis, experiment)]
    uses = held_out_uses(workspace, held_out)
    return ExperimentPlan(target, hypothesis, variants, experiment, held_out, uses, warnings, staged)


def _staged(
    workspace: Workspace,
    definition: Definition,
    subject: Subject,
    variants: dict[str, Variant],
    cases: list[Case],
) -> "Staged | None":
    if subject.kind != "process":
        if definition.fields.get("interactions").present:
            raise ApexError(f"{subject.path} is no process, so it has no `interactions`.", "Remove them.")
        return None
    from apex_refinery.processes.experiment.plan import stage

    return stage(workspace, definition, variants, cases)


def environment_of(workspace: Workspace, definition: Definition, subject: Subject) -> RunEnvironment:
    runner, worktree, files = definition.spec.runner, workspace.repository.worktree, _case_files(definition)
    context = ExperimentContext(
        definition.runner_folder, [worktree.root, worktree.git_dir, *files], root=worktree.root
    )
    unseen = [*files, *([definition.folder / Path(definition.path).name] if definition.path else [])]
    if runner["kind"] in AGENTS:
        from apex_refinery.experiments.plugin_context import freeze_plugin_context

        plugin_context = freeze_plugin_context(
            workspace.inventory, subject, runner.get("neighbours") is True, unseen
        )
        context = context.replace(plugin_context=plugin_context)
    return RunEnvironment(context, worktree.root / subject.prefix, unseen)


def stated_cases(workspace: Workspace, target: Target, definition: Definition) -> list[LocatedCase]:
    """Those of the files that it names, or else the subject's own. Raises ValidationError."""
    files = _case_files(definition)
    read = (LocatedCase(case, str(path)) for path in files for case in read_cases(path, skill=target.name))
    standing = case_sets.distinct(read) if files else case_sets.standing_cases(workspace, target)
    pinned = definition.fields.get("cases_hash")
    if pinned.present and pinned.text() != (actual := set_hash(held.case for held in standing)):
        pinned.fail(f"the cases have changed, and now hash to {actual}", "Restore them, or pin the new hash.")
    return standing


def _case_files(definition: Definition) -> list[Path]:
    return [definition.folder / item.text() for item in definition.fields.get("cases").one_or_more()]


def held_out_uses(workspace: Workspace, held_out: Mapping[str, str]) -> int:
    """Counted by case, so that adding or renaming one does not make a worn set look fresh."""
    earlier = Counter(key for it in workspace.records.experiments.values() for key in set(it.held_out))
    return max((earlier[key] + 1 for key in held_out.values()), default=0)


def preview_selection(plan: ExperimentPlan, samples: Sequence[Path]) -> dict[str, Selection]:
    """What each variant's selector would grade of each sample: an output, or the file that it names."""
    selections: dict[str, Selection] = {}
    for selector in {it.variant.selector or plan.experiment.spec.selector for it in plan.variants.values()}:
        contents = {f"{path} ({selector})": _sample(path) for path in samples}
        made = {
            name: Sample(it.decode(errors="replace"), {selector.file or "": it})
            for name, it in contents.items()
        }
        selections |= preview(selector, made)
    return {name: it.replace(text=redact(it.text)) for name, it in sorted(selections.items())}


def _sample(path: Path) -> bytes:
    try:
        return read_bytes(path)
    except Unreadable as error:
        raise ApexError(f"--sample {path}: {error}.", "Give a file that holds one output.") from None


def _without(variant: Variant, skill_folder: Path, unseen: list[Path]) -> Variant:
    """Case files can lie inside the skill, under any name. The subject must not get them."""
    real = [path.resolve() for path in unseen]
    files = variant.files.items()
    kept = {
        name: data
        for name, data in files
        if not any(map((skill_folder / name).resolve().is_relative_to, real))
    }
    return variant.replace(files=kept)


def _set_aside_copies(workspace: Workspace, definition: Definition) -> Iterator[str]:
    """A variant's folder holds a SKILL.md too, and must not be taken for the subject of the same name."""
    repository, subjects = workspace.repository, workspace.inventory.subjects
    for _, variant in definition.fields.get("variants").pairs():
        place = (definition.folder / variant.get("path").text("")).resolve()
        if variant.get("path").present and place.is_relative_to(repository.root):
            path = place.relative_to(repository.root).as_posix()
            if path in subjects and path not in workspace.accepted:
                del subjects[path]
                home = repository.catalog["experiment"].folder
                yield f"`apex check` takes {path} for a new skill. Exclude it, or keep it under {home}/."


def _cases(
    workspace: Workspace, target: Target, definition: Definition, variants: dict[str, FrozenVariant]
) -> tuple[list[Case], list[str], list[str]]:
    """The cases; the ids of those that the proposals set out to fix; and notes on how they were chosen."""
    standing = stated_cases(workspace, target, definition)
    proposals = [it.proposal for it in variants.values() if it.proposal]
    own = [held for id in proposals for held in case_sets.regression_cases(workspace, target, id, standing)]
    held = case_sets.distinct([*case_sets.permanent_cases(workspace, target), *own, *standing])
    with_triggers = definition.fields.get("trigger_cases").flag(True)
    cases = _side(definition, [it.case for it in held if with_triggers or it.case.should_trigger is None])
    if not cases:
        raise ApexError(
            f"{target.name} has no cases to run, so nothing could be shown.",
            f"Add one: `apex cases add {target.about.path} --prompt TEXT --assert 'contains:TEXT'`.",
        )
    protected = {it.case.id for it in held if it.is_protected}
    open_ = [case for case in cases if case.id not in protected] or cases
    regression = [case.id for case in open_ if case.role == "regression"]
    if definition.is_from_proposal and not regression:
        note = f"No regression case is named, so `fixed` needs a pass on all {len(open_):,}."
        return [case.replace(role="regression") for case in cases], [case.id for case in open_], [note]
    aimed, chosen = [it.case for it in own], {case.id for case in cases}
    return (
        cases,
        [it.case.id for it in held if it.case.id in chosen and (it.proposal or it.case in aimed)]
        or regression,
        [],
    )


def _side(definition: Definition, cases: list[Case]) -> list[Case]:
    """Regression cases always run."""
    side = definition.fields.get("split").choice(("all", "tuning", "held_out"), "all")
    if side == "all":
        return cases
    sides, regression = split(cases), [case for case in cases if case.role == "regression"]
    return list(sides.tuning) if side == "tuning" else [*regression, *sides.held_out]
