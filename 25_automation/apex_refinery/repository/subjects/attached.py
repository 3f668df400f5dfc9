"""An attached file: one that an agent loads with a skill, and that the skill's digest does not cover."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from apex_refinery.common.errors import Unreadable
from apex_refinery.common.files import content_hash
from apex_refinery.repository.record_types import ATTACHED
from apex_refinery.repository.subjects.kinds import SubjectKind
from apex_refinery.repository.subjects.plugins import is_manifest, manifest_hash
from apex_refinery.repository.subjects.sources import LINK
from apex_refinery.repository.subjects.subject import Subject, digest_of, folder_prefix, identity

if TYPE_CHECKING:
    from apex_refinery.repository.repository import Repository
    from apex_refinery.repository.subjects.file_index import FileIndex


class AttachedFile(SubjectKind):
    """A shared file, a plugin's part, or a file of a skill in a folder where Apex looks for none."""

    name = stored_as = ATTACHED
    is_one_file = True

    def find(self, index: FileIndex) -> Iterable[Subject]:
        """They are not counted or named as skills. `LoadGraph.attached` lists them."""
        return ()

    def find_again(self, index: FileIndex, subject: Subject) -> Subject | None:
        return self.at(index, subject.entry)

    def at(self, index: FileIndex, path: str) -> Subject | None:
        """The subject that this file is, if anything loads it."""
        hash = index.source.fingerprint(path) if index.lists(path) else None
        if hash is None:
            return None
        if hash.startswith(LINK):
            hash = content_hash(hash.encode(errors="surrogateescape"))
        elif is_manifest(path):
            with suppress(OSError, Unreadable):
                hash = manifest_hash(index.source.read(path))
        prefix = folder_prefix(path)
        hashes = {path[len(prefix) :]: hash}
        return Subject(self.stored_as, identity(path), path, prefix, hashes, digest_of(hashes), self.name)

    def own_name(self, repository: Repository, subject: Subject) -> str:
        return subject.path


ATTACHED_FILE = AttachedFile()
