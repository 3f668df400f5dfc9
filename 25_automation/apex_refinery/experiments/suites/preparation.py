"""One skill's suite as an experiment that the engine can run: the skill as it stands, and its base."""

from collections.abc import Sequence

from apex_refinery.changes.proposals.targets import Target
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import LeftOutCase
from apex_refinery.engine.preparation import Experiment, prepare, why_cases_cannot_run
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.scheduler.budget import Budget
from apex_refinery.engine.spec import Spec, explained
from apex_refinery.engine.verdicts.suite_design import BASE, EDIT
from apex_refinery.experiments.definition import Definition
from apex_refinery.experiments.hooks import PlanExtras, hooks_of, instructions_name
from apex_refinery.experiments.plans import RunEnvironment, environment_of
from apex_refinery.experiments.suites.branch import BranchEdits
from apex_refinery.repository.subjects.candidate import Candidate, as_it_stands
from apex_refinery.repository.subjects.case_files import LocatedCase
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace


class PreparedSuite(Struct):
    experiment: Experiment | None
    left_out: list[LeftOutCase]
    """The cases that this runner cannot run."""
    base_digest: str | None
    extras: PlanExtras


def prepare_suite(
    workspace: Workspace,
    target: Target,
    cases: Sequence[LocatedCase],
    definition: Definition,
    edits: BranchEdits | None,
) -> PreparedSuite:
    subject = target.subject
    assert subject
    before = edits.before(subject) if edits else None
    variants = {BASE: variant_of(target, before.subject, before.content)} if before else {}
    variants[EDIT] = variant_of(target, subject, as_it_stands(workspace.inventory, subject))
    return prepare_variants(
        workspace, variants, cases, definition, edits, subject, before.subject if before else None
    )


def prepare_variants(
    workspace: Workspace,
    variants: dict[str, Variant],
    cases: Sequence[LocatedCase],
    definition: Definition,
    edits: BranchEdits | None,
    subject: Subject,
    before: Subject | None,
) -> PreparedSuite:
    """`before` is the subject as the base variant has it."""
    spec, hooks = definition.spec.replace(budget=Budget()), hooks_of(kind_of(subject))
    environment = environment_of(workspace, definition, subject)
    variants = {name: environment.blinded(it) for name, it in variants.items()}
    if edits and before and environment.context.plugin_context:
        variants[BASE] = _in_earlier_plugin(variants[BASE], edits, before, environment, spec)
    with explained(definition.path, definition.text):
        hooks.check_variants(variants)
        extras = hooks.plan(workspace, definition.document, spec, variants, [it.case for it in cases])
    if extras.assignees:
        raise ApexError("Its trials would assign tasks to people.", "Use `apex experiment run`.")
    variants, context = variants | extras.variants, environment.context.replace(multi_step=extras.multi_step)
    reasons = why_cases_cannot_run(spec, variants, [it.case for it in cases], context)
    left_out = [
        LeftOutCase(it.case.id, it.origin, *reasons[it.case.id], prompt=it.case.prompt)
        for it in cases
        if it.case.id in reasons
    ]
    runnable = [it.case for it in cases if it.case.id not in reasons]
    if spec.target_cases:
        spec = spec.replace(target_cases=tuple(it for it in spec.target_cases if it not in reasons))
    experiment = prepare(spec, variants, runnable, context, alone=True) if runnable else None
    return PreparedSuite(experiment, left_out, before.digest if before else None, extras)


def variant_of(target: Target, subject: Subject, content: Candidate) -> Variant:
    return Variant(content.files, instructions_name(subject), content.executable, target.name)


def _in_earlier_plugin(
    base: Variant, edits: BranchEdits, subject: Subject, environment: RunEnvironment, spec: Spec
) -> Variant:
    """The base runs among the files that were around it, or a broken hook would fail on both sides."""
    from apex_refinery.experiments.plugin_context import freeze_plugin_context

    neighbours = spec.runner.get("neighbours") is True
    if not edits.changes_around(subject, with_skills=neighbours):
        return base
    earlier = freeze_plugin_context(edits.inventory, subject, neighbours, environment.unseen)
    return base.replace(plugin_context=earlier) if earlier != environment.context.plugin_context else base
