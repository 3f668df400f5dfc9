"""What all the runs of one edit add up to: which of them stands, and whether it supports the edit."""

from collections.abc import Iterable, Mapping, Sequence

from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import Case
from apex_refinery.engine.verdicts.case_changes import movement
from apex_refinery.repository.coverage import CaseCoverage
from apex_refinery.repository.evidence import Evidence
from apex_refinery.repository.evidence_rules import WINS, EvidenceRules, finds_no_harm
from apex_refinery.repository.experiment_record import EarlierRun
from apex_refinery.repository.named_runners import describe
from apex_refinery.repository.suites import SuiteCase
from apex_refinery.repository.variant_runs import UNFINISHED, VariantRun, runs_of
from apex_refinery.repository.workspace import Workspace

NO_EVIDENCE = "no experiment finds exactly these bytes better or fixed"
NOT_TESTED = "no run of the whole suite finds exactly these bytes free of harm"


class UsedRunner(Struct):
    description: str
    model: str | None
    is_named: bool
    """Whether `apex.yaml` names it. If not, whoever ran the experiment chose it."""


class AssessedRun(Struct):
    id: str
    verdict: str
    counts: str
    caveat: str | None = None
    """Why it does not count."""
    is_on_record: bool = False
    runners: dict[str, UsedRunner] = {}
    """By role. This and the rest are empty for a run that is known only from a later run's record."""
    rounds: int | None = None
    selector: str | None = None
    coverage: CaseCoverage | None = None
    broken: dict[str, str] = {}
    """How the passes moved, by case."""
    dropped: dict[str, str] = {}
    """The same for cases that fell by no more than chance could explain."""
    never_passed: int = 0
    """Cases that failed every trial with and without the edit, and so could show no harm."""
    unchecked: int = 0
    """Cases that ran without their checks, because people or metrics grade the run."""
    finds_no_harm: bool = False
    """It found no gain, and no harm either."""
    is_harm_test: bool = False
    attached: tuple[str, ...] = ()
    """The changed attached files that the runner loaded with the edit."""

    @property
    def supports(self) -> bool:
        return self.verdict in WINS and not self.caveat

    def meets(self, level: str) -> bool:
        """Whether it is enough under the policy level `tested` or `evidence`."""
        return self.supports or (level == "tested" and self.finds_no_harm and not self.caveat)


class Assessment(Struct):
    runs: tuple[AssessedRun, ...] = ()
    """The one that stands comes first."""
    lost_cases: tuple[str, ...] = ()
    """The base's cases that the branch removes or weakens. No run is held to them."""

    def applied_to(self, evidence: Iterable[Evidence]) -> list[Evidence]:
        """The same results, each with the reason why it does not count."""
        caveats = {it.id: it.caveat for it in self.runs}
        return [it.replace(caveat=caveats.get(it.id, it.caveat)) for it in evidence]

    def objection(self, level: str) -> str | None:
        """Why the edit lacks the evidence that this policy level wants. None if it has it."""
        if any(it.meets(level) for it in self.runs):
            return None
        lack = NOT_TESTED if level == "tested" else NO_EVIDENCE
        void = next((it for it in self.runs if it.replace(caveat=None).meets(level)), None)
        return f"{lack} ({void.id} does not count: {void.caveat})" if void else lack

    @property
    def verdict(self) -> str | None:
        """The verdict that stands for these bytes, if one does. `worse` needs no whole suite."""
        first = self.runs[0] if self.runs else None
        is_decided = first and (first.verdict == "worse" or not first.caveat)
        return (
            first.verdict
            if first and is_decided and first.verdict in (*WINS, "no-harm", "worse", "inconclusive")
            else None
        )


def assess(
    workspace: Workspace,
    path: str,
    baseline: str | None,
    candidate: str | None,
    evidence: Iterable[Evidence],
    added: Iterable[Case] = (),
    *,
    is_new: bool = True,
) -> Assessment:
    """`evidence` is what `EvidenceIndex` has on these bytes, and `added` the cases that the change brings.

    Today's rules judge only a change that `is_new`. With no `baseline`, the edit adds the skill.
    """
    runs = runs_of(workspace.repository, path, baseline, candidate) if candidate else []
    if not runs:
        return Assessment()
    # A case that lost a secret when it was recorded is no longer the case that ran.
    own = [SuiteCase.of(case, "") for case in added if "[REDACTED:" not in repr(case)]
    return _assess(EvidenceRules(workspace, path, own), runs, {it.id: it.caveat for it in evidence}, is_new)


