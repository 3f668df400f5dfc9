"""Which subjects a branch changed, committed or not, and what they were at the merge base."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath

from apex_refinery.common.errors import Unreadable
from apex_refinery.engine.cases.case import content_of
from apex_refinery.engine.cases.discovery import is_case_material, suite_folders
from apex_refinery.experiments.suites.base_files import MergeBaseFiles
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
from apex_refinery.repository.subjects.plugins import is_manifest, manifest_hash
from apex_refinery.repository.subjects.subject import Subject, folder_prefix, identity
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
        self._added = set[str]()
        self._cases: dict[str, SubjectCases] = {}

    @cached_property
    def _differing(self) -> dict[str, str]:
        """Each file that differs, and its path at the merge base."""
        fields, origins = iter(nul_split(self._diff())), {it: it for it in nul_split(self._untracked())}
        self._added.update(origins)
        for status in fields:
            old = next(fields)
            if status == "A":
                self._added.add(old)
            origins.setdefault(old, old)
            if status.startswith("R"):
                origins[next(fields)] = old
        return origins

    @cached_property
    def _changed(self) -> list[str]:
        """Without the manifests that only got a new version or description, which no skill acts on."""
        return [it for it in self._differing if not (is_manifest(it) and self._is_only_relabelled(it))]

    def _is_only_relabelled(self, manifest: str) -> bool:
        then, now = self._inventory_of(manifest), self._workspace.inventory
        if not (then.has(manifest) and now.has(manifest)):
            return False
        with suppress(OSError, Unreadable):
            return manifest_hash(then.source.read(manifest)) == manifest_hash(now.source.read(manifest))
        return False

    def subjects(self) -> list[Subject]:
        """Those that changed, those that load a changed file, and those whose cases changed."""
        loading = self._loading_a_change() if self._changed else []
        return list({it.path: it for it in (*loading, *self._with_other_cases())}.values())

    def _loading_a_change(self) -> list[Subject]:
        """Remembered, because a further edit to a SKILL.md that has already changed cannot alter it."""
        inventory, repository = self._workspace.inventory, self._workspace.repository
        entries = {it for it in self._changed if it.endswith("/SKILL.md")}
        files = [
            (it, inventory.has(it) if it in entries else inventory.source.fingerprint(it))
            for it in self._changed
        ]
        key = self.merge_base, repr(repository.settings), list(inventory.subjects), files
        paths = cache.load(repository.worktree, "branch-subjects", key)
        if paths is None:
            paths = [it.path for it in subjects_loading(inventory, self._changed)]
            cache.save(repository.worktree, "branch-subjects", key, paths)
        return [inventory.subjects[it] for it in paths]

    def _with_other_cases(self) -> Iterator[Subject]:
        inventory, recorded = self._workspace.inventory, self._workspace.records.cases
        about = (recorded[id].subject.path for id in map(stem_of, self._changed) if id in recorded)
        yield from (inventory.subjects[it] for it in about if it in inventory.subjects)
        shared = set[str]()
        for path in self._changed:
            if folder := inventory.skill_folder_of(path):
                if is_case_material(path[len(folder) + 1 :]) and (
                    owner := inventory.subjects.get(identity(folder))
                ):
                    yield owner
            elif not inventory.is_written_by_apex(path):
                shared.update(f"{it}/" for it in PurePosixPath(path).parents)
        for subject in inventory.subjects.values() if shared else ():
            if not shared.isdisjoint(suite_folders(subject.prefix)) and self._has_other_cases(subject):
                yield subject

    def _has_other_cases(self, subject: Subject) -> bool:
        """Skills can share a folder of cases, so a change there need not be about this one."""
        before = self._cases_before(subject, self._changed)
        return before is not None and before != cases_in_files(self._workspace.inventory, subject)

    def lost_cases(self, subject: Subject) -> list[str]:
        """The ids of the base's cases that the branch removed or altered."""
        before = self._cases_before(subject, [it for it in self._changed if it not in self._added])
        now = cases_in_files(self._workspace.inventory, subject).cases if before else []
        kept = {content_of(it.case) for it in now}
        return [it.case.id for it in before.cases if content_of(it.case) not in kept] if before else []

    def _cases_before(self, subject: Subject, changed: list[str]) -> SubjectCases | None:
        """None if none of the `changed` files could hold its cases."""
        shared = tuple(it for it in suite_folders(subject.prefix) if it != subject.prefix)
        own = (it.removeprefix(subject.prefix) for it in changed if it.startswith(subject.prefix))
        if not (any(map(is_case_material, own)) or any(it.startswith(shared) for it in changed)):
            return None
        if subject.path not in self._cases:
            earlier = self.inventory.same_subject(self._as_it_was_placed(subject))
            self._cases[subject.path] = cases_in_files(self.inventory, earlier) if earlier else SubjectCases()
        return self._cases[subject.path]

    def changes_around(self, subject: Subject, *, with_skills: bool) -> bool:
        """Whether a file outside the subject changed. Other skills' files count only `with_skills`."""
        inventory = self._workspace.inventory
        others = (it for it in self._changed if not it.startswith(subject.prefix))
        return any(with_skills or inventory.skill_folder_of(it) is None for it in others)

    def before(self, subject: Subject) -> SubjectVersion | None:
        """None for a subject that the branch adds."""
        subject = self._as_it_was_placed(subject)
        # Listing one folder is quick, and is enough unless a link leads out of it.
        inventory = (
            self._inventory_of(subject.prefix) if kind_of(subject).is_folder and subject.prefix else None
        )
        inventory = inventory if inventory and not inventory.source.links else self.inventory
        earlier = inventory.same_subject(subject)
        return SubjectVersion(earlier, as_it_stands(inventory, earlier), inventory) if earlier else None

    def _as_it_was_placed(self, subject: Subject) -> Subject:
        entry = self._differing.get(subject.entry, subject.entry)
        if entry == subject.entry:
            return subject
        prefix = folder_prefix(entry)
        path = entry if subject.path == subject.entry else prefix.removesuffix("/") or "."
        return subject._replace(path=path, entry=entry, prefix=prefix)

    @cached_property
    def inventory(self) -> Inventory:
        """Of the whole merge base."""
        return self._inventory_of()

    def _inventory_of(self, *only: str) -> Inventory:
        workspace = self._workspace
        files = MergeBaseFiles(workspace, self.merge_base, self._differing, *only)
        return Inventory(workspace.repository, files)
