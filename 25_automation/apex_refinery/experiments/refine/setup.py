"""All that is settled before a refinement spends anything."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from apex_refinery.changes import case_sets
from apex_refinery.changes.case_sets import LocatedCase
from apex_refinery.changes.proposals.records import id_stem
from apex_refinery.changes.proposals.targets import Target, resolve_skill
from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import (
    Fields,
    Keys,
    MaybeBlank,
    Positive,
    ValidationError,
    json_value,
    parse,
)
from apex_refinery.engine.cases.case import Case, Split, set_hash
from apex_refinery.engine.cases.fields import DEFAULT_PLAYER_TURNS, PlayerTurns
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types.table import should_trigger
from apex_refinery.engine.preparation import Experiment, prepare, why_cases_cannot_run
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.spec import Spec, explained, refuse_credentials
from apex_refinery.engine.values import digest
from apex_refinery.engine.verdicts.design import QUALITY_OBJECTIVES, Design
from apex_refinery.experiments.definition import Definition, define, named_runners, read_file
from apex_refinery.experiments.hooks import hooks_of
from apex_refinery.experiments.plans import RunEnvironment, environment_of, stated_cases
from apex_refinery.experiments.refine.cases import (
    Criterion,
    divide,
    drafted,
    held_to,
    openings,
    read_criterion,
)
from apex_refinery.experiments.refine.directive import Directive
from apex_refinery.experiments.refine.rejections import Rejected, rejected_by_people, tried_on_record
from apex_refinery.experiments.refine.working_copy import Aim, WorkingCopy, description_in
from apex_refinery.experiments.variants import BASELINE
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.record_types import RejectedDirective
from apex_refinery.repository.subjects.kinds import KINDS
from apex_refinery.repository.subjects.names import UnknownSubject
from apex_refinery.repository.workspace import Workspace

DEFAULT, CALLER = "checks", "caller"


class _RefineFields(Fields):
    aim: Aim | None = None
    proposer: Any = None
    criteria: list[Any] = []
    max_growth: Positive | None = None
    turns: PlayerTurns = DEFAULT_PLAYER_TURNS


class RefineSettings(Struct):
    aim: Aim | None
    """None leaves it to the cases."""
    proposer: str | dict[str, Any]
    """DEFAULT, CALLER, or a runner's options."""
    proposer_folder: Path
    criteria: tuple[Criterion, ...]
    max_growth: int | None
    turns: int


def read_settings(
    workspace: Workspace, definition: Definition, aim: Aim | None, proposer: str | None
) -> RefineSettings:
    """`aim` and `proposer` come from flags, and win. Raises ValidationError."""
    written = parse(definition.document.get("refine"), dict[str, Any], "refine")
    fields = parse(written | ({"aim": aim} if aim else {}), _RefineFields, "refine")
    root, chosen = workspace.repository.root, proposer or fields.proposer
    source = CaseFile(definition.folder / (Path(definition.path).name or "cases.yaml"), definition.text, root)
    return RefineSettings(
        aim=fields.aim,
        proposer=_proposer(workspace, chosen, ("--proposer",) if proposer else ("refine", "proposer")),
        proposer_folder=definition.folder if isinstance(chosen, dict) else root,
        criteria=tuple(
            read_criterion(it, source, "refine", "criteria", n) for n, it in enumerate(fields.criteria)
        ),
        max_growth=fields.max_growth,
        turns=fields.turns,
    )


def _proposer(workspace: Workspace, chosen: object, keys: Keys) -> str | dict[str, Any]:
    if not isinstance(chosen, dict):
        name: str = DEFAULT if chosen is None else parse(chosen, MaybeBlank, *keys)
        if name in (DEFAULT, CALLER):
            return name
        if name not in (named := named_runners(workspace)):
            remedy = f"Use one of: {', '.join([DEFAULT, CALLER, *named])}."
            raise ValidationError(keys, "it is no proposer", remedy)
        chosen = named[name]
    refuse_credentials(chosen, *keys)
    return dict(json_value(chosen, *keys))


CANDIDATE = "B"
_ROUNDS_FOR_FEW_CASES = 5
# With fewer held-out cases, even a gain on every one is no proof after a single round.
_ENOUGH_TO_STOP_EARLY = 8
_JUDGEMENT_SHARE = 0.2


class RefineRequest(Struct):
    subject: str
    experiment: str | None = None
    """A file. Without one, the defaults in `apex.yaml` and the subject's own cases are used."""
    overrides: Mapping[str, Any] = {}
    aim: Aim | None = None
    proposer: str | None = None
    model: str | None = None
    """Both versions play on it. It is no part of the proposed edit."""


