"""Planning a run, starting it in the background, and following it."""

import time
from collections.abc import Mapping
from typing import Annotated, TypedDict, Unpack

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.engine.projection import Projection
from apex_refinery.engine.scheduler.budget import Budget
from apex_refinery.engine.verdicts.power import Power
from apex_refinery.experiments import reports
from apex_refinery.experiments.reports import RunStatus
from apex_refinery.mcp.delegation import experiments
from apex_refinery.mcp.tool import READS, SPENDS, Effects, Tool, ToolContext

_SECONDS_BETWEEN_LOOKS = 0.5


class _Size(TypedDict, total=False):
    rounds: Annotated[int, "1, 5, 10 or 20."]
    trigger_cases: Annotated[bool, "False leaves them out, for a runner that is no agent."]


class Planned(Struct):
    skill: str
    hypothesis: str
    variants: dict[str, str]
    cases: int
    rounds: int
    trials: int
    budget: Budget
    projection: Mapping[str, Projection]
    reach: Power
    warnings: list[str]


class Runs(Struct):
    experiments: list[reports.ExperimentRow]


def plan_experiment(
    call: ToolContext, source: Annotated[str, "A draft's path, or a proposal's id."], **size: Unpack[_Size]
) -> Planned:
    """What an experiment would spend, and whether it could reach a verdict. Nothing runs."""
    plan = experiments.plan(call.folder, source, size, call.notify)
    experiment, design = plan.experiment, plan.experiment.design
    variants = {name: it.summary for name, it in plan.variants.items()}
    sizes = len(design.cases), design.rounds, design.trials
    outlook = experiment.spec.budget, experiment.projection, experiment.power
    return Planned(plan.target.name, plan.hypothesis, variants, *sizes, *outlook, plan.warnings)


def start_experiment_run(
    call: ToolContext,
    source: Annotated[str, "A draft's path, a proposal's id, or the id of a run to resume."],
    idempotency_key: Annotated[str | None, "A second start with this key returns the first run."] = None,
    **size: Unpack[_Size],
) -> RunStatus:
    """Start an experiment in the background, within the allowance. Follow it with get_experiment_run.

    It calls a model, and commits its result when it ends. The skill is not edited.
    """
    id = experiments.start(call.folder, source, size, idempotency_key, call.notify)
    return reports.status(call.folder, id, call.notify)


def get_experiment_run(
    call: ToolContext,
    id: str,
    wait_seconds: Annotated[
        float, "Wait this long for it to end.", {"minimum": 0, "maximum": limits.TOOL_WAIT_SECONDS}
    ] = 0,
) -> RunStatus:
    """How far a run is. Only the state `finished` has a verdict. `waiting` needs a person's answers."""
    deadline = time.monotonic() + wait_seconds
    status = reports.status(call.folder, id, call.notify)
    while status.state in ("running", "unfiled", "answered") and time.monotonic() < deadline:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        status = reports.status(call.folder, status.id, call.notify)
    return status


def stop_experiment(call: ToolContext, id: str) -> RunStatus:
    """Stop an agent's run. Its finished trials are kept, and start_experiment_run resumes it."""
    return experiments.stop(call.folder, id, call.notify)


def list_experiments(
    call: ToolContext, skill: Annotated[str | None, "Only this skill's or process's."] = None
) -> Runs:
    """List the runs in progress, and then the results."""
    return Runs(reports.list_runs(call.folder, call.notify, skill))


TOOLS = (
    Tool(plan_experiment, READS),
    Tool(start_experiment_run, SPENDS),
    Tool(get_experiment_run, READS),
    Tool(stop_experiment, Effects(idempotent=True)),
    Tool(list_experiments, READS),
)
