"""A governed repository's attached files, and the commit that stands in for a record where there is none."""

from functools import cached_property
from typing import TYPE_CHECKING

from apex_refinery.repository.acceptance import Accepted
from apex_refinery.repository.base_ref import BaseRef
from apex_refinery.repository.git import nul_split
from apex_refinery.repository.history import History
from apex_refinery.repository.subjects.attached import ATTACHED_FILE
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.subjects.sources import CommittedFiles
from apex_refinery.repository.subjects.subject import Subject, identity

if TYPE_CHECKING:
    from apex_refinery.repository.subjects.load_graph import LoadGraph
    from apex_refinery.repository.subjects.past import SubjectVersion


class Attachments:
    def __init__(self, inventory: Inventory, accepted: dict[str, Accepted], base: BaseRef | None) -> None:
        self.inventory, self.accepted, self._base = inventory, accepted, base

    @cached_property
    def _merge_base(self) -> str | None:
        """With the base if one is given, or else with the default branch."""
        if self._base:
            return self._base.merge_base
        worktree, branch = (
            self.inventory.repository.worktree,
            self.inventory.repository.settings.default_branch,
        )
        forks = (
            worktree.ask("merge-base", "--end-of-options", it, "HEAD") for it in (f"origin/{branch}", branch)
        )
        return next(filter(None, forks), None) or History(worktree).commit("HEAD")

    @cached_property
    def earlier(self) -> Inventory | None:
        repository, commit = self.inventory.repository, self._merge_base
        return Inventory(repository, CommittedFiles(repository.worktree, commit)) if commit else None

    def other_files_changed(self) -> bool:
        """Whether a file that no record covers may differ from `earlier`. If not, the graph is not needed."""
        inventory, git = self.inventory, self.inventory.repository.worktree.git
        if not (self._merge_base and self.earlier):
            return True
        options = ("--name-only", "-z", "--no-renames")
        listed = git("diff-index", "--cached", *options, self._merge_base, "--") + git("diff-files", *options)
        changed = {*nul_split(listed), *(it for it in inventory.source.paths if not self.earlier.lists(it))}
        own = {it.prefix + name for it in inventory.subjects.values() for name in it.hashes}
        return not all(it in self.accepted or inventory.is_written_by_apex(it) for it in changed - own)

    @cached_property
    def graph(self) -> "LoadGraph":
        """It reads every skill, so a check that finds nothing changed does without it."""
        from apex_refinery.repository.subjects.load_graph import LoadGraph

        listed = set(map(identity, self.inventory.source.paths))
        recorded = (path for path, it in self.accepted.items() if it.is_attached and not it.settles_on(None))
        once_there = (*recorded, *(self.earlier.source.paths if self.earlier else ()))
        return LoadGraph(self.inventory, (path for path in once_there if identity(path) not in listed))

    def now(self, path: str) -> Subject | None:
        return ATTACHED_FILE.at(self.inventory, self.graph.attached.get(path, path))

    def before(self, path: str) -> Subject | None:
        return ATTACHED_FILE.at(self.earlier, self.graph.attached.get(path, path)) if self.earlier else None

    def version_before(self, path: str) -> "SubjectVersion | None":
        from apex_refinery.repository.subjects.past import version_of

        return version_of(self.earlier, self.before(path)) if self.earlier else None

    def is_as_before(self, path: str, digest: str | None) -> bool:
        before = self.before(path)
        return digest == (before.digest if before else None)

    def predates_its_record(self, subject: Subject | None) -> bool:
        """Whether it only lacks a record because an earlier Apex overlooked it, and is unchanged."""
        if not subject or not kind_of(subject).may_predate_its_record or subject.path in self.accepted:
            return False
        before = self.earlier and self.earlier.same_subject(subject)
        return bool(before and before.digest == subject.digest)

    @property
    def unrecorded(self) -> list[str]:
        return sorted(self.graph.attached.keys() - self.accepted.keys())

    @cached_property
    def new_links(self) -> set[str]:
        """The symbolic links that were added since `earlier`, or that lead elsewhere now."""
        now = self.inventory.source
        if not (now.links and self.earlier):
            return set()
        return {
            identity(it) for it in now.links if now.fingerprint(it) != self.earlier.source.fingerprint(it)
        }