class Setup(Struct):
    worktree: Worktree
    target: Target
    settings: RefineSettings
    spec: Spec
    environment: RunEnvironment
    working_copy: WorkingCopy
    sides: Split
    criteria: tuple[Criterion, ...]
    are_criteria_drafted: bool
    rejected_by_people: list[Rejected]
    tried_on_record: list[RejectedDirective]
    rest_of_suite: Sequence[Case] = ()
    """The tuning cases, and any other that the subject has. The judgement looks for harm on them."""

    stated: frozenset[str] = frozenset()
    """The keys that the user gave, in the file, the settings or flags."""
    notes: Sequence[str] = ()
    """On the cases that are left out."""

    def search_design(self, tuning: Experiment) -> Design:
        """A case plays once, and again only where there is doubt, unless the user asked for more rounds."""
        design = tuning.design.replace(stopping="fixed")
        return design.replace(variants=(CANDIDATE,), rounds=design.rounds if "rounds" in self.stated else 1)

    def on_tuning_cases(
        self, directives: Sequence[Directive], baseline: Sequence[Directive] = ()
    ) -> Experiment:
        variants = self._variants(baseline, directives)
        return prepare(
            self.spec.replace(target_cases=()), variants, self.sides.tuning, self.environment.context
        )

    def on_held_out_cases(self, directives: Sequence[Directive], rounds: int | None = None) -> Experiment:
        """A few held-out cases become its targets, so that they can still show `fixed`."""
        are_few = len(self.sides.held_out) < _ENOUGH_TO_STOP_EARLY
        cases = [it.replace(role="regression") if are_few else it for it in _judged(self.sides)]
        targets = tuple(case.id for case in self.sides.held_out if are_few)
        spec = self.spec.replace(target_cases=targets, rounds=rounds or self._affordable_rounds())
        if not are_few and "stopping" not in self.stated:
            spec = spec.replace(stopping="early")
        given = (self._variants((), directives), cases, self.environment.context)
        experiment = prepare(spec, *given, harm_only=self.rest_of_suite)
        if experiment.power.obstacle:
            return prepare(spec.replace(rounds=_ROUNDS_FOR_FEW_CASES), *given, harm_only=self.rest_of_suite)
        return experiment

    def key(self) -> str:
        """The same for the same subject, cases and runners, whatever the budget and the proposer."""
        parts = (self.on_tuning_cases(()).fingerprint, set_hash(self.sides.held_out), self.working_copy.aim)
        return f"{id_stem(self.target.name)}-{digest([self.target.about, *parts])[:12]}"

    def _affordable_rounds(self) -> int:
        """The search must leave room for the judgement's greatest spend, so that is held to a share."""
        if "rounds" in self.stated or (limit := self.spec.budget.max_trials) is None:
            return self.spec.rounds
        a_round = 2 * (len(_judged(self.sides)) + len(self.rest_of_suite))
        return max(2, min(self.spec.rounds, int(_JUDGEMENT_SHARE * limit / a_round)))

    def _variants(self, before: Sequence[Directive], after: Sequence[Directive]) -> dict[str, Variant]:
        frozen = {BASELINE: self.working_copy.frozen(before), CANDIDATE: self.working_copy.frozen(after)}
        return {name: self.environment.blinded(it.variant) for name, it in frozen.items()}


def _judged(sides: Split) -> list[Case]:
    return [*(case for case in sides.tuning if case.role == "regression"), *sides.held_out]


def definition_of(workspace: Workspace, request: RefineRequest, cwd: Path) -> Definition:
    workspace.records.require_readable()
    _require_known(workspace, request.subject, cwd)
    if request.experiment is None:
        return define(workspace, {"subject": request.subject}, workspace.repository.root, request.overrides)
    own, text = read_file(workspace, request.experiment, cwd)
    folder = (cwd / request.experiment).resolve().parent
    own = {"subject": request.subject, **own}
    return define(workspace, own, folder, request.overrides, request.experiment, text)


def set_up(workspace: Workspace, definition: Definition, request: RefineRequest, cwd: Path) -> Setup:
    with explained(definition.path, definition.text):
        target = _target(workspace, definition, request.subject, cwd)
        settings = read_settings(workspace, definition, request.aim, request.proposer)
        found = stated_cases(workspace, target, definition)
        aim, cases = _aim_and_cases(workspace, definition, target, found.cases, settings.aim)
    assert target.subject
    working_copy = WorkingCopy(workspace, target.subject, aim, request.model or None)
    definition = definition.replace(spec=_spec(definition.spec, aim))
    cases = _playable(cases, working_copy, definition.spec, settings.turns)
    stated = settings.criteria or _drafted(cases, working_copy, definition.spec)
    cases = [held_to(case, stated) for case in cases]
    environment = environment_of(workspace, definition, target.subject)
    others = case_sets.rest_of_suite(workspace, target, cases)
    others = [it for it in others if definition.stated.trigger_cases or should_trigger(it) is None]
    unrunnable = _unrunnable(definition.spec, working_copy, environment, cases, others)
    sides = divide([case for case in cases if case.id not in unrunnable])
    # One of the tuning cases becomes the proposal's regression case, so the judgement must run them too.
    rest = [case for case in sides.tuning if case.role != "regression"]
    rest += (case for case in others if case.id not in unrunnable)
    return Setup(
        workspace.repository.worktree,
        target,
        settings,
        definition.spec,
        environment,
        working_copy,
        sides,
        stated,
        stated != settings.criteria,
        list(rejected_by_people(workspace, target)),
        tried_on_record(workspace, target),
        [it for it in rest if definition.stated.trigger_cases or should_trigger(it) is None],
        frozenset(key for key, value in definition.document.items() if value is not None),
        case_sets.left_out_notes(found, unrunnable),
    )


