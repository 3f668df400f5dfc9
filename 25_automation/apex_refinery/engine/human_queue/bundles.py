"""Grouping the prompts of waiting trials, so that a person sees all variants together."""

from collections.abc import Iterator, Sequence

from apex_refinery.engine.human_queue.prompts import HumanPrompt, Parked


def groups_of(parked: Sequence[Parked]) -> Iterator[list[HumanPrompt]]:
    by_case: dict[tuple[int, str], list[Parked]] = {}
    for it in parked:
        by_case.setdefault((it.prompt.round, it.prompt.case), []).append(it)
    for place in sorted(by_case):
        yield from _ready(by_case[place])


def _ready(same_case: list[Parked]) -> list[list[HumanPrompt]]:
    """A group is held back while another variant may still reach its checkpoint, unless all would be."""
    groups: dict[tuple[str, int, str], list[HumanPrompt]] = {}
    for prompt in (it.prompt for it in same_case):
        groups.setdefault((prompt.key, prompt.visit, prompt.variant * bool(prompt.assignees)), []).append(
            prompt
        )
    ordered = [groups[place] for place in sorted(groups)]
    return [group for group in ordered if not _awaits_another(group, same_case)] or ordered[:1]


def _awaits_another(group: list[HumanPrompt], same_case: list[Parked]) -> bool:
    first, present = group[0], {prompt.variant for prompt in group}
    coming = (it for it in same_case if it.prompt.variant not in present)
    return not first.assignees and any((first.key, first.visit) in it.ahead for it in coming)
