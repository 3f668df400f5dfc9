"""Reading a finished experiment, and choosing from it."""

from typing import Annotated, Any

from apex_refinery.common.errors import Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.engine.verdicts.verdict import Verdict
from apex_refinery.experiments import reports, selection
from apex_refinery.experiments.stored_rows import trial_row
from apex_refinery.mcp.tool import READS, RECORDS, Tool, ToolContext
from apex_refinery.repository.experiment_record import RecordedCase


class ExperimentReport(Struct):
    id: str
    path: str
    hypothesis: str
    variants: dict[str, dict[str, str | None]]
    result: Verdict
    warnings: list[str]
    held_out_uses: int
    selections: list[str]
    ratings: tuple[reports.FiledRating, ...]


class CaseTrials(Struct):
    case: RecordedCase
    trials: list[dict[str, Any]]


def get_experiment_report(call: ToolContext, id: str) -> ExperimentReport:
    """A finished experiment's verdict and figures. Only a `winner` is evidence: a `leader` is not."""
    result = reports.report(call.folder, id, call.notify)
    return ExperimentReport(
        id=result.record.id,
        path=result.path,
        hypothesis=result.record.hypothesis,
        variants={name: variant.overview() for name, variant in result.record.variants.items()},
        result=result.verdict,
        warnings=result.record.warnings,
        held_out_uses=result.record.held_out_uses,
        selections=result.selections,
        ratings=result.ratings,
    )


def get_experiment_case(call: ToolContext, id: str, case: str) -> CaseTrials:
    """Each variant's outputs and check results on one case of a finished experiment."""
    result = reports.report(call.folder, id, call.notify)
    return CaseTrials(
        reports.case_of(result, case), [trial_row(it) for it in result.record.trials if it.case == case]
    )


def select_experiment_winner(
    call: ToolContext,
    id: str,
    variant: str,
    reason: str,
    failure: Annotated[str | None, "What went wrong, for the proposal that is filed."] = None,
    root_cause: Annotated[str | None, "Why. Approval needs it."] = None,
    regression_test: Annotated[str | None, "The default is the target cases."] = None,
    no_regression_test: Annotated[str | None, "Why none applies."] = None,
) -> selection.Selected:
    """Recommend the variant that the evidence favours, and file its proposal. This approves nothing."""
    choice = selection.Choice(variant, reason, None, failure, root_cause, regression_test, no_regression_test)
    try:
        return selection.select(call.folder, id, choice, call.notify)
    except Refusal as refusal:
        if "--override-reason" in refusal.remedy:
            refusal.remedy = "Only a person chooses against the evidence, with `apex experiment select`."
        raise


TOOLS = (
    Tool(get_experiment_report, READS),
    Tool(get_experiment_case, READS),
    Tool(select_experiment_winner, RECORDS),
)
