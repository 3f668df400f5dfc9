"""The `widget` runner: a variant's instructions, played by the widget's own back end and model."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import Any, TypeVar

from apex_refinery.common.background import BackgroundJob
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import Fields, ValidationError, json_value, parse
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
from apex_refinery.repository.policy.approvers import objections_to_person
from apex_refinery.repository.policy.policies import Policies
from apex_refinery.repository.policy.sections import changed_sections
from apex_refinery.repository.repository import Repository
from apex_refinery.widgets.backends.files import FileBackend
from apex_refinery.widgets.environments import Environment, environment_of
from apex_refinery.widgets.patches import PatchLock, PatchNote, recover, require_unchanged, with_line_ends_of
from apex_refinery.widgets.tracked import Binding, Tracked, require_storable, tracked_at
from apex_refinery.widgets.widget import NoReply, PlayRequest, Widget, WidgetEntry, fingerprint

Value = TypeVar("Value")
_NOT_ON_CLUSTER = (
    "A widget cannot run on a cluster: its back end is set up in the repository, "
    "and a live widget shows one variant at a time."
)


def _require_live_allowed(repository: Repository, accepted: Tracked, variants: Sequence[Tracked]) -> None:
    """A live patch changes what the widget's users get, so the policy for changes applies to it."""
    path = accepted.binding.path_in(repository)
    policy, remedy = Policies(repository.settings).of(path), "Try the variants in another environment."
    if policy.frozen:
        raise Refusal(f"{path} is frozen, and playing variants would patch it.", remedy)
    if policy.distinct_approver or policy.allowed_signers:
        wanted = "a second person's" if policy.distinct_approver else "a signed"
        raise Refusal(f"A patch of {path} needs {wanted} approval, which --allow-live does not give.", remedy)
    objections = objections_to_person(policy, repository.worktree.author(), ()) if policy.approvers else ()
    for objection in objections:
        problem = f"Playing variants would patch {path}, and {objection}."
        raise Refusal(problem, "Let an approver run it, or use another environment.")
    for variant in variants:
        before, after = ({path: it.text.encode()} for it in (accepted, variant))
        if locked := changed_sections(policy.locked_sections, before, after):
            raise Refusal(f"A variant would patch the locked section {', '.join(locked)} of {path}.", remedy)


class _LiveState(Struct):
    lock: PatchLock
    note: PatchNote
    deployed: Widget


class _LiveVariants:
    """For a back end that can only play what is deployed: it is patched with one variant at a time.

    Patches block the event loop, so that a cancellation cannot interrupt one.
    """

    def __init__(self, repository: Repository, environment: Environment, accepted: Tracked) -> None:
        self._worktree, self._environment, self._accepted = repository.worktree, environment, accepted
        self._changed = asyncio.Condition()
        self._playing = 0
        self._state: _LiveState | None = None
        self._failure: ApexError | None = None

    @asynccontextmanager
    async def deployed(self, text: str) -> AsyncIterator[WidgetEntry]:
        async with self._changed:
            await self._changed.wait_for(lambda: not self._playing or self._is_deployed(text))
            entry = self._deploy(text)
            self._playing += 1
            self._changed.notify_all()
        try:
            yield entry
        finally:
            self._playing -= 1
            async with self._changed:
                self._changed.notify_all()

    def require_still_deployed(self, entry: WidgetEntry, text: str) -> None:
        """A trial does not count if somebody changed the widget while it ran."""
        require_unchanged(self._accepted.binding, self._environment.backend.read(entry), fingerprint(text))

    def close(self) -> None:
        state, self._state = self._state, None
        if state:
            with closing(state.lock):
                if state.note.patches:
                    recover(state.lock, state.note, lambda message: None)

    def _is_deployed(self, text: str) -> bool:
        return self._state is not None and fingerprint(self._state.deployed.instructions) == fingerprint(text)

    def _deploy(self, text: str) -> WidgetEntry:
        """After a failure the deployed text is unknown, so every later trial fails too."""
        if self._failure:
            raise self._failure
        try:
            self._state = self._state or self._open()
            if not self._is_deployed(text):
                self._state = self._state.replace(deployed=self._patch(self._state, text))
            return self._state.deployed.entry
        except ApexError as error:
            self._failure = Refusal(error.message, error.remedy)
            raise self._failure from None

    def _patch(self, state: _LiveState, text: str) -> Widget:
        now, original = self._environment.backend.read(state.deployed.entry), state.note.original
        require_unchanged(self._accepted.binding, now, fingerprint(state.deployed.instructions))
        sent = original if fingerprint(text) == fingerprint(original) else with_line_ends_of(original, text)
        return state.lock.patch(state.note, self._environment, now, sent)

    def _open(self) -> _LiveState:
        binding = self._accepted.binding
        lock = PatchLock.on(self._worktree, binding).take_if_recovered()
        try:
            deployed = binding.read_from(self._environment)
            require_unchanged(binding, deployed, fingerprint(self._accepted.instructions))
            require_storable(self._environment, deployed.instructions)
        except BaseException:
            lock.close()
            raise
        note = PatchNote(binding, self._environment.options, deployed.instructions)
        return _LiveState(lock, note, deployed)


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
    _require_live_allowed(repository, accepted, variants)
    if context.launcher.mode != "live":
        raise unusable(
            f"{environment.name} can only play what is deployed, so each variant would be patched into it",
            "If a person accepts that, set `side_effects: live`. If its `play` takes instructions, "
            "set `plays_drafts: true` for the environment.",
        )
    return _WidgetRunner(environment, accepted.binding, _LiveVariants(repository, environment, accepted))


class _WidgetRunner:
    def __init__(self, environment: Environment, binding: Binding, variants: _LiveVariants | None) -> None:
        self._environment, self._binding, self._live = environment, binding, variants
        self._entry: WidgetEntry | None = None
        caution = (
            f"Each variant is patched into {binding.label} in turn, and its users get that variant meanwhile."
        )
        self.traits = Traits(
            key_names=environment.backend.key_names,
            why_not_on_cluster=_NOT_ON_CLUSTER,
            identity=digest(json_value(environment.options)),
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
    if (name := variant.instructions_file) is None:
        raise ApexError("A widget cannot be played without instructions.", "Leave `without_skill` out.")
    return Tracked.parse(f"A variant of {name}", variant.files[name])


async def _in_thread(call: Callable[..., Value], *arguments: object) -> Value:
    return await asyncio.wrap_future(BackgroundJob(call, *arguments))
