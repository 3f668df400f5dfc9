"""What a kind of subject may change about its experiments. The defaults suit a skill."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import ValidationError
from apex_refinery.engine.cases.case import Case
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.scheduler.multi_step import MultiStepFactory
from apex_refinery.engine.spec import Spec
from apex_refinery.engine.verdicts.verdict import Verdict
from apex_refinery.repository.experiment_record import ExperimentRecord
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.subjects import loose
from apex_refinery.repository.subjects.kinds import KINDS, SubjectKind, kind_of
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace

Table = list[dict[str, str]]


class ModelCall(Struct):
    model: str | None
    settings: Mapping[str, Any]
    is_capped: bool
    """Whether the subject itself limits `max_tokens`."""


class PlanExtras(Struct, kw_only=True):
    """What a kind adds to an experiment's plan."""

    variants: dict[str, Variant] = {}
    """Run in place of the variants of the same names."""
    multi_step: MultiStepFactory | None = None
    warnings: list[str] = []
    people: list[str] = []
    """A line for each step that stands for a person."""
    assignees: list[str] = []
    """The real people who would be given tasks."""
    model_calls: dict[str, list[ModelCall]] = {}
    """By variant, the baseline first, if the subject's own files choose models and settings."""
    json_keys: dict[str, Any] = {}

    def added_to(self, record: ExperimentRecord, run_folder: Path) -> ExperimentRecord:
        """The finished run's record, with the kind's `record_blocks` filled in."""
        return record


class ExperimentHooks:
    file_keys: tuple[str, ...] = ()
    """Keys of an experiment file that only this kind reads."""
    record_blocks: tuple[str, ...] = ()
    """Fields of the record that only this kind fills."""

    def advice_on_unknown_subject(self, repository: Repository) -> str:
        return ""

    def variant_files(self, subject: Subject, place: Path) -> Mapping[str, Path | None]:
        """The files that a variant's `path` replaces, by name. None deletes one. Raises ValidationError."""
        if place.is_dir() and kind_of(subject).is_folder and loose.skill_file_in(place):
            return dict.fromkeys(subject.hashes) | {name: place / name for name in loose.own_files(place)}
        if place.is_file():
            return {instructions_name(subject): place}
        reason = "it is not a folder with a SKILL.md, nor a file"
        raise ValidationError((), reason, "Give its path from the experiment file.")

    def check_variants(self, variants: Mapping[str, Variant]) -> None:
        """Raises ApexError if one must not run. The first is the baseline."""

    def plan(
        self,
        workspace: Workspace,
        document: Mapping[str, Any],
        spec: Spec,
        variants: Mapping[str, Variant],
        cases: Sequence[Case],
    ) -> PlanExtras:
        """`document` is the experiment file. Raises ValidationError or ApexError."""
        return PlanExtras()

    def figures(self, record: ExperimentRecord, verdict: Verdict) -> dict[str, Any]:
        """Further keys of the JSON report."""
        return {}

    def tables(self, record: ExperimentRecord, verdict: Verdict) -> dict[str, Table]:
        """Further tables of the report, by title."""
        return {}

    def facts(self, record: ExperimentRecord) -> dict[str, str]:
        """Further lines of the report, by label."""
        return {}


def hooks_of(kind: SubjectKind) -> ExperimentHooks:
    return resolve_name(kind.experiment_hooks) if kind.experiment_hooks else ExperimentHooks()


def hooks_of_record(record: ExperimentRecord) -> ExperimentHooks:
    """Kinds that records do not tell apart share the hooks of the first."""
    return hooks_of(next((it for it in KINDS.values() if it.stored_as == record.subject.kind), KINDS["file"]))


def instructions_name(subject: Subject) -> str:
    return kind_of(subject).instructions(subject).removeprefix(subject.prefix)
