"""Designing an experiment. Nothing here runs one."""

from typing import Annotated, Literal, Required, TypedDict, Unpack

from apex_refinery.engine.verdicts.design import Grading, Objective
from apex_refinery.experiments.drafts import Drafted
from apex_refinery.mcp.delegation import experiments
from apex_refinery.mcp.delegation.bounds import SAMPLING_SETTINGS
from apex_refinery.mcp.tool import READS, RECORDS, Effects, Skill, Tool, ToolContext


class _SelectorInput(TypedDict, total=False):
    path: Annotated[str, "A dot path into JSON output, or into a process's data."]
    artifact: Annotated[str, "A process's artifact."]
    version: Annotated[str, "Of that: last, a number, or sha256:HASH."]


class _InteractionInput(TypedDict, total=False):
    mode: Required[Literal["scripted", "ai", "grouped"]]
    blind: Annotated[bool, "For grouped."]
    runner: Annotated[str, "For ai: a name from get_allowance."]
    personas: Annotated[list[str], "For ai: one for each voter."]


class _VariantInput(TypedDict, total=False):
    proposal: Annotated[str, "The skill with this proposal's edit."]
    append: Annotated[str, "The skill with this paragraph added."]
    path: Annotated[str, "An edited copy of the skill, from the git root."]
    files: Annotated[dict[str, str], "The whole new text of some of its files, by name."]
    without_skill: bool
    selector: _SelectorInput
    model: Annotated[str, "That of a named runner."]
    settings: Annotated[dict[str, str | float], f"Of {', '.join(SAMPLING_SETTINGS)}."]


class _GuardrailsInput(TypedDict, total=False):
    max_token_increase: Annotated[str, "Such as 20%."]
    max_cost_increase: str
    max_duration_increase: str
    min_pass_rate: str
    max_broken_cases: int


class _DesignInput(TypedDict, total=False):
    cases: Annotated[str, "A case file, from the git root. The default is the skill's own cases."]
    runner: Annotated[str, "A name from get_allowance."]
    judge: Annotated[str, "A name from get_allowance, for llm-rubric checks."]
    rounds: Annotated[int, "1, 5, 10 or 20, or another number with rounds_reason."]
    rounds_reason: str
    objective: Objective
    guardrails: _GuardrailsInput
    grading: Grading
    selector: _SelectorInput
    interactions: Annotated[dict[str, _InteractionInput], "For a process: a mode for each human task's key."]
    split: Literal["all", "tuning", "held_out"]
    trigger_cases: Annotated[bool, "False leaves them out, for a runner that is no agent."]


_Hypothesis = Annotated[str, "If this changes, then that follows."]
_Variants = Annotated[
    list[_VariantInput], "One to four. They become B to E, and A is the skill as it stands."
]


def get_allowance(call: ToolContext) -> experiments.Offer:
    """The runners that you may name, and what is left of the allowance for all agents' runs."""
    return experiments.offer(call.folder, call.notify)


def create_experiment(
    call: ToolContext,
    skill: Skill,
    hypothesis: _Hypothesis,
    variants: _Variants,
    **design: Unpack[_DesignInput],
) -> Drafted:
    """Draft an experiment file that compares variants of a skill or process. Nothing runs.

    A draft with the same hypothesis is returned unchanged instead. To try one proposal you need no draft.
    """
    fields = {"hypothesis": hypothesis, "variants": variants, **design}
    return experiments.create(call.folder, skill, fields, call.notify)


def update_experiment(
    call: ToolContext,
    path: Annotated[str, "As create_experiment gave it."],
    hypothesis: _Hypothesis | None = None,
    variants: _Variants | None = None,
    **design: Unpack[_DesignInput],
) -> Drafted:
    """Replace the given fields of a draft, and keep the others. Nothing runs."""
    fields = {"hypothesis": hypothesis, "variants": variants, **design}
    return experiments.update(
        call.folder, path, {key: it for key, it in fields.items() if it is not None}, call.notify
    )


TOOLS = (
    Tool(get_allowance, READS),
    Tool(create_experiment, RECORDS),
    Tool(update_experiment, Effects(destructive=True, idempotent=True)),
)
