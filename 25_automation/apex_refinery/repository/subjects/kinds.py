"""The kinds of subject. To add one, write a class that implements `SubjectKind`, and a row in `KINDS`.

Every command loads every row, so a row imports its heavy parts inside its methods. A hook whose types
belong to a higher package is named as `module:attribute`, and that package loads it.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from apex_refinery.common.tables import LazyTable
from apex_refinery.repository.subjects.subject import Subject, digest_of, identity

if TYPE_CHECKING:
    from apex_refinery.common.findings import Finding
    from apex_refinery.repository.git import Worktree
    from apex_refinery.repository.repository import Repository
    from apex_refinery.repository.session import Notify
    from apex_refinery.repository.subjects.file_index import FileIndex


class SubjectKind(Protocol):
    name: str
    """Its key in `KINDS`."""
    stored_as: str
    """The `kind` that records give its subjects."""
    is_folder: bool = False
    """Whether a subject is a whole folder. An edit may then add files, and it can hold cases and tests."""
    is_one_file: bool = False
    is_agent_skill: bool = False
    """Whether agents load it by name, from a folder of skills or a plugin."""
    may_predate_its_record: bool = False
    """Whether an earlier Apex overlooked such subjects. One that is as the base has it is then no drift."""
    extension: str | None = None
    """The end of a subject's path, which its name in a policy may leave out."""
    entry_suffixes: tuple[str, ...] = ()
    """How its entry files end, in lower case. Lint and `growth` know a kind by this alone."""
    default_runner: str | None = None
    """The one of `runners` that an experiment uses when it names none."""
    added_abilities: frozenset[str] = frozenset()
    """What its trials can do, whatever the runner. See `Traits.abilities`."""

    linter: str = "apex_refinery.checks.lint.skill:lint_instruction_file"
    """A `checks.lint.skill.Linter`."""
    deployer: str | None = None
    """What else a promotion or rollback must do: a `repository.deployment.Deployer`."""
    experiment_hooks: str | None = None

    def find(self, index: FileIndex) -> Iterable[Subject]:
        """All of its subjects in the working tree, or in a commit."""

    def find_again(self, index: FileIndex, subject: Subject) -> Subject | None:
        """What `index` holds in the subject's place, without reading all the rest."""

    def subject(self, index: FileIndex, path: str, entry: str, prefix: str, files: list[str]) -> Subject:
        """Builds a subject, for `find` and `find_again`."""
        hashes = index.hashes(prefix, files)
        return Subject(self.stored_as, identity(path), entry, prefix, hashes, digest_of(hashes), self.name)

    def claims(self, repository: Repository, path: str) -> bool:
        """Tells apart the kinds that share a `stored_as`."""
        return True

    def own_name(self, repository: Repository, subject: Subject) -> str:
        """The name that its folder or file gives it."""
        return posixpath.splitext(posixpath.basename(subject.path))[0]

    def instructions(self, subject: Subject) -> str:
        """The file that an agent reads as the subject's text."""
        return subject.entry

    def entry_of(self, file: str) -> str | None:
        """For lint, which needs no repository: the entry of the subject that a file is, or is part of."""
        return file if file.endswith(self.entry_suffixes) else None

    def is_complete(self, entry: str, real_folder: str) -> bool:
        """Whether lint takes this entry file when it comes across it in a folder."""
        return True

    def growth(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterable[str]:
        """What the entry's `new` fields allow that the `old` did not, beyond what any subject can gain."""
        return ()

    def drift(
        self, repository: Repository, base: Repository, paths: Iterable[str]
    ) -> Iterable[tuple[str, Finding]]:
        """What has drifted outside the subjects' own files, by subject. `base` holds the judging rules."""
        return ()

    def recover(self, worktree: Worktree, notify: Notify) -> None:
        """When a command starts: finish or undo what a killed one left."""
        return

    def runners(self, repository: Repository) -> dict[str, dict[str, Any]]:
        """The settings of runners that experiments can name without defining them."""
        return {}

    def helper_files(self, repository: Repository) -> list[Path]:
        """Programs that it runs with the user's access. An agent may use only committed ones."""
        return []

    def files_beside(self, copy: Path) -> list[Path]:
        """What else is read when a variant names this file."""
        return []


# Where two rows match the same file, the later one wins.
KINDS = LazyTable[SubjectKind](
    {
        "skill": "apex_refinery.repository.subjects.skill_kinds:SKILL_FOLDER",
        "apex-skill": "apex_refinery.repository.subjects.skill_kinds:APEX_SKILL",
        "process": "apex_refinery.processes.kind:PROCESS",
        "file": "apex_refinery.repository.subjects.skill_kinds:INSTRUCTION_FILE",
        "playbook": "apex_refinery.repository.subjects.skill_kinds:LONE_PLAYBOOK",
        "attached": "apex_refinery.repository.subjects.attached:ATTACHED_FILE",
        "widget": "apex_refinery.widgets.kind:WIDGET",
    }
)


def kind_of(subject: Subject) -> SubjectKind:
    return KINDS[subject.row]


def recorded_kind(repository: Repository, stored_as: str, path: str) -> SubjectKind:
    """The kind of the subject that a record names."""
    matches = [it for it in KINDS.values() if it.stored_as == stored_as and it.claims(repository, path)]
    return matches[-1] if matches else KINDS["file"]


def kind_of_entry(entry: str) -> SubjectKind:
    """By the file's name alone."""
    name = f"/{os.path.basename(entry).lower()}"
    matches = [it for it in KINDS.values() if name.endswith(it.entry_suffixes)]
    return matches[-1] if matches else KINDS["file"]
