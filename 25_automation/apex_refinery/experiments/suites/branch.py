"""Which subjects a branch changed, committed or not, and what they were at the merge base."""

from collections.abc import Container, Iterator
from functools import cached_property
from pathlib import PurePosixPath

from apex_refinery.engine.cases.discovery import is_case_material, suite_folders
from apex_refinery.repository import cache
from apex_refinery.repository.base_ref import commit_named
from apex_refinery.repository.git import nul_split
from apex_refinery.repository.history import History
from apex_refinery.repository.items import stem_of
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.subjects.case_files import SubjectCases, cases_in_files
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.subjects.load_graph import subjects_loading
from apex_refinery.repository.subjects.past import SubjectVersion
from apex_refinery.repository.subjects.sources import UNREADABLE, CommittedFiles
from apex_refinery.repository.subjects.subject import Subject, folder_prefix
from apex_refinery.repository.workspace import Workspace

# The setting keeps a file that was only touched from counting as changed.
_DIFF = ("-c", "diff.autoRefreshIndex=true", "diff", "--name-status", "-z", "-M", "--no-ext-diff")
_UNTRACKED = ("ls-files", "-z", "--others", "--exclude-standard", "--exclude=__pycache__/")
# Beyond that, it pays to import the library that reads all objects through one process.
_READS_WORTH_A_PROCESS_EACH = 10


class BranchEdits:
    def __init__(self, workspace: Workspace, reference: str) -> None:
        self._workspace, worktree = workspace, workspace.repository.worktree
        history = History(worktree)
        self.merge_base = history.merge_base(commit_named(history, reference))
        self._diff = worktree.in_background(*_DIFF, self.merge_base, "--")
        self._untracked = worktree.in_background(*_UNTRACKED)

    @cached_property
    def _origins(self) -> dict[str, str]:
        """Each file that differs, and its path at the merge base."""
        fields, origins = iter(nul_split(self._diff())), {it: it for it in nul_split(self._untracked())}
        for status in fields:
            old = next(fields)
            origins.setdefault(old, old)
            if status.startswith("R"):
                origins[next(fields)] = old
        return origins

    def subjects(self) -> list[Subject]:
        """Those that changed, those that load a changed file, and those whose cases changed."""
        loading = self._loading_a_change() if self._origins else []
        return list({it.path: it for it in (*loading, *self._with_other_cases())}.values())

    def _loading_a_change(self) -> list[Subject]:
        """Remembered, because a further edit to a SKILL.md that has already changed cannot alter it."""
        inventory, repository = self._workspace.inventory, self._workspace.repository
        entries = {it for it in self._origins if it.endswith("/SKILL.md")}
        files = [
            (it, inventory.has(it) if it in entries else inventory.source.fingerprint(it))
            for it in self._origins
        ]
        key = self.merge_base, repr(repository.settings), list(inventory.subjects), files
        paths = cache.load(repository.worktree, "branch-subjects", key)
        if paths is None:
            paths = [it.path for it in subjects_loading(inventory, self._origins)]
            cache.save(repository.worktree, "branch-subjects", key, paths)
        return [inventory.subjects[it] for it in paths]

    def _with_other_cases(self) -> Iterator[Subject]:
        inventory, recorded = self._workspace.inventory, self._workspace.records.cases
        about = (recorded[id].subject.path for id in map(stem_of, self._origins) if id in recorded)
        yield from (inventory.subjects[it] for it in about if it in inventory.subjects)
        folders = {f"{it}/" for path in self._origins for it in PurePosixPath(path).parents}
        for subject in inventory.subjects.values() if folders else ():
            if not folders.isdisjoint(suite_folders(subject.prefix)) and self._has_other_cases(subject):
                yield subject

    def _has_other_cases(self, subject: Subject) -> bool:
        """Skills can share a folder of cases, so a change there need not be about this one."""
        own = (it.removeprefix(subject.prefix) for it in self._origins if it.startswith(subject.prefix))
        if any(map(is_case_material, own)):
            return True
        shared = tuple(it for it in suite_folders(subject.prefix) if it != subject.prefix)
        if not any(path.startswith(shared) for path in self._origins):
            return False
        now, before = cases_in_files(self._workspace.inventory, subject), self.inventory.same_subject(subject)
        return now != (cases_in_files(self.inventory, before) if before else SubjectCases())

    def changes_around(self, subject: Subject, *, with_skills: bool) -> bool:
        """Whether a file outside the subject changed. Other skills' files count only `with_skills`."""
        inventory = self._workspace.inventory
        others = (it for it in self._origins if not it.startswith(subject.prefix))
        return any(with_skills or inventory.skill_folder_of(it) is None for it in others)

    def before(self, subject: Subject) -> SubjectVersion | None:
        """None for a subject that the branch adds."""
        entry = self._origins.get(subject.entry, subject.entry)
        if entry != subject.entry:
            prefix = folder_prefix(entry)
            path = entry if subject.path == subject.entry else prefix.removesuffix("/") or "."
            subject = subject._replace(path=path, entry=entry, prefix=prefix)
        # Listing one folder is quick, and is enough unless a link leads out of it.
        inventory = (
            self._inventory_of(subject.prefix) if kind_of(subject).is_folder and subject.prefix else None
        )
        inventory = inventory if inventory and not inventory.source.links else self.inventory
        earlier = inventory.same_subject(subject)
        return SubjectVersion(earlier, as_it_stands(inventory, earlier), inventory) if earlier else None

    @cached_property
    def inventory(self) -> Inventory:
        """Of the whole merge base."""
        return self._inventory_of()

    def _inventory_of(self, *only: str) -> Inventory:
        workspace = self._workspace
        files = _MergeBaseFiles(workspace, self.merge_base, self._origins, *only)
        return Inventory(workspace.repository, files)


class _MergeBaseFiles(CommittedFiles):
    """Most files are as the working tree has them, which is far quicker to read than git's objects."""

    def __init__(self, workspace: Workspace, commit: str, changed: Container[str], *only: str) -> None:
        super().__init__(workspace.repository.worktree, commit, *only)
        self._worktree = workspace.repository.worktree
        self._present, self._changed = workspace.files, changed
        self._contents: dict[str, bytes] = {}

    def _is_on_disk(self, path: str) -> bool:
        is_same = path in self._tree and path not in self._changed and path not in self.links
        return is_same and self._present.fingerprint(path) not in (None, UNREADABLE)

    def fingerprint(self, path: str) -> str | None:
        return self._present.fingerprint(path) if self._is_on_disk(path) else super().fingerprint(path)

    def read(self, path: str) -> bytes:
        if self._is_on_disk(path):
            return self._present.read(path)
        if path not in self._contents:
            self._contents[path] = self._from_git(path)
        return self._contents[path]

    def _from_git(self, path: str) -> bytes:
        if len(self._contents) >= _READS_WORTH_A_PROCESS_EACH:
            return super().read(path)
        return self._worktree.git("cat-file", "blob", self._tree[path].id).encode(errors="surrogateescape")
