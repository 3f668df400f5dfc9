"""Refining a BPMN process. Most of its tools are the general ones, under a second name."""

from typing import Annotated

from apex_refinery.changes.promotion.promotion import Promoted, PromoteOptions
from apex_refinery.experiments import description
from apex_refinery.mcp.delegation import processes, provenance
from apex_refinery.mcp.tool import READS, Effects, Tool, ToolContext
from apex_refinery.mcp.tools import drafts, results, runs
from apex_refinery.processes.experiment import overview
from apex_refinery.repository.session import governed_checkout

_Process = Annotated[str, "A process's name, or the path of its .bpmn file."]
_SECOND_NAMES = {
    "list_experiments": "list_process_experiments",
    "create_experiment": "create_process_experiment",
    "update_experiment": "update_process_experiment",
    "start_experiment_run": "start_process_experiment_run",
    "get_experiment_run": "get_process_experiment_run",
    "select_experiment_winner": "select_process_experiment_winner",
    "stop_experiment": "stop_process_experiment",
}


def get_process_template(call: ToolContext, process: _Process) -> overview.Template:
    """A process as it stands: its hash, tasks, bound skills, faults, and the text of its two files."""
    return overview.overview(call.folder, process, call.notify, 0).template


def list_process_runs(
    call: ToolContext, process: _Process, limit: Annotated[int, {"minimum": 1}] = overview.RECENT
) -> overview.RecentRuns:
    """The newest trials of a process as it stands, with their failures, time and cost."""
    return overview.overview(call.folder, process, call.notify, limit).recent


def get_process_experiment(
    call: ToolContext, source: Annotated[str, "A draft's path, or a run's id."]
) -> description.Described:
    """A draft's text, or a run's state. A result adds its hashes, completion, chains, effort and cost."""
    root = governed_checkout(call.folder, call.notify)
    provenance.require_inside(root, root / source)
    return description.describe(root, source, call.notify)


def promote_process_experiment_winner(
    call: ToolContext,
    id: str,
    expected_experiment_hash: Annotated[str, "From get_process_experiment."],
    expected_process_hash: Annotated[str, "The `hash` from get_process_template."],
    idempotency_key: str,
) -> Promoted:
    """Apply the selected variant, and commit. Refused unless a person approved it and nothing has changed.

    An inactive process stays inactive.
    """
    options = PromoteOptions(expected_process_hash, None, (expected_experiment_hash,), idempotency_key)
    return processes.promote_winner(call.folder, id, options, call.notify)


TOOLS = (
    Tool(get_process_template, READS),
    Tool(list_process_runs, READS),
    Tool(get_process_experiment, READS),
    Tool(promote_process_experiment_winner, Effects(destructive=True, idempotent=True, open_world=True)),
    *(
        tool.replace(alias=_SECOND_NAMES[tool.name])
        for tool in (*drafts.TOOLS, *runs.TOOLS, *results.TOOLS)
        if tool.name in _SECOND_NAMES
    ),
)
