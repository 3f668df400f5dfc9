"""The subjects of a working tree or a commit, of every kind."""

import posixpath
from functools import cached_property

from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.text import one_line
from apex_refinery.repository.subjects.file_index import FileIndex
from apex_refinery.repository.subjects.kinds import KINDS, kind_of, recorded_kind
from apex_refinery.repository.subjects.sources import LINK, SubjectHeader, WorkingFiles
from apex_refinery.repository.subjects.subject import Subject, folder_prefix, identity


class Inventory(FileIndex):
    @cached_property
    def subjects(self) -> dict[str, Subject]:
        """Every governed subject, by path."""
        if not isinstance(self.source, WorkingFiles):
            return {subject.path: subject for subject in self._find()}
        repository = self.repository
        key = repr(
            (repository.settings, repository.catalog, sorted(self._recorded_files), KINDS.rows, AGENTS.rows)
        )
        rows = self.source.remembered("subjects", key, lambda: [tuple(it) for it in self._find()])
        return {subject.path: subject for subject in map(Subject._make, rows)}

    def _find(self) -> list[Subject]:
        found = (subject for kind in KINDS.values() for subject in kind.find(self))
        return [subject for subject in found if not self.excludes.match(subject.entry)]

    def same_subject(self, other: Subject) -> Subject | None:
        """The subject at `other`'s path in this source, without reading all the rest."""
        return kind_of(other).find_again(self, other)

    def single_file(self, path: str) -> Subject:
        """The subject that a file is, or would be once recorded."""
        kind = recorded_kind(self.repository, "file", path)
        return kind.subject(self, path, path, folder_prefix(path), [path])

    def present(self, path: str, *, as_file: bool) -> Subject | None:
        """With `as_file`, also a listed file that no record or setting has made a subject yet."""
        return self.subjects.get(path) or (self.single_file(path) if as_file and self.lists(path) else None)

    def header(self, subject: Subject) -> SubjectHeader:
        is_link = f"{subject.entry[len(subject.prefix) :]}/" in subject.hashes
        return self.source.header((is_link and self.follow(subject.entry)) or subject.entry)

    def name(self, subject: Subject) -> str:
        return one_line(self.header(subject).name, 200) or self.own_name(subject)

    def own_name(self, subject: Subject) -> str:
        return kind_of(subject).own_name(self.repository, subject)

    def instructions(self, subject: Subject) -> str:
        return kind_of(subject).instructions(subject)

    def owner(self, path: str) -> Subject | None:
        """The innermost subject that `path`, a file or a folder, belongs to."""
        folders = {kind.name for kind in KINDS.values() if kind.is_folder}
        for subject in self.subjects.values():
            if subject.row not in folders and path in (subject.prefix + name for name in subject.hashes):
                return subject
        folder = self.skill_folder_of(path + "/")
        if folder is None or (not folder and self.is_governance(path)):
            return None
        return self.subjects.get(identity(folder))

    @property
    def unfollowed_links(self) -> list[str]:
        """Entry files that are links to nothing that git lists."""
        entries = (subject.entry for subject in self.subjects.values())
        links = (entry for entry in entries if str(self.source.fingerprint(entry)).startswith(LINK))
        return [entry for entry in links if not self.lists(self.follow(entry) or "")]

    def links_to(self, subject: Subject) -> list[str]:
        """The tracked symbolic links that lead to the subject, or to the folder that holds it."""
        folder = subject.prefix.removesuffix("/")
        places = {subject.entry, *((folder, posixpath.dirname(folder)) if kind_of(subject).is_folder else ())}
        return sorted(link for place in places for link in self._links_by_target.get(place, ()))
