"""What `apex ablate` would take out, and on which cases. Nothing is spent, and nothing is written."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from apex_refinery.changes.case_sets import on_record, subject_cases
from apex_refinery.changes.provenance.line_origins import origins_of
from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import content_of
from apex_refinery.engine.check_types.table import is_trigger
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.verdicts.suite_design import EDIT
from apex_refinery.experiments.ablation.passages import MarkdownFile, MarkdownPassage, section_numbers
from apex_refinery.experiments.ablation.schedule import WHOLE, AblationDesign, Addition, missing_from
from apex_refinery.experiments.results import require_ready_to_file
from apex_refinery.experiments.suites.plans import SkillPlan, SuitePlan, SuiteRequest, plan_in
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.ungoverned import open_skills
from apex_refinery.repository.workspace import Workspace, open_workspace

_NOT_PROSE = (".yaml", ".yml", ".bpmn")
_COMPARE = "To compare two versions of it, use `apex experiment`."


class AblationPlan(Struct):
    suite: SuitePlan
    skill: SkillPlan
    subject: Subject
    experiment: Experiment
    """The whole suite, on the skill as it stands."""
    files: dict[str, MarkdownFile]
    passages: list[MarkdownPassage]
    design: AblationDesign

    @property
    def model(self) -> str:
        return self.skill.model or self.skill.runner.name

    def files_without(self, numbers: Iterable[int]) -> dict[str, bytes]:
        """Only those that change."""
        gone = [self.passages[it] for it in numbers]
        names = sorted({it.file for it in gone})
        return {name: self.files[name].without(it for it in gone if it.file == name) for name in names}


class AblatedVariants(Mapping[str, Variant]):
    """The search decides which variants it needs as it goes, so each is made from its name."""

    def __init__(self, plan: AblationPlan) -> None:
        self._plan, self._whole = plan, plan.experiment.variants[EDIT]

    def __getitem__(self, name: str) -> Variant:
        changed = self._plan.files_without(missing_from(name))
        return self._whole.replace(files={**self._whole.files, **changed})

    def __iter__(self) -> Iterator[str]:
        yield WHOLE

    def __len__(self) -> int:
        return 1


def plan_ablation(
    folder: Path, request: SuiteRequest, notify: Notify, *, propose: bool = False, commit: bool | None = None
) -> AblationPlan:
    """`request` names one skill, and at most one runner. Only `propose` needs a governed repository."""
    with (
        open_workspace(folder, notify)
        if propose
        else open_skills(folder, notify, request.skills) as workspace
    ):
        if propose:
            require_ready_to_file(workspace, commit)
        # A case with no check notices no missing part, so it is left out.
        return _plan(workspace, plan_in(workspace, folder, request, subject_cases), request.skills[0])


def _plan(workspace: Workspace, suite: SuitePlan, typed: str) -> AblationPlan:
    draft = f"Draft some: `apex cases draft {typed}`."
    if not suite.skills:
        raise ApexError(f"{typed} has no cases, so nothing would notice a missing part.", draft)
    skill = suite.skills[0]
    experiment, subject = skill.experiment, skill.target.subject
    if experiment is None or subject is None:
        message, remedy = skill.problem or ("", "")
        reasons = "".join(f" {it}." for it in skill.left_out[:3])
        raise ApexError(message + reasons, remedy or next((it.remedy for it in skill.left_out), "") or draft)
    # Whether a skill is picked depends on its description, which is never taken out.
    cases = tuple(it.id for it in experiment.cases if not all(map(is_trigger, it.checks)))
    if not cases:
        raise ApexError(f"{skill.name} has only trigger cases, which never read its instructions.", draft)
    files = {it.name: it for it in _visible_files(experiment)}
    own_cases = _cases_of_promotions(workspace, skill, experiment)
    passages = list[MarkdownPassage]()
    for file in files.values():
        passages += file.passages(_added_lines(workspace, subject, file) if own_cases else {})
        if len(passages) > limits.ABLATED_PASSAGES:
            raise ApexError(f"{skill.name} has more than {limits.ABLATED_PASSAGES:,} passages.", _COMPARE)
    if not passages:
        raise ApexError(f"{skill.name} has no Markdown instructions to take out.", _COMPARE)
    added = {id: tuple(n for n, it in enumerate(passages) if it.added_by == id) for id in own_cases}
    additions = tuple(Addition(added[id], own) for id, own in sorted(own_cases.items()) if added[id])
    design = AblationDesign(section_numbers(passages), cases, additions, experiment.design.deterministic)
    return AblationPlan(suite, skill, subject, experiment, files, passages, design)


def _visible_files(experiment: Experiment) -> Iterator[MarkdownFile]:
    """The instructions, and the other Markdown files that this runner hands over."""
    variant, traits = experiment.variants[EDIT], experiment.make_runners().runner.traits
    main = variant.instructions_file
    if main and not main.endswith(_NOT_PROSE):
        others = variant.other_files(["**"] if "files" in traits.abilities else traits.reads)
        names = [main, *(it for it in others if it.lower().endswith(".md"))]
        for name in names:
            if len(variant.files[name]) > limits.ABLATED_FILE_BYTES:
                message = f"{name} is too large to ablate: the limit is {limits.ABLATED_FILE_BYTES:,} bytes."
                raise ApexError(message, f"Split it into several files. {_COMPARE}")
            yield MarkdownFile(name, variant.files[name])


def _cases_of_promotions(
    workspace: Workspace, skill: SkillPlan, experiment: Experiment
) -> dict[str, tuple[str, ...]]:
    """By proposal, the ids of its regression cases, if all of them run and read the instructions."""
    running = {content_of(it): it.id for it in experiment.cases if not all(map(is_trigger, it.checks))}
    recorded = {it.origin: running.get(content_of(it.case)) for it in on_record(workspace, skill.target)}
    standing = workspace.records.decisions.standing.values()
    found = {it.proposal: [recorded.get(case) for case in it.cases] for it in standing}
    return {id: tuple(filter(None, cases)) for id, cases in found.items() if cases and all(cases)}


def _added_lines(workspace: Workspace, subject: Subject, file: MarkdownFile) -> dict[int, str]:
    """By line, the proposal that added it. A rewritten line holds older text too, so it does not count."""
    content, lines = as_it_stands(workspace.inventory, subject), range(1, len(file.lines) + 1)
    return {
        line: it.accepted.proposal
        for line, it in origins_of(workspace, subject, content, file.name, lines).items()
        if it.accepted and it.accepted.proposal and not (it.gap or it.replaced_text)
    }
