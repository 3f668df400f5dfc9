"""Playing variants on a back end that can only play what is deployed: one variant at a time."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing

from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.repository.policy.approvers import objections_to_person
from apex_refinery.repository.policy.policies import Policies
from apex_refinery.repository.policy.sections import changed_sections
from apex_refinery.repository.repository import Repository
from apex_refinery.widgets.environments import Environment
from apex_refinery.widgets.patch_lock import PatchLock, PatchNote
from apex_refinery.widgets.patches import require_unchanged, with_line_ends_of
from apex_refinery.widgets.recovery import settle
from apex_refinery.widgets.tracked import Tracked, require_storable
from apex_refinery.widgets.widget import Widget, WidgetEntry, fingerprint


def require_allowed(repository: Repository, accepted: Tracked, variants: Sequence[Tracked]) -> None:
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


class LiveVariants:
    """Patches block the event loop, so that a cancellation cannot interrupt one."""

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
                    settle(state.lock, state.note, lambda message: None)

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
        return _LiveState(
            lock, PatchNote(binding, self._environment.options, deployed.instructions), deployed
        )
