"""Refining a BPMN process, and relaying a person's answers and picks. Many tools are aliases."""

from typing import Annotated, Required, TypedDict

from apex_refinery.changes.promotion.promotion import Promoted, PromoteOptions
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.human_queue.prompts import HumanAnswer
from apex_refinery.experiments import blind_review, bundles
from apex_refinery.experiments.answers import Answered, Submission
from apex_refinery.mcp.delegation import changes, experiments, provenance
from apex_refinery.mcp.tool import READS, RECORDS, Effects, Tool, ToolContext
from apex_refinery.mcp.tools.experiments import TOOLS as GENERAL_TOOLS
from apex_refinery.processes.experiment import description, overview
from apex_refinery.processes.experiment.history import PastAnswer, history
from apex_refinery.repository.session import governed_checkout

_Process = Annotated[str, "A process's name, or the path of its .bpmn file."]
_ALIASES = {
    "list_experiments": "list_process_experiments",
    "create_experiment": "create_process_experiment",
    "update_experiment": "update_process_experiment",
    "start_experiment_run": "start_process_experiment_run",
    "get_experiment_run": "get_process_experiment_run",
    "select_experiment_winner": "select_process_experiment_winner",
    "stop_experiment": "stop_process_experiment",
}


def get_process_template(call: ToolContext, process: _Process) -> overview.Template:
    """A process as it stands: its hash, version and origin, tasks, bound skills, faults, and files."""
    return overview.overview(call.folder, process, call.notify, 0).template


def list_process_runs(
    call: ToolContext, process: _Process, limit: Annotated[int, {"minimum": 1}] = overview.RECENT
) -> overview.RecentRuns:
    """The newest trials of a process as it stands, with their failures, time and cost."""
    return overview.overview(call.folder, process, call.notify, limit).recent


def get_process_experiment(
    call: ToolContext, source: Annotated[str, "A draft's path, or a run's id."]
) -> description.Described:
    """A draft's text, or a run's state. A result adds its hashes, figures, and any promoted version."""
    root = governed_checkout(call.folder, call.notify)
    provenance.require_inside(root, root / source)
    return description.describe(root, source, call.notify)


class PromotedProcess(Promoted, kw_only=True):
    process: str
    process_hash: str | None


def promote_process_experiment_winner(
    call: ToolContext,
    id: str,
    expected_experiment_hash: Annotated[str, "From get_process_experiment."],
    expected_process_hash: Annotated[str, "From get_process_template."],
    idempotency_key: str,
) -> PromotedProcess:
    """Apply the selected variant, and commit. Refused unless a person approved it and nothing has changed.

    An inactive process stays inactive.
    """
    options = PromoteOptions(expected_process_hash, None, (expected_experiment_hash,), idempotency_key)
    promoted = changes.promote_winner(call.folder, id, options, call.notify)
    return PromotedProcess(**promoted.as_dict(), process=promoted.skill, process_hash=promoted.digest)


class _AnswerInput(TypedDict, total=False):
    label: Required[Annotated[str, "An item's label."]]
    answer: Required[
        Annotated[str, "One of its options, a JSON object if it has `sets`, or else the person's words."]
    ]
    comment: str


class _PickInput(TypedDict, total=False):
    number: Required[int]
    seal: Required[Annotated[str, "As the comparison gave it."]]
    choice: Required[Annotated[str, "An output's position from 1, or tie, or none."]]
    comment: str


class OpenBundles(Struct):
    groups: list[bundles.BundleView]
    """Those that wait, without their items."""
    history: list[PastAnswer]


class Comparisons(Struct):
    comparisons: list[blind_review.Sheet]
    next: int | None


def list_process_experiment_interactions(
    call: ToolContext, id: Annotated[str, "The run's id."]
) -> OpenBundles:
    """List the groups of prompts that wait for a person, and the run's decisions and refinements so far."""
    waiting = [it.replace(items=[]) for it in bundles.open_groups(call.folder, id, call.notify)]
    return OpenBundles(waiting, history(call.folder, id, call.notify))


def get_process_experiment_interaction_group(call: ToolContext, group_id: str) -> bundles.BundleView:
    """Every variant's prompt at one checkpoint. Show the user each in full, under its label."""
    return bundles.group(call.folder, group_id, call.notify)


def submit_process_experiment_interaction(
    call: ToolContext,
    group_id: str,
    answers: Annotated[list[_AnswerInput], "One for each item."],
    idempotency_key: Annotated[str, "A second submission with this key counts once."],
    person: Annotated[str | None, "Whose answers they are. The default is the git identity."] = None,
) -> Answered:
    """Pass on the user's own answers, never yours. They are recorded as relayed by you, and are final.

    A run that an agent started then goes on, within the allowance.
    """
    given = {it["label"]: HumanAnswer(it["answer"], it.get("comment", "")) for it in answers}
    if len(given) < len(answers):
        raise ApexError("An item is answered twice.", "Give one answer for each label.")
    submission = Submission(given, person, call.agent, idempotency_key)
    return experiments.relay_answers(call.folder, group_id, submission, call.notify)


def list_process_experiment_comparisons(
    call: ToolContext,
    id: str,
    first: Annotated[int, {"minimum": 1}] = 1,
    limit: Annotated[int, {"minimum": 1, "maximum": 20}] = 5,
) -> Comparisons:
    """A finished experiment's results side by side, one case and round each. They are blind until rated."""
    sheets = blind_review.sheets(call.folder, id, first, limit, call.notify)
    return Comparisons(sheets, sheets[-1].number + 1 if sheets[-1].number < sheets[-1].sheets else None)


def submit_process_experiment_review(
    call: ToolContext, id: str, picks: list[_PickInput]
) -> blind_review.FiledReview:
    """Commit the user's own picks among the comparisons, as relayed by you. They never enter the verdict."""
    given = [blind_review.Pick(**it) for it in picks]
    return blind_review.relay_review(call.folder, id, given, call.agent, call.notify)


def _for_a_process(tool: Tool) -> Tool:
    synonyms = {"process": "skill"} if "skill" in tool.input_schema["properties"] else {}
    return tool.replace(alias=_ALIASES[tool.name], synonyms=synonyms)


TOOLS = (
    Tool(get_process_template, READS),
    Tool(list_process_runs, READS),
    Tool(get_process_experiment, READS),
    Tool(
        promote_process_experiment_winner,
        Effects(destructive=True, idempotent=True, open_world=True),
        synonyms={"process_hash": "expected_process_hash", "experiment_hash": "expected_experiment_hash"},
    ),
    *(_for_a_process(it) for it in GENERAL_TOOLS if it.name in _ALIASES),
    Tool(list_process_experiment_interactions, READS),
    Tool(get_process_experiment_interaction_group, READS),
    Tool(submit_process_experiment_interaction, Effects(idempotent=True, open_world=True)),
    Tool(list_process_experiment_comparisons, READS),
    Tool(submit_process_experiment_review, RECORDS),
)
