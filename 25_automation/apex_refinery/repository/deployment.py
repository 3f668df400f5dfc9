"""What a promotion or rollback does outside the subject's own files."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pkgutil import resolve_name

from apex_refinery.common.structs import Struct
from apex_refinery.repository.changes import ChangeDraft
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.candidate import Candidate
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.subjects.past import SubjectVersion
from apex_refinery.repository.workspace import Workspace


class Rollout(Struct):
    workspace: Workspace
    draft: ChangeDraft
    before: SubjectVersion
    after: Candidate
    notify: Notify
    commit: bool
    dry_run: bool


# Entered around the saving of the draft, to which it may add edits and checks. It undoes its work on error.
Deployer = Callable[[Rollout], AbstractContextManager[None]]


def deploying(rollout: Rollout) -> AbstractContextManager[None]:
    name = kind_of(rollout.before.subject).deployer
    deployer: Deployer | None = resolve_name(name) if name else None
    return deployer(rollout) if deployer else nullcontext()
