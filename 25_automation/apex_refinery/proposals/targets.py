"""What a proposal is filed against: a subject, the repository, or a slice."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from apex_refinery.base import frontmatter, link, yaml_io
from apex_refinery.base.errors import ApexError, Unreadable
from apex_refinery.base.text import one_line
from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.store.acceptance import earlier_paths
from apex_refinery.store.facts import About
from apex_refinery.store.session import Notify
from apex_refinery.store.views.entries import Entry
from apex_refinery.store.views.ledger import ledger_table
from apex_refinery.store.views.memory import memories, memory_key
from apex_refinery.store.views.traceability import traceability_table
from apex_refinery.store.views.view import read_table
from apex_refinery.subjects.inventory import glob_matcher
from apex_refinery.subjects.naming import (
    UnknownSubject,
    exactly_named,
    find_subject,
    no_such_subject,
    require_subject,
)
from apex_refinery.subjects.subject import Subject


class Target(NamedTuple):
    about: About
    subject: Subject | None = None

    @property
    def name(self) -> str:
        return self.about["name"]


def target_of(inspection: Inspection, subject: Subject) -> Target:
    name = inspection.inventory.name(subject)
    return Target(About(kind=subject.kind, name=name, path=subject.path, digest=subject.digest), subject)


def resolve_target(inspection: Inspection, typed: str, cwd: Path) -> Target:
    inventory, settings = inspection.inventory, inspection.repository.settings
    typed = typed.strip()
    subject = exactly_named(inventory, typed)
    if subject is None and typed == settings.name:
        return _entity("repository", settings.name)
    if subject := subject or find_subject(inventory, typed, cwd):
        return target_of(inspection, subject)
    slices = sorted(set(_slice_ids(inspection)))
    for id in slices:
        if id.casefold() == typed.casefold():
            return _entity("slice", id)
    aliases = (settings.name, inspection.repository.root.name, settings.folder)
    if typed and typed.casefold() in map(str.casefold, aliases):
        return _entity("repository", settings.name)
    raise no_such_subject(inventory, typed, cwd, [settings.name, *slices])


def home_of(typed: object, cwd: Path, notify: Notify) -> Path:
    """Where to open the repository. A governed project uses the link only for a target that it lacks."""
    linked = link.linked_root()
    own = linked and link.is_governed(linked) and link.own_root(str(cwd))
    if not (linked and own and own != linked and isinstance(typed, str)):
        return cwd
    if _knows(Path(own), typed, cwd, notify) or not _knows(Path(linked), typed, cwd, notify):
        return cwd
    name = one_line(typed, 200)
    notify(f"This project does not govern {name}, so Apex reads and files in the linked checkout {linked}.")
    return Path(linked)


def _knows(root: Path, typed: str, cwd: Path, notify: Notify) -> bool:
    with inspecting(root, notify, dry_run=True) as inspection, suppress(UnknownSubject):
        resolve_target(inspection, typed, cwd)
        return True
    return False


def resolve_skill(inspection: Inspection, typed: str, cwd: Path) -> Target:
    """Where only a subject will do."""
    return target_of(inspection, require_subject(inspection.inventory, typed.strip(), cwd))


def to_type(inspection: Inspection, target: Target) -> str:
    """What names this target, and no other, on a command line."""
    with suppress(ApexError):
        if target.subject is None or exactly_named(inspection.inventory, target.name) == target.subject:
            return target.name
    path = str(target.about["path"])
    return path if "/" in path else f"./{path}"


def keys_of(inspection: Inspection, target: Target) -> set[str]:
    """The `memory_key`s under which records speak of this target, from before any move too."""
    path = target.about["path"]
    return earlier_paths(inspection.records.changes.values(), path) if path else {memory_key(target.about)}


def memory_of(inspection: Inspection, target: Target) -> list[Entry]:
    """Newest first."""
    records, ledger = inspection.records, inspection.views.ledger
    found = memories(records, ledger, only=keys_of(inspection, target)).values()

    def time_of(entry: Entry) -> str:
        change = records.changes.get(entry.change)
        return change["at"] if change else str(ledger.reverted[entry.change].get("date"))

    return sorted((entry for memory in found for entry in memory.entries), key=time_of, reverse=True)


def scope_of(inspection: Inspection, target: Target) -> dict[str, Target]:
    """The target itself and everything inside it, by each `memory_key` that means them."""
    inventory, inside = inspection.inventory, [target]
    if target.about["kind"] == "repository":
        inside += [_entity("slice", id) for id in _slice_ids(inspection)]
        inside += [target_of(inspection, subject) for subject in inventory.subjects.values()]
    elif target.about["kind"] == "slice":
        listed = glob_matcher(_skills_of_slice(inspection, target.name))
        members = (target_of(inspection, subject) for subject in inventory.subjects.values())
        inside += [it for it in members if listed.match(it.name) or listed.match(str(it.about["path"]))]
    scope = {memory_key(each.about): each for each in inside}
    for change in inspection.records.changes.values():
        for accepted in change["accepts"]:
            if "moved_from" in accepted and accepted["path"] in scope:
                scope = (
                    dict.fromkeys(keys_of(inspection, scope[accepted["path"]]), scope[accepted["path"]])
                    | scope
                )
    return scope


def _entity(kind: str, name: str) -> Target:
    return Target(About(kind=kind, name=name, path=None, digest=None))


def _slice_ids(inspection: Inspection) -> Iterator[str]:
    """From the slices' own files, and from hand-written ledger and traceability rows."""
    repository = inspection.repository
    yield from (slice["id"] for _, slice in inspection.records.documents("slice"))
    hand_written = {view.path for view in inspection.views.all if view.has_hand_written_rows}
    for table in (ledger_table(repository), traceability_table(repository)):
        for row in (
            read_table(repository, table, ()).contents.hand_written_rows()
            if table.path in hand_written
            else ()
        ):
            if isinstance(row, dict) and isinstance(row.get("slice"), str):
                yield one_line(row["slice"], 200)


def _skills_of_slice(inspection: Inspection, id: str) -> list[str]:
    for path, slice in inspection.records.documents("slice"):
        if slice["id"] == id:
            text = inspection.repository.text(path) or ""
            try:
                fields: Any = frontmatter.metadata(text) if path.endswith(".md") else yaml_io.load(text)
            except Unreadable as error:
                raise ApexError(f"{path}: {error}", "Correct the slice's file.") from None
            listed = (fields.get("skills") if isinstance(fields, dict) else None) or []
            return [str(name) for name in (listed if isinstance(listed, list) else [listed])]
    return []
