"""The operations of `apex widget`. Promotion and rollback are the usual ones, with `deployment`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from apex_refinery.common.errors import Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import Message
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.edits import unified_diff
from apex_refinery.repository.workspace import Workspace, open_workspace
from apex_refinery.widgets.environments import Environment, environment_of
from apex_refinery.widgets.patches import drift_remedy
from apex_refinery.widgets.tracked import Binding, Tracked, accepted_at
from apex_refinery.widgets.widget import PlayRequest, Widget, WidgetEntry, fingerprint

State = Literal["ungoverned", "accepted", "drifted", "unrecorded"]


class WidgetAddress(Struct):
    """What a user typed."""

    env: str | None
    site: str
    id: str


class WidgetRow(Struct):
    id: str
    title: str
    storage_id: str
    owner: str
    state: State


class WidgetList(Struct):
    env: str
    site: str
    widgets: list[WidgetRow]


class ShownWidget(Struct):
    env: str
    id: str
    title: str
    storage_id: str
    owner: str
    config: dict[str, Any]
    hash: str
    plays_drafts: bool
    subject: str
    """The path of its tracked file, which exists once it is adopted."""
    state: State
    diff: str
    """From the accepted instructions to the deployed ones."""
    remedy: str | None


class PlayedWidget(Struct):
    id: str
    model: str | None
    reply: str


class FoundWidget(Struct):
    workspace: Workspace
    environment: Environment
    widget: Widget

    @property
    def binding(self) -> Binding:
        return Binding.of(self.environment, self.widget.entry)

    @property
    def path(self) -> str:
        return self.binding.path_in(self.workspace.repository)

    @property
    def accepted(self) -> Tracked | None:
        return accepted_at(self.workspace.repository, self.path)

    @property
    def state(self) -> State:
        if (accepted := self.accepted) is None:
            return "unrecorded" if (self.workspace.repository.root / self.path).exists() else "ungoverned"
        agrees = fingerprint(accepted.instructions) == fingerprint(self.widget.instructions)
        return "accepted" if agrees else "drifted"

    def require_accepted(self) -> Tracked:
        if (accepted := self.accepted) is None:
            raise Refusal(f"No instructions are accepted for {self.binding.label}.", str(_remedy(self)))
        return accepted


@contextmanager
def finding(
    folder: Path, address: WidgetAddress, notify: Notify, *, to_write: bool = False
) -> Iterator[FoundWidget]:
    with open_workspace(folder, notify, to_write=to_write) as workspace:
        environment = environment_of(workspace.repository, address.env)
        yield FoundWidget(workspace, environment, environment.find(address.site, address.id))


def list_widgets(folder: Path, env: str | None, site: str, notify: Notify) -> WidgetList:
    with open_workspace(folder, notify) as workspace:
        environment = environment_of(workspace.repository, env)
        return WidgetList(
            environment.name, site, [_row(workspace, environment, it) for it in environment.entries(site)]
        )


def show(folder: Path, address: WidgetAddress, notify: Notify) -> ShownWidget:
    with finding(folder, address, notify) as found:
        state, accepted, remedy = found.state, found.accepted, _remedy(found)
    environment, widget, scrubber = found.environment, found.widget, found.environment.scrubber
    texts = (accepted.instructions, widget.instructions) if accepted and state == "drifted" else None
    return ShownWidget(
        environment.name,
        *_described(environment, widget.entry),
        config=scrubber.document(json.loads(json.dumps(widget.config, default=str))),
        hash=fingerprint(widget.instructions),
        plays_drafts=environment.backend.plays_drafts,
        subject=found.path,
        state=state,
        diff=scrubber.text(_diff(*texts)) if texts else "",
        remedy=remedy,
    )


def play(
    folder: Path, address: WidgetAddress, turns: Sequence[Message], model: str | None, notify: Notify
) -> PlayedWidget:
    with finding(folder, address, notify) as found:
        environment, widget = found.environment, found.widget
        reply = environment.backend.play(widget.entry, PlayRequest(turns, model))
        return PlayedWidget(widget.entry.id, model or widget.model, environment.scrubber.without_keys(reply))


def _row(workspace: Workspace, environment: Environment, entry: WidgetEntry) -> WidgetRow:
    """Only a governed widget is read, to look for drift."""
    repository = workspace.repository
    is_governed = (repository.root / Binding.of(environment, entry).path_in(repository)).exists()
    found = FoundWidget(workspace, environment, environment.backend.read(entry)) if is_governed else None
    return WidgetRow(*_described(environment, entry), found.state if found else "ungoverned")


def _described(environment: Environment, entry: WidgetEntry) -> tuple[str, str, str, str]:
    clean = environment.scrubber.without_keys
    return clean(entry.id), clean(entry.title), clean(entry.storage_id), entry.owner


def _diff(accepted: str, deployed: str) -> str:
    before, after = (f"{it.strip()}\n".replace("\r\n", "\n").encode() for it in (accepted, deployed))
    return "".join(["--- accepted\n+++ deployed\n", *list(unified_diff("", before, after))[2:]])


def _remedy(found: FoundWidget) -> str | None:
    return {
        "ungoverned": f"To propose, test and promote changes to it, run `{found.binding.command('adopt')}`.",
        "unrecorded": f"No record accepts {found.path} as it is. Run `apex check`.",
        "drifted": drift_remedy(found.binding),
    }.get(found.state)
