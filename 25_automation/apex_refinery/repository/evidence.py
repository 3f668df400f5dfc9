"""What the experiments on record say about exactly one change of bytes."""

from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter

from apex_refinery.common.structs import Struct
from apex_refinery.repository.cache import StructCache
from apex_refinery.repository.experiment_record import BoundSkill, ExperimentRecord, RecordedVariant
from apex_refinery.repository.items import stem_of
from apex_refinery.repository.record_types import Citation
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.tombstones import substance


class Evidence(Struct):
    id: str
    digest: str
    variant: str
    verdict: str
    hypothesis: str
    counts: str
    caveat: str | None
    """Why the verdict says nothing about these bytes, if it does not."""
    ineligible: tuple[str, ...] = ()
    """Each regression case or guardrail that these bytes broke."""

    @property
    def supports(self) -> bool:
        return self.verdict in ("better", "fixed") and not self.caveat

    @property
    def cited(self) -> Citation:
        return Citation(id=self.id, digest=self.digest, variant=self.variant, verdict=self.verdict)


class _VariantResult(Struct):
    is_tuned: bool
    """Whether its model or settings differ from the baseline's."""
    name: str
    digest: str | None
    verdict: str
    counts: str
    ineligible: tuple[str, ...]
    skills: list[BoundSkill]
    """For a process: those that the baseline or this variant binds."""


class _Findings(Struct):
    digest: str
    protected_cases: list[str]
    variants: list[_VariantResult]


class EvidenceIndex:
    def __init__(self, repository: Repository, present_digest: Callable[[str], str | None]) -> None:
        """`present_digest` gives that of the subject at a path, as it stands."""
        self._repository, self._present_digest = repository, present_digest
        self._cache = StructCache(repository.worktree, "proofs", partial(_read, repository), _Findings)

    def evidence(
        self, path: str, baseline: str | None, candidate: str | None, required: Iterable[str] = ()
    ) -> list[Evidence]:
        """`required` names the records of the cases that an experiment must have run."""
        if baseline is None or candidate is None:
            return []
        ids = [
            id
            for id, it in sorted(self._repository.records.experiments.items())
            if it.subject.path == path and it.digests[0] == baseline and candidate in it.digests[1:]
        ]
        return [self._of(id, candidate, set(required)) for id in ids]

    def as_of_now(self, evidence: Evidence) -> Evidence:
        """A process was tried with the skills that it binds, as they were then."""
        variants = self._cache.get(self._repository.path_of("experiment", evidence.id)).variants
        skills = next(it.skills for it in variants if it.name == evidence.variant)
        for skill in () if evidence.caveat else skills:
            if self._present_digest(skill.path) != skill.digest:
                return evidence.replace(caveat=f"the bound skill {skill.name} has changed since")
        return evidence

    def save(self) -> None:
        self._cache.save()

    def _of(self, id: str, candidate: str, required: set[str]) -> Evidence:
        found = self._cache.get(self._repository.path_of("experiment", id))
        tried = min(
            (it for it in found.variants if it.digest == candidate), key=attrgetter("is_tuned", "name")
        )
        caveat = None
        if tried.is_tuned:
            caveat = "the variant also differs in its model or settings"
        elif lacking := required.difference(found.protected_cases):
            caveat = f"it did not run the protected case {min(lacking)}"
        hypothesis = self._repository.records.experiments[id].hypothesis
        return Evidence(
            id, found.digest, tried.name, tried.verdict, hypothesis, tried.counts, caveat, tried.ineligible
        )


def experiment_digest(repository: Repository, id: str) -> str:
    """What an approval cites."""
    return substance("experiment", repository.read_document("experiment", id))


def _read(repository: Repository, path: str) -> _Findings:
    """The verdicts are recomputed from the trials. What the record states is never taken."""
    from apex_refinery.repository.results import recomputed

    document = repository.read_document("experiment", stem_of(path))
    record = ExperimentRecord.from_document(document)
    verdict, problem = recomputed(record)
    (_, baseline), *others = record.variants.items()
    variants = [
        _VariantResult(
            is_tuned=(it.model, it.settings) != (baseline.model, baseline.settings),
            name=name,
            digest=it.digest,
            verdict="invalid" if problem or not verdict else verdict.comparisons[name].verdict,
            counts=f"{_passed(it)} trials passed, against {_passed(baseline)}",
            ineligible=() if problem or not verdict else verdict.comparisons[name].ineligible,
            skills=[
                skill for graph in record.graphs if graph.variant in ("A", name) for skill in graph.skills
            ],
        )
        for name, it in others
    ]
    return _Findings(substance("experiment", document), record.protected_cases, variants)


def _passed(variant: RecordedVariant) -> str:
    return f"{variant.passed:,} of {variant.passed + variant.failed:,}"
