"""How much of a subject's suite a run covered."""

from collections.abc import Callable, Iterable, Sequence

from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import Case, set_hash
from apex_refinery.repository.suites import SuiteCase
from apex_refinery.repository.variant_runs import RunSetup


class CaseCoverage(Struct):
    ran: int
    left_out: tuple[str, ...] = ()
    unrunnable: dict[str, str] = {}
    """Why the runner could not play each of these. They are not held against the run."""

    @property
    def total(self) -> int:
        return self.ran + len(self.left_out) + len(self.unrunnable)


def only_checks_use(case: Case) -> bool:
    return all(check.needs_skill for check in case.checks if check.weight)


def played_as(setup: RunSetup, known: Sequence[SuiteCase]) -> dict[str, list[str]]:
    """By content, the ids under which the run played a case."""
    by_content: dict[str, list[str]] = {}
    for id, content in (setup.contents or _proven_contents(setup, known)).items():
        by_content.setdefault(content, []).append(id)
    return by_content


def _proven_contents(setup: RunSetup, known: Sequence[SuiteCase]) -> dict[str, str]:
    """A result of the first release has one hash for all its cases, which the known cases may add up to."""
    design, by_id = setup.design, {it.case.id: it for it in reversed(known)}
    named = [by_id[id] for id in design.cases if id in by_id]
    as_run = (
        it.case.replace(role="regression") if it.case.id in design.regression_cases else it.case
        for it in named
    )
    if set_hash(as_run) != design.case_set:
        named = [it for it in known if it.origin in setup.protected_cases]
    return {it.case.id: it.content for it in named}


def coverage_of(
    setup: RunSetup,
    cases: Iterable[SuiteCase],
    played: dict[str, list[str]],
    why_unrunnable: Callable[[Case], str | None],
) -> CaseCoverage:
    """A regression case counts only if it ran as one, because that is what makes breaking it fatal."""
    ran, left_out, unrunnable, guarded = 0, [], {}, set(setup.design.regression_cases)
    for each in cases:
        ids = played.get(each.content, [])
        if ids and (each.case.role != "regression" or guarded.intersection(ids)):
            ran += 1
        elif setup.baseline_digest is None and only_checks_use(each.case):
            unrunnable[each.case.id] = "no skill cannot be compared on whether the skill is used"
        elif reason := why_unrunnable(each.case):
            unrunnable[each.case.id] = reason
        else:
            left_out.append(each.case.id)
    return CaseCoverage(ran, tuple(sorted(left_out)), unrunnable)
