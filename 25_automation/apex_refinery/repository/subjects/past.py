"""A subject's earlier bytes. Records hold only what an edit adds, so what it removed comes from git."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.repository.history import History
from apex_refinery.repository.record_types import ProposalRecord
from apex_refinery.repository.subjects.candidate import Candidate, as_it_stands, hashes_after, with_edit
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.kinds import recorded_kind
from apex_refinery.repository.subjects.sources import CommittedFiles
from apex_refinery.repository.subjects.subject import Subject, folder_prefix


class SubjectVersion(Struct):
    subject: Subject
    content: Candidate
    inventory: Inventory | None = None
    """Where it was read. None if it was rebuilt from a promotion."""

    def stored(self, name: str) -> bytes:
        """With the line ends that it was stored with."""
        return (
            self.inventory.source.read(self.subject.prefix + name)
            if self.inventory
            else self.content.files[name]
        )


class PastVersions:
    """The versions of the subject at one path."""

    def __init__(self, inventory: Inventory, kind: str, path: str) -> None:
        self._inventory, self._repository = inventory, inventory.repository
        self._kind = recorded_kind(self._repository, kind, path)
        prefix = f"{path}/".removeprefix("./") if self._kind.is_folder else folder_prefix(path)
        self._place = Subject(kind, path, path, prefix, {}, "", self._kind.name)
        self._seen: dict[str, tuple[Subject, Inventory]] = {}
        self._unseen = _commits(
            History(self._repository.worktree), path if self._kind.is_one_file else prefix
        )

    def find(self, digest: str | None) -> SubjectVersion | None:
        """On disk, or as `kept` finds it."""
        present = self.present()
        return present if present and present.subject.digest == digest else self.kept(digest)

    def present(self) -> SubjectVersion | None:
        subject = self._inventory.same_subject(self._place)
        return (
            SubjectVersion(subject, as_it_stands(self._inventory, subject), self._inventory)
            if subject
            else None
        )

    def kept(self, digest: str | None, _rebuilding: frozenset[str] = frozenset()) -> SubjectVersion | None:
        """In a commit; or between two promotions that were squashed into one, and so rebuilt."""
        if digest is None or digest in _rebuilding:
            return None
        while digest not in self._seen and (commit := next(self._unseen, None)):
            if found := self._in(commit):
                self._seen.setdefault(found[0].digest, found)
        if digest in self._seen:
            subject, inventory = self._seen[digest]
            return SubjectVersion(subject, as_it_stands(inventory, subject), inventory)
        return next(self._rebuilt(digest, _rebuilding | {digest}), None)

    def at(self, commit: str) -> SubjectVersion | None:
        found = self._in(commit)
        return SubjectVersion(found[0], as_it_stands(found[1], found[0]), found[1]) if found else None

    def _rebuilt(self, digest: str, rebuilding: frozenset[str]) -> Iterator[SubjectVersion]:
        records = self._repository.records
        for step in records.decisions.promotions.values():
            if (step.path, step.digest) == (self._place.path, digest) and step.proposal in records.proposals:
                proposal = self._repository.read_record(ProposalRecord, step.proposal)
                if proposal.edit and (base := self.kept(proposal.subject.digest, rebuilding)):
                    with suppress(ApexError):
                        content = with_edit(base.subject, base.content, proposal.edit)
                        if content.digest == digest:
                            yield successor(base, content)

    def _in(self, commit: str) -> tuple[Subject, Inventory] | None:
        worktree, place = self._repository.worktree, self._place
        # Listing one folder is quick, and is enough unless something leads out of it.
        files = (
            CommittedFiles(worktree, commit, place.prefix) if self._kind.is_folder and place.prefix else None
        )
        inventory = Inventory(
            self._repository, files if files and not files.links else CommittedFiles(worktree, commit)
        )
        subject = inventory.same_subject(place)
        return (subject, inventory) if subject else None


def _commits(history: History, place: str) -> Iterator[str]:
    """Newest first. A generator, so that git is not run until one is needed."""
    touching = history.touching(place) if place else history.touching()
    yield from dict.fromkeys(filter(None, [history.commit("HEAD"), *touching]))


def successor(base: SubjectVersion, content: Candidate) -> SubjectVersion:
    hashes: Mapping[str, str] = hashes_after(base.subject, base.content, content.files)
    return SubjectVersion(base.subject._replace(hashes=hashes, digest=content.digest), content)
