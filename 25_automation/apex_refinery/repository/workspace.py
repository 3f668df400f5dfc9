"""An opened repository, with its subjects and records. Each part is worked out once, on first use."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from apex_refinery.repository.acceptance import Accepted, accepted_subjects, histories
from apex_refinery.repository.attachments import Attachments
from apex_refinery.repository.base_ref import BaseRef, open_base, open_default_base
from apex_refinery.repository.decisions import Decisions
from apex_refinery.repository.drift import Drift, attached_drift, find_drift, with_drift_from_git
from apex_refinery.repository.facts import ProposalFacts
from apex_refinery.repository.history import History
from apex_refinery.repository.inherited_policies import InheritedPolicies
from apex_refinery.repository.journal import inside_own_commit
from apex_refinery.repository.record_types import Acceptance, Approval
from apex_refinery.repository.records import Records
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify
from apex_refinery.repository.startup import OpenWorktree, open_worktree
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.sources import WorkingFiles
from apex_refinery.repository.views.ledger import row_of
from apex_refinery.repository.views.plan import Views
from apex_refinery.repository.views.rows import Row
from apex_refinery.repository.views.stamp import present_views

if TYPE_CHECKING:
    from apex_refinery.repository.branch import Branch
    from apex_refinery.repository.evidence import EvidenceIndex
    from apex_refinery.repository.suites import Suites


class Workspace:
    def __init__(
        self, repository: Repository, listing: Callable[[], str] | None = None, base: BaseRef | None = None
    ) -> None:
        self.as_written = repository
        """The repository under its own settings and schemas."""
        self.repository = base.rules if base else repository
        """The repository under the rules that judge it: the base's, where there is one."""
        self.base = base
        self.opened_at = time.time()
        """Its records may lack whatever another process has filed since."""
        self._listing = listing

    @property
    def records(self) -> Records:
        return self.repository.records

    @cached_property
    def files(self) -> WorkingFiles:
        # Records can outnumber the skills' files many times, and are never part of a skill.
        crowded = [self.repository.catalog[kind].folder for kind in ("change", "evidence_packet", "proposal")]
        return WorkingFiles(self.repository.worktree, self._listing, crowded)

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.repository, self.files)

    @cached_property
    def accepted(self) -> dict[str, Accepted]:
        return accepted_subjects(self.records.changes.values())

    @cached_property
    def histories(self) -> dict[str, dict[str, Acceptance]]:
        return dict(histories(self.records.changes.values()))

    @cached_property
    def attachments(self) -> Attachments:
        return Attachments(self.inventory, self.accepted, self.base)

    @cached_property
    def policies(self) -> InheritedPolicies:
        return InheritedPolicies(self.attachments)

    @cached_property
    def proof(self) -> "EvidenceIndex":
        from apex_refinery.repository.evidence import EvidenceIndex

        # Not a method: a cycle would keep every record in memory, once for each request to a server.
        return EvidenceIndex(self.repository, partial(_present_digest, self.inventory))

    @cached_property
    def branch_changes(self) -> "Branch | None":
        from apex_refinery.repository.branch import Branch

        return Branch(self.base, self.files) if self.base else None

    @cached_property
    def presumed_branch(self) -> "Branch | None":
        """With no base given, against the default branch, so that a command foresees what CI will say."""
        from apex_refinery.repository.branch import Branch

        base = self.base or open_default_base(self.repository)
        return self.branch_changes or (Branch(base, self.files) if base else None)

    def presume_base(self, reference: str | None) -> None:
        """Compare with `reference` in place of the default branch. Call it before anything else."""
        from apex_refinery.repository.branch import Branch

        if reference is not None:
            base = open_base(self.repository, reference)
            self.presumed_branch = Branch(base, self.files)
            self.attachments = Attachments(self.inventory, self.accepted, base)

    @cached_property
    def suites(self) -> "Suites":
        from apex_refinery.repository.suites import Suites

        return Suites(self.repository, self.inventory, self.presumed_branch)

    @cached_property
    def drifts(self) -> list[Drift]:
        """What `check` reports. Without a base, that is only what the records show."""
        # The branch that brings Apex in has no earlier rules to answer to.
        has_base = self.base is not None and self.repository is not self.as_written
        return self.pending if has_base else self._drifts_from_records

    @cached_property
    def pending(self) -> list[Drift]:
        """What `record` and `approve` act on: all that `check --base` would report."""
        return with_drift_from_git(self._drifts_from_records, self.attachments, self.policies, self.files)

    @cached_property
    def _drifts_from_records(self) -> list[Drift]:
        found = find_drift(self.inventory, self.accepted, self.files)
        own = (it for it in found if it.moved_from or not self.attachments.predates_its_record(it.subject))
        return sorted([*own, *attached_drift(self.attachments, self.files)], key=lambda drift: drift.path)

    @cached_property
    def views(self) -> Views:
        return present_views(self.repository)

    @cached_property
    def unreadable_paths(self) -> frozenset[str]:
        return frozenset(item.path for item in self.records.unreadable())

    @cached_property
    def changes_are_readable(self) -> bool:
        """If not, the schema gate says why, and the other gates skip what depends on them."""
        return not any(item.path in self.unreadable_paths for item in self.records.items["change"])

    @property
    def views_may_lag(self) -> bool:
        # A hook that runs during the records' commit comes before the views are written.
        return self.repository.settings.views == "default-branch" or inside_own_commit()

    def can_be_restated(self, proposal: ProposalFacts) -> bool:
        """Nothing can be done about a proposal whose skill is gone, so nothing in it is an error."""
        path = proposal.subject.path
        return path is None or path in self.inventory.subjects or self.inventory.lists(path)

    def was_reverted(self, record_id: str) -> bool:
        """Whether a change that is gone named this record. Reads git only if the ledger does not say."""
        return record_id in self.views.ledger.once_reverted_records or record_id in self._reverted_in_history

    @cached_property
    def _reverted_in_history(self) -> set[str]:
        return {id for row in self._rows_in_history.values() for id in row["records"]}

    @cached_property
    def _rows_in_history(self) -> dict[str, Row]:
        history = History(self.repository.worktree)
        deleted = history.deleted(self.repository.catalog["change"].folder)
        items = (self.repository.parse("change", path, history.read(blob)) for path, blob in deleted.items())
        return {item.id: row_of(item.facts) for item in items if item.state == "sound"}

    @cached_property
    def reverted_rows(self) -> dict[str, Row]:
        """By change id. History stands in for a ledger that has not caught up."""
        return self._rows_in_history | self.views.ledger.reverted

    def reverted_promotions(self, proposal: str) -> list[str]:
        rows = (it for it in self.reverted_rows.values() if it["action"] == "promote")
        listing = (it for it in rows if isinstance(it.get("rests_on"), list))
        return sorted(it["id"] for it in listing if proposal in it["rests_on"])

    @cached_property
    def rejections(self) -> list[Approval]:
        """With a base, also those that it gained after this branch left it."""
        ahead = self.branch_changes.approvals_ahead if self.branch_changes else {}
        return Decisions({}, self.records.approvals | ahead).rejections

    def status_of(self, proposal: ProposalFacts) -> str:
        """As the records have it, except that an approval which has plainly lapsed does not count."""
        status, id = self.records.status_of(proposal), proposal.id
        if status != "approved":
            return status
        latest = self.accepted.get(proposal.subject.path or "")
        granted = (it for it in self.records.decisions.granted("proposal") if it.target == id)
        current = (it for it in granted if latest and it.parents == sorted(latest.heads))
        return status if any(set(it.after) >= set(self.reverted_promotions(id)) for it in current) else "open"

    def forget_views(self) -> None:
        vars(self).pop("views", None)

    def save_caches(self) -> None:
        if "files" in vars(self):
            self.files.save_caches()
        if "proof" in vars(self):
            self.proof.save()


def _present_digest(inventory: Inventory, path: str) -> str | None:
    subject = inventory.present(path, as_file=True)
    return subject.digest if subject else None


@contextmanager
def open_workspace(
    folder: Path,
    notify: Notify,
    *,
    base: str | None = None,
    to_write: bool = False,
    dry_run: bool = False,
    follows_link: bool = True,
) -> Iterator[Workspace]:
    """Open the repository that holds `folder`, or the linked one. A writer holds the lock throughout."""
    opening = open_worktree(folder, notify, to_write=to_write, dry_run=dry_run, follows_link=follows_link)
    with opening as opened, workspace_of(opened, base) as workspace:
        yield workspace


@contextmanager
def workspace_of(opened: OpenWorktree, base: str | None) -> Iterator[Workspace]:
    repository = Repository(opened.worktree)
    workspace = Workspace(repository, opened.listing, None if base is None else open_base(repository, base))
    yield workspace
    workspace.save_caches()
