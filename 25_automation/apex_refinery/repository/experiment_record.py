"""An experiment's record as a typed value. As in `record_types`, fields are written in this order."""

from typing import Any

from apex_refinery.common.structs import Real, Struct
from apex_refinery.engine.trial import Control, Trial
from apex_refinery.engine.verdicts.design import Grading, Objective, Stopping
from apex_refinery.repository.record_types import Edit, HashedFile, StoredRecord, SubjectRef


class RecordedVariant(Struct, omit_defaults=True):
    summary: str
    passed: int
    failed: int
    errors: int
    digest: str | None
    proposal: str | None
    model: str | None
    settings: dict[str, Any]
    edit: Edit | None
    selector: str = ""
    """Its own, if it has one."""

    def overview(self) -> dict[str, str | None]:
        return {"summary": self.summary, "digest": self.digest, "proposal": self.proposal}


class RecordedDesign(Struct, omit_defaults=True):
    method: int
    """The version of the verdict rules, under which the result is always recomputed."""
    rounds: int
    objective: Objective
    grading: Grading
    deterministic: bool
    judge_controls: int
    case_set: str
    rounds_reason: str
    guardrails: dict[str, Real]
    stopping: Stopping = "fixed"
    harm_test: bool = False
    """Whether it played the trials of `apex test`, and looked only for harm."""


class RecordedSideEffects(Struct):
    mode: str
    allow: tuple[str, ...]
    refused: list[str]
    sandbox: str | None


class RecordedCase(Struct, omit_defaults=True):
    id: str
    role: str
    target: bool
    held_out: str | None
    prompt: str
    content: str = ""
    """A hash of what it asks and checks. Results of the first release have none."""
    harm_only: bool = False


class EarlierRun(Struct):
    """A run of the same edit. Listing it orders the two, and outlasts the removal of its record."""

    id: str
    candidate: str
    verdict: str
    counts: str
    stands: bool
    """Whether it keeps the later run from counting."""


class RecordedInteraction(Struct):
    key: str
    mode: str
    blind: bool
    runner: dict[str, Any] | None
    personas: list[str]
    assignees: list[str]


class DiagramElement(Struct):
    id: str
    type: str
    name: str
    person: bool
    bound: dict[str, str]
    """A short hash of each part of its binding, so that what differs can be named."""
    at: list[Real]


class DiagramFlow(Struct):
    id: str
    source: str
    target: str
    name: str
    condition: str
    default: bool
    at: list[Real]


class DiagramLane(Struct):
    id: str
    name: str
    at: list[Real]


class Diagram(Struct, kw_only=True):
    elements: list[DiagramElement]
    flows: list[DiagramFlow]
    lanes: list[DiagramLane]


class BoundSkill(Struct):
    name: str
    path: str
    digest: str


class RecordedGraph(Diagram):
    variant: str
    skills: list[BoundSkill]


class RecordedArtifact(Struct):
    name: str
    version: int
    digest: str


class RecordedAnswer(Struct):
    key: str
    visit: int
    decides: bool
    answer: str
    comment: str
    by: str | None
    relayed_by: str | None
    waited_seconds: Real | None


class RecordedTrace(Struct):
    """The path that one trial took through a process."""

    variant: str
    case: str
    round: int
    ends: list[str]
    failure: str | None
    steps: list[str]
    artifacts: list[RecordedArtifact]
    answers: list[RecordedAnswer]


class ExperimentRecord(StoredRecord):
    KIND = "experiment"
    subject: SubjectRef
    hypothesis: str
    verdict: str
    winner: str | None
    leader: str | None
    reasons: list[str]
    warnings: list[str]
    variants: dict[str, RecordedVariant]
    design: RecordedDesign
    runner: dict[str, Any]
    judge: dict[str, Any] | None
    selector: str
    side_effects: RecordedSideEffects
    held_out_uses: int
    seconds: Real
    fingerprint: str
    idempotency_key: str | None
    controls: list[Control]
    player: dict[str, Any] | None = None
    word_list: dict[str, Any] | None = None
    protected_cases: list[str] = []
    scripts: list[HashedFile] = []
    """The repository's files that its runners named."""
    attached: list[HashedFile] = []
    """The changed attached files that the runner loaded with the edit."""
    earlier_runs: list[EarlierRun] = []
    cases: list[RecordedCase] = []
    trials: list[Trial] = []
    interactions: list[RecordedInteraction] = []
    """This and the rest are empty unless the subject is a process."""
    graphs: list[RecordedGraph] = []
    traces: list[RecordedTrace] = []

    @property
    def most_trials(self) -> int:
        """A run that stopped early has fewer."""
        planned = len(self.variants) * len(self.cases) * self.design.rounds
        return len(self.trials) if self.design.harm_test else planned
