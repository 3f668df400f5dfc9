"""What the experiments on record say about exactly one change of bytes."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from apex_refinery.common.structs import Struct
from apex_refinery.repository.cache import FileCache
from apex_refinery.repository.facts import Citation
from apex_refinery.repository.items import stem_of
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


class EvidenceIndex:
    def __init__(self, repository: Repository, present_digest: Callable[[str], str | None]) -> None:
        """`present_digest` gives that of the subject at a path, as it stands."""
        self._repository, self._present_digest = repository, present_digest
        self._cache = FileCache(repository.worktree, "proofs", partial(_read, repository))

    def evidence(
        self, path: str, baseline: str | None, candidate: str | None, required: Iterable[str] = ()
    ) -> list[Evidence]:
        """`required` names the records of the cases that an experiment must have run."""
        if baseline is None or candidate is None:
            return []
        ids = [
            id
            for id, it in sorted(self._repository.records.experiments.items())
            if it["subject"]["path"] == path
            and it["digests"][0] == baseline
            and candidate in it["digests"][1:]
        ]
        return [self._of(id, candidate, set(required)) for id in ids]

    def as_of_now(self, evidence: Evidence) -> Evidence:
        """A process was tried with the skills that it binds, as they were then."""
        skills = self._cache.get(self._repository.path_of("experiment", evidence.id))[3]
        for variant, name, path, digest in () if evidence.caveat else skills:
            if variant in ("A", evidence.variant) and self._present_digest(path) != digest:
                return evidence.replace(caveat=f"the bound skill {name} has changed since")
        return evidence

    def save(self) -> None:
        self._cache.save()

    def _of(self, id: str, candidate: str, required: set[str]) -> Evidence:
        digest, cases, variants, _ = self._cache.get(self._repository.path_of("experiment", id))
        is_tuned, name, verdict, counts, broke = min(it[1:] for it in variants if it[0] == candidate)
        caveat = None
        if is_tuned:
            caveat = "the variant also differs in its model or settings"
        elif lacking := required.difference(cases):
            caveat = f"it did not run the protected case {min(lacking)}"
        hypothesis = self._repository.records.experiments[id]["hypothesis"]
        return Evidence(id, digest, name, verdict, hypothesis, counts, caveat, broke)


def _read(
    repository: Repository, path: str
) -> tuple[str, list[str], list[tuple[Any, ...]], list[tuple[str, ...]]]:
    """The verdicts are recomputed from the trials. What the record states is never taken."""
    from apex_refinery.repository.results import recomputed

    record = repository.read_record("experiment", stem_of(path))
    verdict, problem = recomputed(record)
    (_, baseline), *others = record["variants"].items()
    variants = [
        (
            it["digest"],
            any(it[key] != baseline[key] for key in ("model", "settings")),
            name,
            "invalid" if problem or not verdict else verdict.comparisons[name].verdict,
            f"{_passed(it)} trials passed, against {_passed(baseline)}",
            () if problem or not verdict else verdict.comparisons[name].ineligible,
        )
        for name, it in others
    ]
    bound = ((graph["variant"], it) for graph in record.get("graphs", ()) for it in graph["skills"])
    skills: list[tuple[str, ...]] = [(name, it["name"], it["path"], it["digest"]) for name, it in bound]
    return substance("experiment", record), record.get("protected_cases", []), variants, skills


def _passed(variant: dict[str, Any]) -> str:
    return f"{variant['passed']:,} of {variant['passed'] + variant['failed']:,}"
