"""Promoting or rolling back a widget's instructions also patches its back end."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from apex_refinery.changes.promotion.rewrites import require_own_work_safe
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.repository.changes import ChangeDraft
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.candidate import Candidate
from apex_refinery.repository.subjects.past import SubjectVersion
from apex_refinery.repository.transaction import Rewrite
from apex_refinery.repository.workspace import Workspace
from apex_refinery.widgets.backends.files import FileBackend
from apex_refinery.widgets.environments import Environment, environment_of
from apex_refinery.widgets.patches import PatchLock, PatchNote, require_unchanged, with_line_ends_of
from apex_refinery.widgets.recovery import recover
from apex_refinery.widgets.tracked import Binding, parse_at
from apex_refinery.widgets.widget import Widget, fingerprint


class Deployment(Struct):
    workspace: Workspace
    environment: Environment
    binding: Binding
    before: str
    after: str

    @classmethod
    def of(cls, workspace: Workspace, before: SubjectVersion, after: Candidate) -> "Deployment":
        repository, subject = workspace.repository, before.subject
        old, new = (
            parse_at(repository, subject.path, it.files.get(subject.entry_name, b""))
            for it in (before.content, after)
        )
        environment = environment_of(repository, new.binding.env)
        return cls(workspace, environment, new.binding, old.instructions, new.instructions)

    def read(self) -> tuple[Widget, str]:
        """The deployed widget, if nobody else has changed it, and the text to send."""
        deployed = self.binding.read_from(self.environment)
        require_unchanged(self.binding, deployed, fingerprint(self.before), fingerprint(self.after))
        return deployed, with_line_ends_of(deployed.instructions, self.after)

    @contextmanager
    def alongside(self, draft: ChangeDraft, notify: Notify, *, commit: bool, dry_run: bool) -> Iterator[None]:
        """Adds the patch to `draft`, which the caller saves meanwhile."""
        if isinstance(files := self.environment.backend, FileBackend):
            self._add_rewrite(files, draft, commit=commit)
            yield
            return
        self._require_prior_approval(draft)
        if dry_run:
            self.read()
            yield
            return
        with closing(
            PatchLock.on(self.workspace.repository.worktree, self.binding).take_if_recovered()
        ) as lock:
            deployed, text = self.read()
            note = PatchNote(self.binding, self.environment.options, deployed.instructions, is_live=False)
            note.ours = [fingerprint(text)]
            with _undone_on_failure(lock, note):
                self._add_patch(lock, note, draft)
                yield
        notify(f"{self.binding.label} is patched, and reads back as accepted.")

    def _add_rewrite(self, files: FileBackend, draft: ChangeDraft, *, commit: bool) -> None:
        widget, text = self.read()
        if widget.instructions != text:
            path = widget.entry.storage_id
            if commit:
                require_own_work_safe(self.workspace, (), [path])
            draft.edits = {**draft.edits, path: Rewrite(files.patched(widget, text), widget.revision)}

    def _add_patch(self, lock: PatchLock, note: PatchNote, draft: ChangeDraft) -> None:
        """Patches just before the commit, so that only what passed every check is deployed."""
        checks = draft.verify

        def verify() -> None:
            checks()
            deployed, text = self.read()
            if deployed.instructions != text:
                lock.patch(note, self.environment, deployed, text)

        draft.verify = verify

    def _require_prior_approval(self, draft: ChangeDraft) -> None:
        if any(record.kind == "approval" for record in draft.records):
            raise Refusal(
                f"Approval is left to the git host, but {self.binding.label} would change before any review.",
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
