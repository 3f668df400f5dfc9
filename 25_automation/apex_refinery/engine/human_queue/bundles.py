"""From the prompts at which trials wait to the groups that people are shown."""

from collections.abc import Iterator, Sequence

from apex_refinery.engine.human_queue.prompts import HumanPrompt, Parked


def groups_of(parked: Sequence[Parked]) -> Iterator[list[HumanPrompt]]:
    line_ups: dict[tuple[int, str], list[Parked]] = {}
    for it in parked:
        line_ups.setdefault((it.prompt.round, it.prompt.case), []).append(it)
    for place in sorted(line_ups):
        yield from _ready(line_ups[place])


def _ready(line_up: list[Parked]) -> list[list[HumanPrompt]]:
    """A group waits for a variant that is still on its way there, unless each would wait for another."""
    groups: dict[tuple[str, int, str], list[HumanPrompt]] = {}
    for prompt in (it.prompt for it in line_up):
        groups.setdefault((prompt.key, prompt.visit, prompt.variant * bool(prompt.assignees)), []).append(
            prompt
        )
    ordered = [groups[place] for place in sorted(groups)]
    return [group for group in ordered if not _awaits_another(group, line_up)] or ordered[:1]


def _awaits_another(group: list[HumanPrompt], line_up: list[Parked]) -> bool:
    first, present = group[0], {prompt.variant for prompt in group}
    coming = (it for it in line_up if it.prompt.variant not in present)
    return not first.assignees and any((first.key, first.visit) in it.ahead for it in coming)