def _unrunnable(
    spec: Spec, working_copy: WorkingCopy, environment: RunEnvironment, own: list[Case], others: list[Case]
) -> dict[str, str]:
    """Why each case is left out, by id.

    A regression case is never left out, nor is the last case. `prepare` then refuses, and says why.
    """
    variants = {BASELINE: environment.blinded(working_copy.frozen(()).variant)}
    obstacles = why_cases_cannot_run(spec, variants, [*own, *others], environment.context)
    optional = {case.id for case in own if case.role != "regression"}
    left_out = {case.id for case in others} | (set() if optional <= obstacles.keys() else optional)
    return {id: f"{what}. {remedy}" for id, (what, remedy) in obstacles.items() if id in left_out}


def _require_known(workspace: Workspace, typed: str, cwd: Path) -> None:
    """This comes first, so that an unknown subject is not reported as a missing runner."""
    try:
        resolve_skill(workspace, typed, cwd)
    except UnknownSubject as error:
        for kind in KINDS.values():
            error.remedy += hooks_of(kind).advice_on_unknown_subject(workspace.repository)
        raise


def _target(workspace: Workspace, definition: Definition, typed: str, cwd: Path) -> Target:
    target, stated = resolve_skill(workspace, typed, cwd), definition.stated.subject
    if stated and stated != typed and resolve_skill(workspace, stated, definition.folder) != target:
        remedy = "Name the same subject, or remove the key."
        raise ValidationError(("subject",), f"this file is not about {target.name}", remedy)
    return target


def _aim_and_cases(
    workspace: Workspace, definition: Definition, target: Target, stated: list[LocatedCase], aim: Aim | None
) -> tuple[Aim, list[Case]]:
    """Trigger cases test the description, and the others the instructions. Regression cases guard both."""
    cases = [it.case for it in case_sets.distinct([*case_sets.permanent_cases(workspace, target), *stated])]
    if not definition.stated.trigger_cases:
        cases = [case for case in cases if should_trigger(case) is None]
    only_triggers = bool(stated) and all(should_trigger(it.case) is not None for it in stated)
    aim = aim or ("description" if only_triggers else "instructions")
    fitting = [case for case in cases if (should_trigger(case) is None) == (aim == "instructions")]
    return aim, [case for case in cases if case.role == "regression" or case in fitting] if fitting else []


def _spec(spec: Spec, aim: Aim) -> Spec:
    if spec.grading in ("human", "metrics") or spec.objective not in QUALITY_OBJECTIVES:
        raise ApexError(
            "Refining needs trials that pass or fail, and an objective that counts them.",
            "Leave `grading` and `objective` out. `guardrails` can bound tokens, cost and time.",
        )
    if aim == "description" and spec.runner["kind"] in AGENTS:
        return spec.replace(runner={"neighbours": True, **spec.runner})
    return spec


def _playable(cases: list[Case], working_copy: WorkingCopy, spec: Spec, turns: int) -> list[Case]:
    name, description = working_copy.name, description_in(working_copy.text(()))
    if working_copy.aim == "description" and not (cases and description):
        raise ApexError(
            f"{name} needs a description, and trigger cases to refine it against.",
            "Give it both. A trigger case is `{prompt: TEXT, should_trigger: true}`, or false.",
        )
    if not cases and not spec.player:
        raise ApexError(
            f"{name} has no cases to play.",
            "Name some under `cases`, add some with `apex cases add`, or name a `player` to improvise.",
        )
    return cases or openings(description or name, turns)


def _drafted(cases: list[Case], working_copy: WorkingCopy, spec: Spec) -> tuple[Criterion, ...]:
    # With no judge, the cases that have no checks are left out, if others remain.
    if (all if spec.judge else any)(case.checks for case in cases):
        return ()
    if spec.judge is None:
        raise ApexError(
            "The cases have no checks, and criteria drafted for them would need a judge.",
            "Add a `judge`, give the cases checks, or state some under `refine.criteria`.",
        )
    text = working_copy.text(())
    return drafted(working_copy.name, description_in(text), working_copy.part(()))
