"""A candidate: a subject with an edit applied. Whatever is tried, approved or promoted is built here."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.files import canonical, content_hash
from apex_refinery.repository.record_types import Edit
from apex_refinery.repository.subjects import versions
from apex_refinery.repository.subjects.edits import apply_file_edit, require_inside
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.subject import Subject, digest_of


class Candidate(NamedTuple):
    files: dict[str, bytes]
    """By name, as an agent would read them: a symbolic link stands for what it leads to."""
    executable: frozenset[str]
    digest: str


def as_it_stands(inventory: Inventory, subject: Subject) -> Candidate:
    paths, source = dict(_real_paths(inventory, subject)), inventory.source
    try:
        files = {name: canonical(source.read(path)) for name, path in paths.items()}
    except Unreadable as error:
        raise ApexError(f"A file of {subject.path} cannot be used: {error}.", "Have git ignore it.") from None
    for name, path in paths.items():
        if content_hash(files[name]) != source.fingerprint(path):
            raise ApexError(f"{path} changed while apex was reading it.", "Rerun.")
    executable = frozenset(name for name, path in paths.items() if source.is_executable(path))
    return Candidate(files, executable, subject.digest)


def with_edit(subject: Subject, base: Candidate, edit: Edit) -> Candidate:
    """The edit, and then its version bump."""
    edited = only_edited(subject, base, edit)
    raised = versions.raised(subject.entry_name, base.files, edited.files, edit.reason)
    own = {name: data for name, data in raised.items() if f"{name}/" not in subject.hashes}
    files = edited.files | own
    return edited._replace(files=files, digest=digest_of(hashes_after(subject, base, files)))


def only_edited(subject: Subject, base: Candidate, edit: Edit) -> Candidate:
    files, executable = dict(base.files), set(base.executable)
    for file in edit.files:
        name = file.path
        before = files.pop(name, None)
        require_inside(subject, name, before)
        if (after := apply_file_edit(file, before)) is not None:
            files[name] = after
        if file.executable and before is None:
            executable.add(name)
    if digest_of(hashes_after(subject, base, files)) != edit.digest:
        raise ApexError(
            f"The edit does not give the digest that it states for {subject.path}.",
            "Its record was redacted or altered. File the edit again.",
        )
    return Candidate(files, frozenset(executable & files.keys()), edit.digest)


def hashes_after(subject: Subject, base: Candidate, files: Mapping[str, bytes]) -> dict[str, str]:
    kept = {name: hash for name, hash in subject.hashes.items() if name in files or name not in base.files}
    return kept | {name: content_hash(data) for name, data in files.items() if data != base.files.get(name)}


def changed_names(before: Candidate, after: Candidate) -> list[str]:
    names = before.files.keys() | after.files.keys()
    return sorted(name for name in names if before.files.get(name) != after.files.get(name))


def _real_paths(inventory: Inventory, subject: Subject) -> Iterator[tuple[str, str]]:
    for name in subject.hashes:
        # A name below a linked folder is not listed itself, so the link is followed first.
        link = next((own for own in _parents(name) if own in subject.hashes), None)
        folder = link and inventory.follow(subject.prefix + link)
        path = inventory.follow(folder + name[len(link) :] if link and folder else subject.prefix + name)
        if path and inventory.lists(path):
            yield name, path


def _parents(name: str) -> Iterator[str]:
    return (name[:end] for end, character in enumerate(name) if character == "/")
