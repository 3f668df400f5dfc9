"""Which subjects a branch changed, committed or not, and what they were at the merge base."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath

from apex_refinery.engine.cases.discovery import is_case_material, suite_folders
from apex_refinery.repository.base_ref import commit_named
from apex_refinery.repository.git import nul_split
from apex_refinery.repository.history import History
from apex_refinery.repository.items import stem_of
from apex_refinery.repository.subjects.case_files import SubjectCases, cases_in_files
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.load_graph import subjects_loading
from apex_refinery.repository.subjects.past import PastVersions, SubjectVersion
from apex_refinery.repository.subjects.sources import CommittedFiles
from apex_refinery.repository.subjects.subject import Subject, folder_prefix
from apex_refinery.repository.workspace import Workspace

# The setting keeps a file that was only touched from counting as changed.
_DIFF = ("-c", "diff.autoRefreshIndex=true", "diff", "--name-status", "-z", "-M", "--no-ext-diff")
_UNTRACKED = ("ls-files", "-z", "--others", "--exclude-standard", "--exclude=__pycache__/")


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
        inventory = self._workspace.inventory
        loading = subjects_loading(inventory, self._origins) if self._origins else []
        return list({it.path: it for it in (*loading, *self._with_other_cases())}.values())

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
        path = entry if subject.path == subject.entry else folder_prefix(entry).removesuffix("/") or "."
        return PastVersions(self._workspace.inventory, subject.kind, path).at(self.merge_base)

    @cached_property
    def inventory(self) -> Inventory:
        """Of the whole merge base, which is slow to read."""
        repository = self._workspace.repository
        return Inventory(repository, CommittedFiles(repository.worktree, self.merge_base))
