"""What the experiments on record say about exactly one change of bytes."""

from collections.abc import Callable, Iterable
from functools import partial

from apex_refinery.common.structs import Struct
from apex_refinery.repository.cache import StructCache
from apex_refinery.repository.experiment_record import BoundSkill, ExperimentRecord
from apex_refinery.repository.facts import short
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
    evidence: Evidence
    digest: str | None
    protected_cases: list[str]
    """Those that the experiment ran."""
    skills: list[BoundSkill]
    """For a process: those that the baseline or this variant binds."""


class EvidenceIndex:
    def __init__(self, repository: Repository, present_digest: Callable[[str], str | None]) -> None:
        """`present_digest` gives the digest of the subject at a path in the working tree."""
        self._repository, self._present_digest = repository, present_digest
        read = partial(_read_results, repository)
        self._cache = StructCache(repository.worktree, "proofs", read, list[_VariantResult])

    def evidence(
        self, path: str, baseline: str | None, candidate: str | None, required: Iterable[str] = ()
    ) -> list[Evidence]:
        """`required` names the records of the cases that an experiment must have run.

        With no `baseline`, these are the comparisons with no skill at all.
        """
        if candidate is None:
            return []
        ids = [
            id
            for id, it in sorted(self._repository.records.experiments.items())
            if it.subject.path == path and it.digests[0] == baseline and candidate in it.digests[1:]
        ]
        return [self._of(id, candidate, set(required)) for id in ids]

    def as_of_now(self, evidence: Evidence) -> Evidence:
        """Adds a caveat if a skill that the process binds has changed since the experiment."""
        results = self._cache.get(self._repository.path_of("experiment", evidence.id))
        skills = next(it.skills for it in results if it.evidence.variant == evidence.variant)
        for skill in () if evidence.caveat else skills:
            if self._present_digest(skill.path) != skill.digest:
                return evidence.replace(caveat=f"the bound skill {skill.name} has changed since")
        return evidence

    def save(self) -> None:
        self._cache.save()

    def _of(self, id: str, candidate: str, required: set[str]) -> Evidence:
        results = self._cache.get(self._repository.path_of("experiment", id))
        tried = (it for it in results if it.digest == candidate)
        best = min(tried, key=lambda it: (it.evidence.caveat is not None, it.evidence.variant))
        if not best.evidence.caveat and (lacking := required.difference(best.protected_cases)):
            return best.evidence.replace(caveat=f"it did not run the protected case {min(lacking)}")
        return best.evidence


def experiment_digest(repository: Repository, id: str) -> str:
    """What an approval cites."""
    return substance("experiment", repository.read_document("experiment", id))


def _read_results(repository: Repository, path: str) -> list[_VariantResult]:
    """The verdicts are recomputed from the trials. What the record states is not trusted."""
    from apex_refinery.engine.verdicts.suite_verdict import counts_text
    from apex_refinery.repository.results import recomputed

    document = repository.read_document("experiment", stem_of(path))
    record = ExperimentRecord.from_document(document)
    verdict, problem = recomputed(record)
    (_, baseline), *others = record.variants.items()
    digest, hypothesis = substance("experiment", document), short(record.hypothesis) or ""
    results = []
    for name, variant in others:
        counts = trial_counts((variant.passed, variant.failed), (baseline.passed, baseline.failed))
        if record.design.harm_test and verdict:
            counts = counts_text(verdict)
        is_tuned = (variant.model, variant.settings) != (baseline.model, baseline.settings)
        caveat = "the variant also differs in its model or settings" if is_tuned else None
        evidence = Evidence(record.id, digest, name, "invalid", hypothesis, counts, caveat)
        if verdict and not problem:
            comparison = verdict.comparisons[name]
            evidence = evidence.replace(verdict=comparison.verdict, ineligible=comparison.ineligible)
        skills = [skill for graph in record.graphs if graph.variant in ("A", name) for skill in graph.skills]
        results.append(_VariantResult(evidence, variant.digest, record.protected_cases, skills))
    return results


def trial_counts(own: tuple[int, int], baseline: tuple[int, int]) -> str:
    """Each pair is the number of trials that passed, and that failed."""
    if not any((*own, *baseline)):  # As where only people grade.
        return "no trial has an automatic grade"
    return f"{own[0]:,} of {sum(own):,} trials passed, against {baseline[0]:,} of {sum(baseline):,}"
