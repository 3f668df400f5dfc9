"""What only a person can say, relayed: answers to the human tasks of a run, and blind picks."""

from typing import Annotated, Required, TypedDict

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.human_queue.prompts import HumanAnswer
from apex_refinery.experiments import answers as answering
from apex_refinery.experiments import blind_review, bundles
from apex_refinery.mcp.delegation import relayed_answers
from apex_refinery.mcp.tool import READS, RECORDS, Effects, Tool, ToolContext


class _AnswerInput(TypedDict, total=False):
    label: Required[Annotated[str, "An item's label."]]
    answer: Required[Annotated[str, "One of its options, or the person's words where it has none."]]
    comment: str


class _PickInput(TypedDict, total=False):
    number: Required[int]
    seal: Required[Annotated[str, "As the comparison gave it."]]
    choice: Required[Annotated[str, "An output's position from 1, or tie, or none."]]
    comment: str


class OpenBundles(Struct):
    groups: list[bundles.BundleView]
    """Without their items."""


class Comparisons(Struct):
    comparisons: list[blind_review.Sheet]
    next: int | None


def list_process_experiment_interactions(
    call: ToolContext, id: Annotated[str, "The run's id."]
) -> OpenBundles:
    """List the groups of prompts on which a run waits for a person."""
    return OpenBundles([it.replace(items=[]) for it in bundles.open_groups(call.folder, id, call.notify)])


def get_process_experiment_interaction_group(call: ToolContext, group_id: str) -> bundles.BundleView:
    """Every variant's prompt at one checkpoint. Show the user each in full, under its label."""
    return bundles.group(call.folder, group_id, call.notify)


def submit_process_experiment_interaction(
    call: ToolContext,
    group_id: str,
    answers: Annotated[list[_AnswerInput], "One for each item."],
    idempotency_key: Annotated[str, "A second submission with this key counts once."],
    person: Annotated[str | None, "Whose answers they are. The default is the git identity."] = None,
) -> answering.Answered:
    """Pass on the user's own answers, never yours. They are recorded as relayed by you, and are final.

    A run that an agent started then goes on, within the allowance.
    """
    given = {it["label"]: HumanAnswer(it["answer"], it.get("comment", "")) for it in answers}
    if len(given) < len(answers):
        raise ApexError("An item is answered twice.", "Give one answer for each label.")
    submission = answering.Submission(given, person, call.agent, idempotency_key)
    return relayed_answers.relay_answers(call.folder, group_id, submission, call.notify)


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


TOOLS = (
    Tool(list_process_experiment_interactions, READS),
    Tool(get_process_experiment_interaction_group, READS),
    Tool(submit_process_experiment_interaction, Effects(idempotent=True, open_world=True)),
    Tool(list_process_experiment_comparisons, READS),
    Tool(submit_process_experiment_review, RECORDS),
)
