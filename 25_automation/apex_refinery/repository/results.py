"""An experiment's verdict, recomputed from its record."""

from apex_refinery.engine.verdicts.design import Design, Guardrails
from apex_refinery.engine.verdicts.suite_verdict import decide_harm
from apex_refinery.engine.verdicts.verdict import Verdict, decide
from apex_refinery.repository.experiment_record import ExperimentRecord

COUNTS = ("passed", "failed", "errors")


def design_of(record: ExperimentRecord) -> Design:
    stated = record.design
    return Design(
        variants=tuple(record.variants),
        cases=tuple(case.id for case in record.cases),
        rounds=stated.rounds,
        regression_cases=tuple(case.id for case in record.cases if case.role == "regression"),
        target_cases=tuple(case.id for case in record.cases if case.target),
        objective=stated.objective,
        guardrails=Guardrails(**stated.guardrails),  # type: ignore[arg-type]
        grading=stated.grading,
        deterministic=stated.deterministic,
        judge_controls=stated.judge_controls,
        case_set=stated.case_set,
        stopping=stated.stopping,
        harm_only=tuple(case.id for case in record.cases if case.harm_only),
    )


def recomputed(record: ExperimentRecord) -> tuple[Verdict | None, str | None]:
    """What the trials show, and how the record's own statement differs from that, if it does."""
    rules = record.design.method
    if rules == 1 and record.design.stopping == "early":
        return None, "it names version 1 of the verdict rules, which cannot stop early"
    if rules == 1 and record.design.harm_test:
        return None, "it names version 1 of the verdict rules, which has no test for harm"
    try:
        played = design_of(record), record.trials, record.controls
        verdict = decide_harm(*played) if record.design.harm_test else decide(*played, rules)
    except (TypeError, ValueError, ArithmeticError) as error:
        return None, f"no verdict can be computed from it ({error})"
    for key in ("verdict", "winner", "leader"):
        if (stated := getattr(record, key)) != (computed := getattr(verdict, key)):
            return verdict, f"it states the {key} {stated}, and its trials give {computed}"
    for name, summary in verdict.variants.items():
        if any(getattr(record.variants[name], key) != getattr(summary, key) for key in COUNTS):
            return verdict, f"the counts that it states for {name} are not those of its trials"
    return verdict, None
