"""`apex experiment plan`: all that is settled before anything is spent."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from apex_refinery.base import limits
from apex_refinery.base.errors import ApexError, Unreadable
from apex_refinery.base.redaction import redact
from apex_refinery.base.text import read_bytes
from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.experiments import case_sets
from apex_refinery.experiments.case_sets import Held
from apex_refinery.experiments.cautions import cautions
from apex_refinery.experiments.definition import Definition, read_definition
from apex_refinery.experiments.variants import Frozen, freeze_variants
from apex_refinery.proposals.request import clean_text
from apex_refinery.proposals.targets import Target, resolve_skill
from apex_refinery.store.session import Notify
from apex_refinery.subjects.subject import Subject
from apex_refinery.trials.cases.case import Case, set_hash, split
from apex_refinery.trials.cases.reading import read_cases
from apex_refinery.trials.graders.selection import Sample, Selection, preview
from apex_refinery.trials.preparation import Experiment, Surroundings, prepare
from apex_refinery.trials.runners.interface import Variant
from apex_refinery.trials.spec import explained
from apex_refinery.trials.values import digest

if TYPE_CHECKING:
    from apex_refinery.experiments.processes.staging import Staged

AGENTS = ("claude-code", "codex", "pi")


class Plan(NamedTuple):
    target: Target
    hypothesis: str
    variants: dict[str, Frozen]
    experiment: Experiment
    held_out: dict[str, str]
    """A hash of what each held-out case asks, by the case's id."""
    held_out_uses: int
    """Including this experiment."""
    warnings: list[str]
    staged: "Staged | None" = None
    """For a process."""


class Venue(NamedTuple):
    """Where a subject's variants are played, and what is kept from them."""

    surroundings: Surroundings
    subject_folder: Path
    unseen: list[Path]

    def blinded(self, variant: Variant) -> Variant:
        return _without(variant, self.subject_folder, self.unseen)


def plan(folder: Path, source: str, overrides: Mapping[str, Any], notify: Notify) -> Plan:
    with inspecting(folder, notify) as inspection:
        return make_plan(inspection, read_definition(inspection, source, folder, overrides))


def make_plan(inspection: Inspection, definition: Definition) -> Plan:
    fields, spec = definition.fields, definition.spec
    with explained(definition.path, definition.text):
        hypothesis = redact(clean_text(fields.get("hypothesis").text()))
        strays = list(_set_aside_copies(inspection, definition))
        target = resolve_skill(inspection, fields.get("subject").text(), definition.folder)
        assert target.subject
        variants = freeze_variants(
            inspection, target, target.subject, fields.get("variants"), definition.folder
        )
        cases, targets, notes = _cases(inspection, target, definition, variants)
    if spec.target_cases is None and targets:
        spec = spec._replace(target_cases=tuple(targets))
    venue = venue_of(inspection, definition, target.subject)
    blind = {name: venue.blinded(it.variant) for name, it in variants.items()}
    staged = _staged(inspection, definition, target.subject, blind, cases)
    if staged:
        venue = venue._replace(surroundings=venue.surroundings._replace(conducted_by=staged.staging.runner))
        blind, notes = staged.variants, [*notes, *staged.warnings]
    experiment = prepare(spec, blind, cases, venue.surroundings)
    if (trials := experiment.design.trials) > limits.TRIALS_PER_EXPERIMENT:
        raise ApexError(
            f"That is {trials:,} trials, and the limit is {limits.TRIALS_PER_EXPERIMENT:,}.",
            "Use fewer cases, variants or rounds.",
        )
    held_out = {case.id: digest(case.turns)[:12] for case in split(cases).held_out}
    warnings = [*notes, *strays, *experiment.warnings, *cautions(inspection.records, hypothesis, experiment)]
    uses = held_out_uses(inspection, held_out)
    return Plan(target, hypothesis, variants, experiment, held_out, uses, warnings, staged)


def _staged(
    inspection: Inspection,
    definition: Definition,
    subject: Subject,
    variants: dict[str, Variant],
    cases: list[Case],
) -> "Staged | None":
    if subject.kind != "process":
        if definition.fields.get("interactions").present:
            raise ApexError(f"{subject.path} is no process, so it has no `interactions`.", "Remove them.")
        return None
    from apex_refinery.experiments.processes.staging import stage

    return stage(inspection, definition, variants, cases)


