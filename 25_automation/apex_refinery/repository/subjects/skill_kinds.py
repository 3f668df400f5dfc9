"""The forms of a skill: a SKILL.md folder, an Apex YAML file, an instruction file, and a lone playbook."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable
from typing import TYPE_CHECKING

from apex_refinery.common.paths import ancestors
from apex_refinery.repository.subjects.kinds import SubjectKind
from apex_refinery.repository.subjects.subject import Subject, folder_prefix

if TYPE_CHECKING:
    from apex_refinery.repository.repository import Repository
    from apex_refinery.repository.subjects.file_index import FileIndex

PLAYBOOK_SUFFIX = ".playbook.md"


class SkillFolder(SubjectKind):
    name = stored_as = "skill"
    is_folder = is_agent_skill = True
    entry_suffixes = ("/skill.md",)
    linter = "apex_refinery.checks.lint.skill:lint_skill_folder"

    def find(self, index: FileIndex) -> Iterable[Subject]:
        return (self._at(index, folder) for folder in index.skill_entries)

    def find_again(self, index: FileIndex, subject: Subject) -> Subject | None:
        folder = subject.prefix.removesuffix("/")
        return self._at(index, folder) if folder in index.skill_entries else None

    def _at(self, index: FileIndex, folder: str) -> Subject:
        prefix = f"{folder}/" if folder else ""
        return self.subject(index, folder, index.skill_entries[folder], prefix, index.files_by_skill[folder])

    def own_name(self, repository: Repository, subject: Subject) -> str:
        return repository.settings.name if subject.path == "." else posixpath.basename(subject.path)

    def entry_of(self, file: str) -> str | None:
        folder, name = os.path.split(file)
        if name.lower() == "skill.md":
            return file
        above = (
            os.path.join(it, entry) for it in ancestors(folder or ".") for entry in ("SKILL.md", "skill.md")
        )
        return next(filter(os.path.lexists, above), None)


class ApexSkill(SubjectKind):
    """A YAML definition, with its instructions in a playbook."""

    name = stored_as = "apex-skill"
    extension = ".yaml"
    entry_suffixes = (".yaml", ".yml")
    linter = "apex_refinery.checks.lint.skill:lint_apex_skill"

    def find(self, index: FileIndex) -> Iterable[Subject]:
        named = sorted(filter(index.repository.catalog["skill"].matcher().match, index.source.paths))
        return (self._at(index, it) for it in named if not index.skill_folder_of(it) and index.has(it))

    def find_again(self, index: FileIndex, subject: Subject) -> Subject | None:
        return self._at(index, subject.entry) if index.source.fingerprint(subject.entry) else None

    def _at(self, index: FileIndex, entry: str) -> Subject:
        folder, places = posixpath.dirname(entry), []
        if stated := index.source.header(entry).playbook:
            places = [index.repository.at(stated), stated, f"{folder}/{posixpath.basename(stated)}"]
        places = [*map(posixpath.normpath, places), posixpath.splitext(entry)[0] + PLAYBOOK_SUFFIX]
        playbook = next(filter(index.has, places), entry)
        common = posixpath.commonpath([folder, posixpath.dirname(playbook)])
        return self.subject(index, entry, entry, f"{common}/" if common else "", [entry, playbook])

    def instructions(self, subject: Subject) -> str:
        paths = (subject.prefix + name for name in subject.hashes if not name.endswith("/"))
        return next((path for path in paths if path != subject.entry), subject.entry)

    def entry_of(self, file: str) -> str | None:
        if os.path.basename(file).startswith("SKILL_") and file.endswith(self.entry_suffixes):
            return file
        beside = (file.removesuffix(PLAYBOOK_SUFFIX) + suffix for suffix in self.entry_suffixes)
        return next(filter(os.path.exists, beside), None) if file.endswith(PLAYBOOK_SUFFIX) else None

    def is_complete(self, entry: str, real_folder: str) -> bool:
        has_playbook = os.path.exists(os.path.splitext(entry)[0] + PLAYBOOK_SUFFIX)
        return has_playbook or real_folder.endswith("/13_skills/active")


class InstructionFile(SubjectKind):
    """Such as an agent or a command. It is governed once the settings include it, or a record names it."""

    name = stored_as = "file"
    is_one_file = True
    extension = ".md"

    def find(self, index: FileIndex) -> Iterable[Subject]:
        paths = (path for path in index.named_files if self.claims(index.repository, path))
        return (self.subject(index, path, path, folder_prefix(path), [path]) for path in paths)

    def find_again(self, index: FileIndex, subject: Subject) -> Subject | None:
        path = subject.entry
        is_there = index.source.fingerprint(path)
        return self.subject(index, path, path, folder_prefix(path), [path]) if is_there else None


class LonePlaybook(InstructionFile):
    """A playbook among the Apex skills that no YAML file names."""

    name = "playbook"
    may_predate_its_record = True
    extension = PLAYBOOK_SUFFIX

    def claims(self, repository: Repository, path: str) -> bool:
        return (
            path.endswith(PLAYBOOK_SUFFIX) and posixpath.dirname(path) == repository.catalog["skill"].folder
        )

    def find(self, index: FileIndex) -> Iterable[Subject]:
        playbooks = {path for path in index.source.paths if self.claims(index.repository, path)}
        playbooks -= set(map(APEX_SKILL.instructions, APEX_SKILL.find(index) if playbooks else ()))
        lone = (it for it in sorted(playbooks) if not index.skill_folder_of(it) and index.has(it))
        return (self.subject(index, path, path, folder_prefix(path), [path]) for path in lone)

    def own_name(self, repository: Repository, subject: Subject) -> str:
        return posixpath.basename(subject.path).removesuffix(PLAYBOOK_SUFFIX)


LONE_PLAYBOOK = LonePlaybook()
SKILL_FOLDER, APEX_SKILL, INSTRUCTION_FILE = SkillFolder(), ApexSkill(), InstructionFile()
