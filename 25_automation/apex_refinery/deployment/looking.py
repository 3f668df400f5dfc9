"""`apex widget list`, `show` and `play`. They change nothing."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.store.session import Notify
from apex_refinery.subjects.edits import unified_diff
from apex_refinery.trials.cases.case import Turn
from apex_refinery.widgets.environments import Environment, environment_of
from apex_refinery.widgets.patching import how_to_mend
from apex_refinery.widgets.tracked import Binding, Tracked, accepted_at
from apex_refinery.widgets.widget import Entry, Play, Widget, fingerprint

State = Literal["ungoverned", "accepted", "drifted", "unrecorded"]


class Address(NamedTuple):
    """What a user typed."""

    env: str | None
    site: str
    id: str


class Row(NamedTuple):
    id: str
    title: str
    storage_id: str
    owner: str
    state: State


class Listed(NamedTuple):
    env: str
    site: str
    widgets: list[Row]


class Shown(NamedTuple):
    env: str
    id: str
    title: str
    storage_id: str
    owner: str
    config: dict[str, Any]
    hash: str
    plays_drafts: bool
    subject: str
    """The tracked file that governs it, or would."""
    state: State
    diff: str
    """From the accepted instructions to the deployed ones."""
    remedy: str | None


class Played(NamedTuple):
    id: str
    model: str | None
    reply: str


class Found(NamedTuple):
    inspection: Inspection
    environment: Environment
    widget: Widget

    @property
    def binding(self) -> Binding:
        return Binding.of(self.environment, self.widget.entry)

    @property
    def path(self) -> str:
        return self.binding.path_in(self.inspection.repository)

    @property
    def accepted(self) -> Tracked | None:
        return accepted_at(self.inspection.repository, self.path)

    @property
    def state(self) -> State:
        if (accepted := self.accepted) is None:
            return "unrecorded" if (self.inspection.repository.root / self.path).exists() else "ungoverned"
        agrees = fingerprint(accepted.instructions) == fingerprint(self.widget.instructions)
        return "accepted" if agrees else "drifted"


@contextmanager
def finding(folder: Path, address: Address, notify: Notify, *, to_write: bool = False) -> Iterator[Found]:
    with inspecting(folder, notify, to_write=to_write) as inspection:
        environment = environment_of(inspection.repository, address.env)
        yield Found(inspection, environment, environment.find(address.site, address.id))


def list_widgets(folder: Path, env: str | None, site: str, notify: Notify) -> Listed:
    with inspecting(folder, notify) as inspection:
        environment = environment_of(inspection.repository, env)
        return Listed(
            environment.name, site, [_row(inspection, environment, it) for it in environment.entries(site)]
        )


def show(folder: Path, address: Address, notify: Notify) -> Shown:
    with finding(folder, address, notify) as found:
        return shown(found)


def shown(found: Found) -> Shown:
    environment, widget, state = found.environment, found.widget, found.state
    accepted, scrubber = found.accepted, environment.scrubber
    texts = (accepted.instructions, widget.instructions) if accepted and state == "drifted" else None
    return Shown(
        environment.name,
        *_described(environment, widget.entry),
        config=scrubber.document(json.loads(json.dumps(widget.config, default=str))),
        hash=fingerprint(widget.instructions),
        plays_drafts=environment.backend.plays_drafts,
        subject=found.path,
        state=state,
        diff=scrubber.text(_diff(*texts)) if texts else "",
        remedy=_remedy(found, state),
    )


def play(folder: Path, address: Address, turns: Sequence[Turn], model: str | None, notify: Notify) -> Played:
    with finding(folder, address, notify) as (_, environment, widget):
        reply = environment.backend.play(widget.entry, Play(turns, model))
        return Played(widget.entry.id, model or widget.model, environment.scrubber.without_keys(reply))


def _row(inspection: Inspection, environment: Environment, entry: Entry) -> Row:
    """Only a governed widget is read, to look for drift."""
    repository = inspection.repository
    is_governed = (repository.root / Binding.of(environment, entry).path_in(repository)).exists()
    state = (
        Found(inspection, environment, environment.backend.read(entry)).state if is_governed else "ungoverned"
    )
    return Row(*_described(environment, entry), state)


def _described(environment: Environment, entry: Entry) -> tuple[str, str, str, str]:
    clean = environment.scrubber.without_keys
    return clean(entry.id), clean(entry.title), clean(entry.storage_id), entry.owner


def _diff(accepted: str, deployed: str) -> str:
    before, after = (f"{it.strip()}\n".replace("\r\n", "\n").encode() for it in (accepted, deployed))
    return "".join(["--- accepted\n+++ deployed\n", *list(unified_diff("", before, after))[2:]])


def _remedy(found: Found, state: State) -> str | None:
    return {
        "ungoverned": f"To propose, test and promote changes to it, run `{found.binding.command('adopt')}`.",
        "unrecorded": f"No record accepts {found.path} as it is. Run `apex check`.",
        "drifted": how_to_mend(found.binding),
    }.get(state)
