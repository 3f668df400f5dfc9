"""What a proposal is filed against: a subject, the repository, or a slice."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from apex_refinery.common import checkout_link, frontmatter, yaml_io
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.globs import glob_matcher
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.repository.acceptance import earlier_paths
from apex_refinery.repository.hand_ledgers import read_ledgers
from apex_refinery.repository.record_types import SubjectRef
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects import names
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.views.entries import MemoryEntry
from apex_refinery.repository.views.ledger import ledger_table
from apex_refinery.repository.views.memory import memories, memory_key
from apex_refinery.repository.views.traceability import traceability_table
from apex_refinery.repository.views.view import read_table
from apex_refinery.repository.workspace import Workspace, open_workspace


class Target(Struct):
    about: SubjectRef
    subject: Subject | None = None

    @property
    def name(self) -> str:
        return self.about.name


def target_of(workspace: Workspace, subject: Subject) -> Target:
    name = workspace.inventory.name(subject)
    return Target(SubjectRef(kind=subject.kind, name=name, path=subject.path, digest=subject.digest), subject)


def resolve_target(workspace: Workspace, typed: str, cwd: Path) -> Target:
    inventory, settings = workspace.inventory, workspace.repository.settings
    typed = typed.strip()
    subject = names.exactly_named(inventory, typed)
    if subject is None and typed == settings.name:
        return Target(SubjectRef("repository", settings.name))
    if subject := subject or names.find_subject(inventory, typed, cwd):
        return target_of(workspace, subject)
    slices = sorted(set(_slice_ids(workspace)))
    for id in slices:
        if id.casefold() == typed.casefold():
            return Target(SubjectRef("slice", id))
    aliases = (settings.name, workspace.repository.root.name, settings.folder)
    if typed and typed.casefold() in map(str.casefold, aliases):
        return Target(SubjectRef("repository", settings.name))
    raise names.no_such_subject(inventory, typed, cwd, [settings.name, *slices])


def home_of(typed: object, cwd: Path, notify: Notify) -> Path:
    """Where to open the repository. A governed project uses the link only for a target that it lacks."""
    linked = checkout_link.linked_root()
    own = linked and checkout_link.is_governed(linked) and checkout_link.own_root(str(cwd))
    if not (linked and own and own != linked and isinstance(typed, str)):
        return cwd
    if _knows(Path(own), typed, cwd, notify) or not _knows(Path(linked), typed, cwd, notify):
        return cwd
    name = one_line(typed, 200)
    notify(f"This project does not govern {name}, so Apex reads and files in the linked checkout {linked}.")
    return Path(linked)


def _knows(root: Path, typed: str, cwd: Path, notify: Notify) -> bool:
    with open_workspace(root, notify, dry_run=True) as workspace, suppress(names.UnknownSubject):
        resolve_target(workspace, typed, cwd)
        return True
    return False


def resolve_skill(workspace: Workspace, typed: str, cwd: Path) -> Target:
    """Like `resolve_target`, but refuses the repository and slices."""
    return target_of(workspace, names.require_subject(workspace.inventory, typed.strip(), cwd))


def to_type(workspace: Workspace, target: Target) -> str:
    """What names this target, and no other, on a command line."""
    with suppress(ApexError):
        if target.subject is None or names.exactly_named(workspace.inventory, target.name) == target.subject:
            return target.name
    path = str(target.about.path)
    return path if "/" in path else f"./{path}"


def keys_of(workspace: Workspace, target: Target) -> set[str]:
    """The `memory_key`s that records use for this target, including its paths before a move."""
    path = target.about.path
    return earlier_paths(workspace.records.changes.values(), path) if path else {memory_key(target.about)}


def memory_of(workspace: Workspace, target: Target) -> list[MemoryEntry]:
    """Newest first."""
    records, ledger = workspace.records, workspace.views.ledger
    keys = keys_of(workspace, target)
    found = memories(records, ledger, only=keys).values()
    by_hand = [it.remembered() for it in read_ledgers(workspace.inventory).entries if it.subject in keys]

    def time_of(entry: MemoryEntry) -> str:
        change = records.changes.get(entry.change)
        return change.at if change else str(ledger.reverted[entry.change].get("date"))

    timed = [(time_of(it), it) for memory in found for it in memory.entries]
    timed += [(it.date, it) for it in by_hand]
    return [entry for _, entry in sorted(timed, key=lambda pair: pair[0], reverse=True)]


def scope_of(workspace: Workspace, target: Target) -> dict[str, Target]:
    """The target itself and everything inside it, by each `memory_key` that means them."""
    inventory, inside = workspace.inventory, [target]
    if target.about.kind == "repository":
        inside += [Target(SubjectRef("slice", id)) for id in _slice_ids(workspace)]
        inside += [target_of(workspace, subject) for subject in inventory.subjects.values()]
    elif target.about.kind == "slice":
        listed = glob_matcher(_skills_of_slice(workspace, target.name))
        members = (target_of(workspace, subject) for subject in inventory.subjects.values())
        inside += [it for it in members if listed.match(it.name) or listed.match(str(it.about.path))]
    scope = {memory_key(each.about): each for each in inside}
    for change in workspace.records.changes.values():
        for accepted in change.accepts:
            if accepted.moved_from and accepted.path in scope:
                scope = dict.fromkeys(keys_of(workspace, scope[accepted.path]), scope[accepted.path]) | scope
    return scope


def _slice_ids(workspace: Workspace) -> Iterator[str]:
    """From the slices' own files, and from hand-written ledger and traceability rows."""
    repository = workspace.repository
    yield from (slice.id for _, slice in workspace.records.documents("slice"))
    hand_written = {view.path for view in workspace.views.all if view.has_hand_written_rows}
    for table in (ledger_table(repository), traceability_table(repository)):
        if table.path not in hand_written:
            continue
        for row in read_table(repository, table, ()).contents.hand_written_rows():
            if isinstance(row, dict) and isinstance(row.get("slice"), str):
                yield one_line(row["slice"], 200)


def _skills_of_slice(workspace: Workspace, id: str) -> list[str]:
    for path, slice in workspace.records.documents("slice"):
        if slice.id == id:
            text = workspace.repository.text(path) or ""
            try:
                fields: Any = frontmatter.metadata(text) if path.endswith(".md") else yaml_io.load(text)
            except Unreadable as error:
                raise ApexError(f"{path}: {error}", "Correct the slice's file.") from None
            listed = (fields.get("skills") if isinstance(fields, dict) else None) or []
            return [str(name) for name in (listed if isinstance(listed, list) else [listed])]
    return []
