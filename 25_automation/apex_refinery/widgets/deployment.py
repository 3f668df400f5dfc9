"""Promoting or rolling back a widget's instructions also patches its back end."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from apex_refinery.changes.promotion.rewrites import require_own_work_safe
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.repository.changes import ChangeDraft
from apex_refinery.repository.deployment import Rollout
from apex_refinery.repository.transaction import Rewrite
from apex_refinery.widgets.backends.files import FileBackend
from apex_refinery.widgets.environments import environment_of
from apex_refinery.widgets.patches import PatchLock, PatchNote, recover, require_unchanged, with_line_ends_of
from apex_refinery.widgets.tracked import Binding, parse_at
from apex_refinery.widgets.widget import Widget, fingerprint


@contextmanager
def deploy(rollout: Rollout) -> Iterator[None]:
    """Adds the patch to the rollout's draft, which the caller saves meanwhile."""
    repository, subject, draft = rollout.workspace.repository, rollout.before.subject, rollout.draft
    old, new = (
        parse_at(repository, subject.path, it.files.get(subject.entry_name, b""))
        for it in (rollout.before.content, rollout.after)
    )
    binding, environment = new.binding, environment_of(repository, new.binding.env)

    def read() -> tuple[Widget, str]:
        """The deployed widget, if nobody else has changed it, and the text to send."""
        deployed = binding.read_from(environment)
        require_unchanged(binding, deployed, fingerprint(old.instructions), fingerprint(new.instructions))
        return deployed, with_line_ends_of(deployed.instructions, new.instructions)

    if isinstance(environment.backend, FileBackend):
        _add_rewrite(rollout, environment.backend, *read())
        yield
        return
    _require_prior_approval(draft, binding)
    if rollout.dry_run:
        read()
        yield
        return
    with closing(PatchLock.on(repository.worktree, binding).take_if_recovered()) as lock:
        original, text = read()
        note = PatchNote(binding, environment.options, original.instructions, is_live=False)
        note.ours, checks = [fingerprint(text)], draft.verify

        def verify_then_patch() -> None:
            """Runs just before the commit, so that only what passed every check is deployed."""
            checks()
            deployed, text = read()
            if deployed.instructions != text:
                lock.patch(note, environment, deployed, text)

        draft.verify = verify_then_patch
        with _undone_on_failure(lock, note):
            yield
    rollout.notify(f"{binding.label} is patched, and reads back as accepted.")


def _add_rewrite(rollout: Rollout, files: FileBackend, widget: Widget, text: str) -> None:
    if widget.instructions != text:
        path, draft = widget.entry.storage_id, rollout.draft
        if rollout.commit:
            require_own_work_safe(rollout.workspace, (), [path])
        draft.edits = {**draft.edits, path: Rewrite(files.patched(widget, text), widget.revision)}


def _require_prior_approval(draft: ChangeDraft, binding: Binding) -> None:
    if any(record.kind == "approval" for record in draft.records):
        raise Refusal(
            f"Approval is left to the git host, but {binding.label} would change before any review.",
            f"A person approves it first: `apex approve {draft.accepts[0].proposal}"
            f"{' --rollback' * (draft.action == 'rollback')}`.",
        )


@contextmanager
def _undone_on_failure(lock: PatchLock, note: PatchNote) -> Iterator[None]:
    lock.write(note)
    try:
        yield
    except BaseException as error:
        if not note.patches:
            lock.delete_note()
            raise
        try:
            recover(lock, note, lambda message: None)
        except ApexError as failure:
            cause = f"{error.message} " if isinstance(error, ApexError) else ""
            raise type(failure)(cause + failure.message, failure.remedy) from None
        raise
    lock.delete_note()
