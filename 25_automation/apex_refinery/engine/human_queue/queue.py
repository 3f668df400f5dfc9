"""The bundles in a run's folder, one file each. A run only adds them, and answering only rewrites them."""

import json
import secrets
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from apex_refinery.common.files import write_atomically
from apex_refinery.common.structs import Struct
from apex_refinery.engine.human_queue.prompts import Bundle, HumanPrompt, Vote, WaitingTrial
from apex_refinery.engine.scheduler.journal import damaged
from apex_refinery.engine.values import digest


def groups_of(waiting: Sequence[WaitingTrial]) -> Iterator[list[HumanPrompt]]:
    by_case: dict[tuple[int, str], list[WaitingTrial]] = {}
    for it in waiting:
        by_case.setdefault((it.prompt.round, it.prompt.case), []).append(it)
    for place in sorted(by_case):
        yield from _ready(by_case[place])


def _ready(same_case: list[WaitingTrial]) -> list[list[HumanPrompt]]:
    """A group is held back while another variant may still reach its checkpoint, unless all would be."""
    groups: dict[tuple[str, int, str], list[HumanPrompt]] = {}
    for prompt in (it.prompt for it in same_case):
        alone = prompt.variant if prompt.assignees else ""
        groups.setdefault((prompt.key, prompt.visit, alone), []).append(prompt)
    ordered = [groups[place] for place in sorted(groups)]
    return [group for group in ordered if not _awaits_another(group, same_case)] or ordered[:1]


def _awaits_another(group: list[HumanPrompt], same_case: list[WaitingTrial]) -> bool:
    first, present = group[0], {prompt.variant for prompt in group}
    coming = (it for it in same_case if it.prompt.variant not in present)
    return not first.assignees and any((first.key, first.visit) in it.ahead for it in coming)


Stored = TypeVar("Stored")


class _QueueState(Struct):
    # It orders blind prompts and names bundles, so neither can be worked out from the variants.
    seed: str
    awaited: list[str]


class Queue:
    def __init__(self, run_folder: Path) -> None:
        self._folder, self._state = run_folder / "bundles", run_folder / "awaited.json"

    def publish(self, waiting: Sequence[WaitingTrial]) -> int:
        """Returns how many bundles the run now awaits. One that was asked before stays as it is."""
        seed = self._read_state().seed
        _write(self._state, _QueueState(seed, []))
        asked = {prompt.id: bundle.id for bundle in self.bundles() for prompt in bundle.prompts}
        awaited = [id for group in groups_of(waiting) for id in self._ask(group, asked, seed)]
        _write(self._state, _QueueState(seed, list(dict.fromkeys(awaited))))
        return len(set(awaited))

    def bundles(self) -> list[Bundle]:
        """Every bundle that was ever asked, in the order of rounds and cases."""
        found = [_read(path, Bundle) for path in self._folder.glob("*.json")]
        return sorted(found, key=lambda it: (it.prompts[0].round, it.prompts[0].case, it.asked_at))

    def bundle(self, id: str) -> Bundle:
        return _read(self._folder / f"{id}.json", Bundle)

    def awaited(self) -> list[Bundle]:
        """The bundles on which the run last stopped. Some may have been answered since."""
        ids = set(self._read_state().awaited)
        return [bundle for bundle in self.bundles() if bundle.id in ids]

    def save(self, bundle: Bundle) -> None:
        _write(self._folder / f"{bundle.id}.json", bundle)

    def votes(self) -> dict[str, list[Vote]]:
        """By the prompt's id. No trial goes on before its whole bundle is answered."""
        return {
            prompt.id: [
                Vote(
                    it.answers[place].answer,
                    it.answers[place].comment,
                    it.by,
                    it.relayed_by,
                    round(max(0, it.at - bundle.asked_at), 1),
                )
                for it in bundle.responses[: prompt.voters]
            ]
            for bundle in self.bundles()
            if bundle.is_answered
            for place, prompt in enumerate(bundle.prompts)
        }

    def _ask(self, group: list[HumanPrompt], asked: dict[str, str], seed: str) -> Iterator[str]:
        yield from (asked[it.id] for it in group if it.id in asked)
        new = [it for it in group if it.id not in asked]
        if new:
            new.sort(key=lambda it: digest([seed, it.id]) if it.blind else it.variant)
            bundle = Bundle(f"ASK-{digest([seed, new])[:10]}", time.time(), tuple(new))
            self.save(bundle)
            yield bundle.id

    def _read_state(self) -> _QueueState:
        if not self._state.exists():
            return _QueueState(secrets.token_hex(16), [])
        return _read(self._state, _QueueState)


def _read(path: Path, kind: type[Stored]) -> Stored:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except ValueError as error:
        raise damaged(path, str(error)) from None


def _write(path: Path, value: Struct) -> None:
    write_atomically(path, json.dumps(msgspec.to_builtins(value)).encode(), durable=True)
