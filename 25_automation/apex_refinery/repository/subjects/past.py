"""Subjects' earlier bytes and paths. Records hold only what an edit adds, so the rest comes from git."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.repository.history import History
from apex_refinery.repository.record_types import Acceptance, ProposalRecord
from apex_refinery.repository.subjects.candidate import Candidate, as_it_stands, hashes_after, with_edit
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.kinds import recorded_kind
from apex_refinery.repository.subjects.sources import CommittedFiles
from apex_refinery.repository.subjects.subject import Subject, folder_prefix

# Higher than git's half, because skills that come from one template share much.
_LEAST_SHARE = 0.8


class SubjectVersion(Struct):
    subject: Subject
    content: Candidate
    inventory: Inventory | None = None
    """Where it was read. None if it was rebuilt from a promotion."""

    def stored(self, name: str) -> bytes:
        """With the line ends that it was stored with."""
        if self.inventory is None:
            return self.content.files[name]
        return self.inventory.source.read(self.subject.prefix + name)


class PastVersions:
    """The versions of the subject at one path."""

    def __init__(self, inventory: Inventory, kind: str, path: str) -> None:
        self._inventory, self._repository = inventory, inventory.repository
        self._kind = recorded_kind(self._repository, kind, path)
        prefix = f"{path}/".removeprefix("./") if self._kind.is_folder else folder_prefix(path)
        self._place = Subject(kind, path, path, prefix, {}, "", self._kind.name)
        self._seen: dict[str, tuple[Inventory, Subject]] = {}
        place = path if self._kind.is_one_file else prefix
        self._unseen = _commits(History(self._repository.worktree), place)

    def find(self, digest: str | None) -> SubjectVersion | None:
        """On disk, or as `kept` finds it."""
        present = self.present()
        return present if present and present.subject.digest == digest else self.kept(digest)

    def present(self) -> SubjectVersion | None:
        return version_of(self._inventory, self._inventory.same_subject(self._place))

    def kept(self, digest: str | None, _rebuilding: frozenset[str] = frozenset()) -> SubjectVersion | None:
        """From a commit. A version between two squashed promotions is rebuilt from their edits."""
        if digest is None or digest in _rebuilding:
            return None
        while digest not in self._seen and (commit := next(self._unseen, None)):
            inventory = self._inventory_at(commit)
            if subject := inventory.same_subject(self._place):
                self._seen.setdefault(subject.digest, (inventory, subject))
        if digest in self._seen:
            return version_of(*self._seen[digest])
        return next(self._rebuilt(digest, _rebuilding | {digest}), None)

    def at(self, commit: str) -> SubjectVersion | None:
        inventory = self._inventory_at(commit)
        return version_of(inventory, inventory.same_subject(self._place))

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

    def _inventory_at(self, commit: str) -> Inventory:
        worktree, folder = self._repository.worktree, self._place.prefix
        # Listing one folder is quick, and is enough unless a link leads out of it.
        if self._kind.is_folder and folder and not (files := CommittedFiles(worktree, commit, folder)).links:
            return Inventory(self._repository, files)
        return Inventory(self._repository, CommittedFiles(worktree, commit))


def version_of(inventory: Inventory, subject: Subject | None) -> SubjectVersion | None:
    return SubjectVersion(subject, as_it_stands(inventory, subject), inventory) if subject else None


def _commits(history: History, place: str) -> Iterator[str]:
    """Newest first. A generator, so that git is not run until one is needed."""
    touching = history.touching(place) if place else history.touching()
    yield from dict.fromkeys(filter(None, [history.commit("HEAD"), *touching]))


def successor(base: SubjectVersion, content: Candidate) -> SubjectVersion:
    hashes = hashes_after(base.subject, base.content, content.files)
    return SubjectVersion(base.subject._replace(hashes=hashes, digest=content.digest), content)


def renames(inventory: Inventory, gone: Iterable[Acceptance], added: Iterable[Subject]) -> dict[str, str]:
    """The old path of each renamed subject, by its new one, judged by the text that they share in git."""
    old, alike = [], []
    for accepted in gone:
        with suppress(ApexError):
            if earlier := PastVersions(inventory, accepted.kind, accepted.path).find(accepted.digest):
                old.append((accepted, _lines(earlier.content)))
    for subject in added if old else ():
        with suppress(ApexError):
            new = _lines(as_it_stands(inventory, subject))
            same_kind = ((it.path, lines) for it, lines in old if it.kind == subject.kind)
            alike += [(_share(lines, new), subject.path, origin) for origin, lines in same_kind]
    origins: dict[str, str] = {}
    for share, path, origin in sorted(alike, reverse=True):
        if share >= _LEAST_SHARE and origin not in origins.values():
            origins.setdefault(path, origin)
    return origins


def _lines(content: Candidate) -> set[bytes]:
    return {line for data in content.files.values() for line in data.splitlines()}


def _share(old: set[bytes], new: set[bytes]) -> float:
    return sum(map(len, old & new)) / max(sum(map(len, old)), sum(map(len, new)), 1)