def venue_of(inspection: Inspection, definition: Definition, subject: Subject) -> Venue:
    runner, worktree, files = definition.spec.runner, inspection.repository.worktree, _case_files(definition)
    surroundings = Surroundings(
        definition.runner_folder, [worktree.root, worktree.git_dir, *files], root=worktree.root
    )
    unseen = [*files, *([definition.folder / Path(definition.path).name] if definition.path else [])]
    if runner["kind"] in AGENTS:
        from apex_refinery.experiments.habitat import freeze_habitat

        habitat = freeze_habitat(inspection.inventory, subject, runner.get("neighbours") is True, unseen)
        surroundings = surroundings._replace(habitat=habitat)
    return Venue(surroundings, worktree.root / subject.prefix, unseen)


def stated_cases(inspection: Inspection, target: Target, definition: Definition) -> list[Held]:
    """Those of the files that it names, or else the subject's own. Raises Misfit."""
    files = _case_files(definition)
    read = (Held(case, str(path)) for path in files for case in read_cases(path, skill=target.name))
    standing = case_sets.distinct(read) if files else case_sets.standing_cases(inspection, target)
    pinned = definition.fields.get("cases_hash")
    if pinned.present and pinned.text() != (actual := set_hash(held.case for held in standing)):
        pinned.fail(f"the cases have changed, and now hash to {actual}", "Restore them, or pin the new hash.")
    return standing


def _case_files(definition: Definition) -> list[Path]:
    return [definition.folder / item.text() for item in definition.fields.get("cases").one_or_more()]


def held_out_uses(inspection: Inspection, held_out: Mapping[str, str]) -> int:
    """Counted by case, so that adding or renaming one does not make a worn set look fresh."""
    earlier = Counter(key for it in inspection.records.experiments.values() for key in set(it["held_out"]))
    return max((earlier[key] + 1 for key in held_out.values()), default=0)


def preview_selection(plan: Plan, samples: Sequence[Path]) -> dict[str, Selection]:
    """What each variant's selector would grade of each sample: an output, or the file that it names."""
    selections: dict[str, Selection] = {}
    for selector in {it.variant.selector or plan.experiment.spec.selector for it in plan.variants.values()}:
        contents = {f"{path} ({selector})": _sample(path) for path in samples}
        made = {
            name: Sample(it.decode(errors="replace"), {selector.file or "": it})
            for name, it in contents.items()
        }
        selections |= preview(selector, made)
    return {name: it._replace(text=redact(it.text)) for name, it in sorted(selections.items())}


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
    return variant._replace(files=kept)


def _set_aside_copies(inspection: Inspection, definition: Definition) -> Iterator[str]:
    """A variant's folder holds a SKILL.md too, and must not be taken for the subject of the same name."""
    repository, subjects = inspection.repository, inspection.inventory.subjects
    for _, variant in definition.fields.get("variants").pairs():
        place = (definition.folder / variant.get("path").text("")).resolve()
        if variant.get("path").present and place.is_relative_to(repository.root):
            path = place.relative_to(repository.root).as_posix()
            if path in subjects and path not in inspection.accepted:
                del subjects[path]
                home = repository.catalog["experiment"].folder
                yield f"`apex check` takes {path} for a new skill. Exclude it, or keep it under {home}/."


def _cases(
    inspection: Inspection, target: Target, definition: Definition, variants: dict[str, Frozen]
) -> tuple[list[Case], list[str], list[str]]:
    """The cases; the ids of those that the proposals set out to fix; and notes on how they were chosen."""
    standing = stated_cases(inspection, target, definition)
    proposals = [it.proposal for it in variants.values() if it.proposal]
    own = [held for id in proposals for held in case_sets.regression_cases(inspection, target, id, standing)]
    held = case_sets.distinct([*case_sets.permanent_cases(inspection, target), *own, *standing])
    with_triggers = definition.fields.get("trigger_cases").flag(True)
    cases = _side(definition, [it.case for it in held if with_triggers or it.case.should_trigger is None])
    if not cases:
        raise ApexError(
            f"{target.name} has no cases to run, so nothing could be shown.",
            f"Add one: `apex cases add {target.about['path']} --prompt TEXT --assert 'contains:TEXT'`.",
        )
    protected = {it.case.id for it in held if it.is_protected}
    open_ = [case for case in cases if case.id not in protected] or cases
    regression = [case.id for case in open_ if case.role == "regression"]
    if definition.is_from_proposal and not regression:
        note = f"No regression case is named, so `fixed` needs a pass on all {len(open_):,}."
        return [case._replace(role="regression") for case in cases], [case.id for case in open_], [note]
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
