"""A branch under `check --base`: the base whose rules judge it, and which records it changed."""

import os
from functools import cached_property

from apex_refinery.common.files import content_hash
from apex_refinery.repository.acceptance import Accepted, accepted_subjects
from apex_refinery.repository.base_ref import BaseRef
from apex_refinery.repository.catalog import RECORD_KINDS
from apex_refinery.repository.git import nul_split, raw_diff_rows
from apex_refinery.repository.history import Blob
from apex_refinery.repository.record_types import Approval, ChangeRecord
from apex_refinery.repository.records import Records
from apex_refinery.repository.subjects.sources import WorkingFiles


class Branch:
    def __init__(self, base: BaseRef, files: WorkingFiles) -> None:
        self.base, self._files, self._repository = base, files, base.rules
        self._folders = [base.rules.catalog[kind].folder for kind in RECORD_KINDS]

    @cached_property
    def _tree(self) -> dict[str, Blob]:
        return self.base.history.tree(self.base.merge_base, *self._folders)

    @cached_property
    def before(self) -> dict[str, bytes]:
        """The base's content of each file in a record folder that is now different or gone."""
        # One `diff-index` against the working tree takes time that is quadratic in a folder's size.
        suspects = sorted(
            self._differing("diff-index", "--cached", self.base.merge_base) | self._differing("diff-files")
        )
        contents = (
            (path, self.base.history.read(self._tree[path].id)) for path in suspects if path in self._tree
        )
        return {path: data for path, data in contents if content_hash(data) != self._files.fingerprint(path)}

    def _differing(self, command: str, *sides: str) -> set[str]:
        diff = (command, "--name-only", "-z", "--no-renames", *sides)
        return set(nul_split(self.base.history.git(*diff, "--", *self._folders)))

    @cached_property
    def changed_paths(self) -> set[str]:
        """Every file outside the record folders that may differ from the merge base, committed or not."""
        worktree = self._repository.worktree
        elsewhere = ("--", ".", *(f":(exclude,literal){folder}" for folder in self._folders))
        commands = (
            ("diff-index", "--cached", "--name-only", "-z", "--no-renames", self.base.merge_base),
            ("ls-files", "-z", "--modified", "--others", "--exclude-standard"),
        )
        return {path for command in commands for path in nul_split(worktree.git(*command, *elsewhere))}

    @cached_property
    def removed(self) -> set[str]:
        return {path for path in self.before if not os.path.lexists(self._repository.root / path)}

    @cached_property
    def records_at_base(self) -> Records:
        repository, items = self._repository, self._repository.records.items
        kept = {kind: [it for it in items[kind] if it.path in self._tree] for kind in RECORD_KINDS}
        return Records(items | kept).plus(
            (kind, repository.parse(kind, path, self.before[path]))
            for kind in RECORD_KINDS
            for path in filter(repository.catalog[kind].matcher().match, self.before)
        )

    @cached_property
    def accepted_at_base(self) -> dict[str, Accepted]:
        return accepted_subjects(self.records_at_base.changes.values())

    def heads_of(self, path: str) -> list[str]:
        """The subject's latest acceptances at the merge base."""
        return sorted(self.accepted_at_base[path].heads) if path in self.accepted_at_base else []

    @cached_property
    def approvals_ahead(self) -> dict[str, Approval]:
        """The approvals and rejections that the base gained after the merge base."""
        history, kind = self.base.history, self._repository.catalog["approval"]
        at_tip = history.tree(self.base.tip, kind.folder) if self.base.tip != self.base.merge_base else {}
        paths = filter(kind.matcher().match, at_tip.keys() - self._tree.keys())
        items = (self._repository.parse("approval", path, history.read(at_tip[path].id)) for path in paths)
        return {item.id: item.facts for item in items if item.state == "sound"}

    def was_once_in_base(self, change: str) -> bool:
        path = self._repository.path_of("change", change)
        newest = self.base.history.git("rev-list", "-1", "--full-history", self.base.merge_base, "--", path)
        return bool(newest)

    @cached_property
    def changed_submodules(self) -> dict[str, str]:
        """The commit that each new or moved submodule is at, by path."""
        listing = ("diff-index", "--cached", "--raw", "-z", "--no-renames", "--ignore-submodules=none")
        rows = raw_diff_rows(self.base.history.git(*listing, self.base.merge_base, "--"))
        return {path: row[3] for row, path in rows if row[1] == "160000"}

    def is_new(self, kind: str, id: str) -> bool:
        return self._repository.path_of(kind, id) not in self._tree

    @cached_property
    def new_changes(self) -> list[ChangeRecord]:
        return [it for id, it in self._repository.records.changes.items() if self.is_new("change", id)]

    @cached_property
    def gone_changes(self) -> dict[str, ChangeRecord]:
        """By path."""
        changes = self.records_at_base.changes.values() if self.removed else ()
        located = ((self._repository.path_of("change", it.id), it) for it in changes)
        return {path: change for path, change in located if path in self.removed}
