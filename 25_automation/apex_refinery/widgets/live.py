"""Playing variants on a back end that can only play what is deployed: one variant at a time."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing

from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.repository.policy.approvers import objections_to_person
from apex_refinery.repository.policy.policies import Policies
from apex_refinery.repository.policy.sections import changed_sections
from apex_refinery.repository.repository import Repository
from apex_refinery.widgets.environments import Environment
from apex_refinery.widgets.holds import PatchLock, PatchNote
from apex_refinery.widgets.patches import require_unchanged, with_line_ends_of
from apex_refinery.widgets.recovery import settle
from apex_refinery.widgets.tracked import Tracked, require_storable
from apex_refinery.widgets.widget import Widget, WidgetEntry, fingerprint


def require_allowed(repository: Repository, accepted: Tracked, variants: Sequence[Tracked]) -> None:
    """A live patch changes what the widget's users get, so what the policy forbids holds here too."""
    path = accepted.binding.path_in(repository)
    policy, remedy = Policies(repository.settings).of(path), "Try the variants in another environment."
    if policy.frozen:
        raise Refusal(f"{path} is frozen, and playing variants would patch it.", remedy)
    if policy.distinct_approver or policy.allowed_signers:
        wanted = "a second person's" if policy.distinct_approver else "a signed"
        raise Refusal(f"A patch of {path} needs {wanted} approval, and --allow-live is none.", remedy)
    for objection in (
        objections_to_person(policy, repository.worktree.author(), ()) if policy.approvers else ()
    ):
        raise Refusal(
            f"Playing variants would patch {path}, and {objection}.",
            "Let an approver run it, or use another environment.",
        )
    for variant in variants:
        before, after = ({path: it.text.encode()} for it in (accepted, variant))
        if locked := changed_sections(policy.locked_sections, before, after):
            raise Refusal(f"A variant would patch the locked section {', '.join(locked)} of {path}.", remedy)


class LiveVariants:
    """Patches are made in the event loop itself, so that no cancellation can come in the middle of one."""

    def __init__(self, repository: Repository, environment: Environment, accepted: Tracked) -> None:
        self._worktree, self._environment, self._accepted = repository.worktree, environment, accepted
        self._changed = asyncio.Condition()
        self._playing = 0
        self._state: tuple[PatchLock, PatchNote, Widget] | None = None
        self._failure: ApexError | None = None

    @asynccontextmanager
    async def showing(self, text: str) -> AsyncIterator[WidgetEntry]:
        async with self._changed:
            await self._changed.wait_for(lambda: not self._playing or self._shows(text))
            entry = self._show(text)
            self._playing += 1
            self._changed.notify_all()
        try:
            yield entry
        finally:
            self._playing -= 1
            async with self._changed:
                self._changed.notify_all()

    def require_showing(self, entry: WidgetEntry, text: str) -> None:
        """After a trial, which says nothing of its variant if somebody changed the widget meanwhile."""
        require_unchanged(self._accepted.binding, self._environment.backend.read(entry), fingerprint(text))

    def close(self) -> None:
        state, self._state = self._state, None
        if state:
            with closing(state[0]) as hold:
                if state[1].patches:
                    settle(hold, state[1], lambda note: None)

    def _shows(self, text: str) -> bool:
        return self._state is not None and fingerprint(self._state[2].instructions) == fingerprint(text)

    def _show(self, text: str) -> WidgetEntry:
        """After one failure nothing says what is deployed, so every later trial fails with it."""
        if self._failure:
            raise self._failure
        try:
            hold, note, deployed = self._state = self._state or self._open()
            if not self._shows(text):
                self._state = hold, note, self._patched(hold, note, deployed, text)
            return deployed.entry
        except ApexError as error:
            self._failure = Refusal(error.message, error.remedy)
            raise self._failure from None

    def _patched(self, hold: PatchLock, note: PatchNote, deployed: Widget, text: str) -> Widget:
        now = self._environment.backend.read(deployed.entry)
        require_unchanged(self._accepted.binding, now, fingerprint(deployed.instructions))
        is_original = fingerprint(text) == fingerprint(note.original)
        sent = note.original if is_original else with_line_ends_of(note.original, text)
        return hold.put(note, self._environment, now, sent)

    def _open(self) -> tuple[PatchLock, PatchNote, Widget]:
        binding = self._accepted.binding
        hold = PatchLock.on(self._worktree, binding).take_afresh()
        try:
            deployed = binding.read_from(self._environment)
            require_unchanged(binding, deployed, fingerprint(self._accepted.instructions))
            require_storable(self._environment, deployed.instructions)
        except BaseException:
            hold.close()
            raise
        return hold, PatchNote(binding.as_dict(), self._environment.options, deployed.instructions), deployed
