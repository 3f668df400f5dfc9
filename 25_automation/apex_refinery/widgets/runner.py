"""The `widget` runner: a variant's instructions, played by the widget's own back end and model."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from apex_refinery.common.errors import ApexError
from apex_refinery.common.validation import Fields, ValidationError, parse
from apex_refinery.engine.cases.case import Message
from apex_refinery.engine.errors import Halt, InfrastructureError
from apex_refinery.engine.runners.interface import (
    Estimate,
    RunnerContext,
    Task,
    Traits,
    TrialReply,
    TrialRunner,
    Variant,
)
from apex_refinery.engine.trial import NOT_REPORTED
from apex_refinery.engine.values import digest
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.repository import Repository
from apex_refinery.widgets import live
from apex_refinery.widgets.backends.files import FileBackend
from apex_refinery.widgets.environments import Environment, environment_of
from apex_refinery.widgets.tracked import Binding, Tracked, tracked_at
from apex_refinery.widgets.widget import NoReply, PlayRequest, WidgetEntry

Value = TypeVar("Value")
_NOT_ON_CLUSTER = (
    "A widget cannot run on a cluster: its back end is set up in the repository, "
    "and a live widget shows one variant at a time."
)


class _WidgetOptions(Fields):
    """There are none, because the subject's file says which widget it is."""

    kind: str


def make_widget_runner(options: Mapping[str, Any], context: RunnerContext) -> TrialRunner:
    parse(options, _WidgetOptions)
    unusable = partial(ValidationError, ())
    if not context.variants or context.root is None:
        raise unusable("a widget can only be the subject", "Use a model or an agent here.")
    repository = Repository(Worktree.containing(context.root))
    variants = [_tracked(it) for it in context.variants]
    accepted = tracked_at(repository, variants[0].binding.path_in(repository))
    if accepted is None or any(it.binding != accepted.binding for it in variants):
        raise unusable("a variant names another widget", "Leave `widget` in its front matter as it was.")
    environment = environment_of(repository, accepted.binding.env)
    if isinstance(environment.backend, FileBackend):
        runner = environment.backend.model_runner(accepted.binding.read_from(environment), context)
        runner.traits = runner.traits.replace(why_not_on_cluster=_NOT_ON_CLUSTER)
        return runner
    if any(it.settings for it in context.variants):
        raise unusable("this back end takes no `settings`", "Vary only the instructions or the model.")
    if environment.backend.plays_drafts:
        return _WidgetRunner(environment, accepted.binding, None)
    live.require_allowed(repository, accepted, variants)
    if context.launcher.mode != "live":
        raise unusable(
            f"{environment.name} can only play what is deployed, so each variant would be patched into it",
            "If a person accepts that, set `side_effects: live`. If its `play` takes instructions, "
            "set `plays_drafts: true` for the environment.",
        )
    return _WidgetRunner(environment, accepted.binding, live.LiveVariants(repository, environment, accepted))


class _WidgetRunner:
    def __init__(
        self, environment: Environment, binding: Binding, variants: live.LiveVariants | None
    ) -> None:
        self._environment, self._binding, self._live = environment, binding, variants
        self._entry: WidgetEntry | None = None
        caution = (
            f"Each variant is patched into {binding.label} in turn, and its users get that variant meanwhile."
        )
        self.traits = Traits(
            key_names=environment.backend.key_names,
            why_not_on_cluster=_NOT_ON_CLUSTER,
            identity=digest(environment.options),
            cautions=(caution,) if variants else (),
        )

    def estimate(self, task: Task) -> Estimate:
        return Estimate()

    async def run(self, task: Task) -> TrialReply:
        if task.files or any(turn.role == "system" for turn in task.turns):
            raise Halt("A widget takes no files and no system turns.", "Take them out of the cases.")
        text = _tracked(task.variant).instructions
        try:
            async with self._entry_for(text) as entry:
                return await self._converse(entry, task, None if self._live else text)
        except NoReply as error:
            raise InfrastructureError(f"{error.message} {error.remedy}", NOT_REPORTED) from None
        except ApexError as error:
            raise Halt(error.message, error.remedy) from None

    async def close(self) -> None:
        self._environment.backend.stop()
        if self._live:
            self._live.close()

    @asynccontextmanager
    async def _entry_for(self, text: str) -> AsyncIterator[WidgetEntry]:
        if self._live:
            async with self._live.deployed(text) as entry:
                yield entry
                await _in_thread(self._live.require_still_deployed, entry, text)
            return
        try:
            self._entry = self._entry or self._binding.read_from(self._environment).entry
        except NoReply as error:
            raise Halt(error.message, error.remedy) from None
        yield self._entry

    async def _converse(self, entry: WidgetEntry, task: Task, draft: str | None) -> TrialReply:
        turns, started = list[Message](), time.monotonic()
        for turn, following in zip(task.turns, (*task.turns[1:], None), strict=True):
            turns.append(turn)
            if turn.role == "user" and (following is None or following.role == "user"):
                request = PlayRequest(tuple(turns), task.variant.model, draft)
                reply = await _in_thread(self._environment.backend.play, entry, request)
                turns.append(Message("assistant", reply))
        return TrialReply(turns[-1].content, time.monotonic() - started, conversation=tuple(turns))


def _tracked(variant: Variant) -> Tracked:
    if variant.instructions_file is None:
        raise ApexError("A widget cannot be played without instructions.", "Leave `without_skill` out.")
    return Tracked.parse(
        f"A variant of {variant.instructions_file}", variant.files[variant.instructions_file]
    )


async def _in_thread(call: Callable[..., Value], *arguments: object) -> Value:
    """Uses a daemon thread. An executor's would make Ctrl-C wait for a slow reply."""
    future: Future[Value] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(call(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)
