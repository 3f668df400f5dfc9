"""A candidate: a subject with an edit applied. Whatever is tried, approved or promoted is built here."""

from collections.abc import Iterator
from typing import NamedTuple

from apex_refinery.base.errors import ApexError, Unreadable
from apex_refinery.store.files import canonical, content_hash
from apex_refinery.subjects.edits import Edit, apply_file_edit
from apex_refinery.subjects.inventory import Inventory
from apex_refinery.subjects.subject import Subject, digest_of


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
    files, hashes, executable = dict(base.files), dict(subject.hashes), set(base.executable)
    for file in edit["files"]:
        name = file["path"]
        after = apply_file_edit(file, files.pop(name, None))
        hashes.pop(name, None)
        if after is not None:
            files[name], hashes[name] = after, content_hash(after)
        if file.get("executable"):
            executable.add(name)
    if digest_of(hashes) != edit["digest"]:
        raise ApexError(
            f"The edit does not give the digest that it states for {subject.path}.",
            "Its record was altered. `apex check` says more.",
        )
    return Candidate(files, frozenset(executable & files.keys()), edit["digest"])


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