def _assess(
    rules: EvidenceRules, runs: Sequence[VariantRun], caveats: Mapping[str, str | None], is_new: bool
) -> Assessment:
    """`caveats` has a key for each result on record that tried exactly these bytes."""
    assessed, standing = [], set[str]()
    vanished = _vanished(runs)
    for run in runs:
        id = run.setup.id
        caveat = caveats.get(id) or (rules.caveat(run) if is_new else None)
        if (run.verdict in WINS or finds_no_harm(run)) and not caveat:
            if id not in caveats:
                caveat = (
                    "it tried this edit with a version bump" if run.is_on_record else "it is not on record"
                )
            elif is_new and (first := _standing_against(rules, run, runs, vanished)):
                standing.add(first.id)
                caveat = f"{first.id} tried these bytes too, and stands ({first.verdict}: {first.counts})"
        assessed.append(_assessed(rules, run, caveat))
    assessed += (AssessedRun(it.id, it.verdict, it.counts) for it in vanished)

    def rank(run: AssessedRun) -> tuple[bool, ...]:
        is_void = run.verdict in ("invalid", UNFINISHED)
        counts = not run.supports, not run.meets("tested")
        return *counts, run.id not in standing, run.verdict != "worse", is_void, bool(run.caveat)

    lost = sorted(it.case.id for it in rules.suite.lost) if is_new else []
    return Assessment(tuple(sorted(assessed, key=rank)), tuple(lost))


def as_earlier(run: VariantRun, candidate: str, stands: bool) -> EarlierRun:
    return EarlierRun(run.setup.id, candidate, run.verdict_today, run.counts, stands)


def _vanished(runs: Sequence[VariantRun]) -> list[EarlierRun]:
    """Runs that a result lists, and of which nothing else is left here."""
    known = {run.setup.id for run in runs}
    listed = (it for run in runs for it in _earlier_of(run) if it.id not in known)
    return list({it.id: it for it in sorted(listed, key=lambda it: it.stands)}.values())


def _earlier_of(run: VariantRun) -> list[EarlierRun]:
    return [it for it in run.setup.earlier if it.candidate in run.setup.variants[run.variant].digests]


def _standing_against(
    rules: EvidenceRules, run: VariantRun, runs: Sequence[VariantRun], vanished: Sequence[EarlierRun]
) -> EarlierRun | None:
    for other in runs:
        if other is not run and rules.stands_against(other, run.setup, {run.verdict}):
            return as_earlier(other, "", True)
    own = {it.id for it in _earlier_of(run) if it.stands}
    return next((it for it in vanished if it.id in own or (it.stands and it.verdict == "worse")), None)


def _assessed(rules: EvidenceRules, run: VariantRun, caveat: str | None) -> AssessedRun:
    setup, models = run.setup, {"runner": run.setup.variants[run.variant].model}
    return AssessedRun(
        id=setup.id,
        verdict=run.verdict,
        counts=run.counts,
        caveat=caveat,
        is_on_record=run.is_on_record,
        runners={
            role: UsedRunner(describe(it), models.get(role) or it.get("model"), rules.is_named(role, it))
            for role, it in setup.runners.items()
        },
        rounds=setup.design.rounds,
        selector=setup.selector,
        coverage=rules.coverage(setup),
        broken={it.case: movement([it]) for it in run.changes if it.change == "broken"},
        dropped={it.case: movement([it]) for it in run.changes if it.change == "dropped"},
        finds_no_harm=finds_no_harm(run),
        unchecked=0 if setup.runs_checks else len(setup.design.cases),
        is_harm_test=setup.harm_test,
        attached=tuple(setup.attached),
        never_passed=sum(it.change == "same" and not it.candidate.passed for it in run.changes),
    )
