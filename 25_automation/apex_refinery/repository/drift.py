"""The subjects that differ from what the change records accept."""

from collections.abc import Callable, Hashable, Iterator, Sequence

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.repository.acceptance import Accepted
from apex_refinery.repository.attachments import Attachments
from apex_refinery.repository.inherited_policies import InheritedPolicies
from apex_refinery.repository.subjects.attached import ATTACHED_FILE
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.sources import WorkingFiles
from apex_refinery.repository.subjects.subject import Subject, identity


class Drift(Struct):
    path: str
    name: str
    subject: Subject | None
    """None where it is gone."""
    moved_from: str | None = None
    lost_links: Sequence[str] = ()
    gained_links: Sequence[str] = ()
    """New symbolic links that load it from a place with a stricter policy."""
    is_attached: bool = False


def find_drift(inventory: Inventory, accepted: dict[str, Accepted], files: WorkingFiles) -> list[Drift]:
    subjects, absent = inventory.subjects, {identity(file) for file in files.not_checked_out}
    added: list[Drift] = []
    changed: list[Drift] = []
    for path, subject in subjects.items():
        latest = accepted.get(path)
        if latest is None or not latest.settles_on(subject.digest):
            is_new = latest is None or latest.digests == {None}
            (added if is_new else changed).append(Drift(path, inventory.name(subject), subject))
        elif (links := latest.any_head.links) and (lost := _lost(inventory, subject, links) - absent):
            changed.append(Drift(path, inventory.name(subject), subject, lost_links=sorted(lost)))
    gone = [
        Drift(path, latest.any_head.name, None)
        for path, latest in accepted.items()
        if path not in subjects and not latest.is_attached
        if not latest.settles_on(None) and _is_expected_here(inventory, path, absent)
    ]
    _pair_moves(
        added, gone, lambda it: it.subject.digest if it.subject else accepted[it.path].any_head.digest
    )
    _pair_moves(added, gone, lambda it: it.name)
    arrivals = [it.subject for it in added if it.subject and not it.moved_from]
    if arrivals and 0 < len(gone) <= limits.RENAMED_AT_ONCE:
        from apex_refinery.repository.subjects.past import renames

        departures = (accepted[it.path].any_head for it in gone)
        origins = renames(inventory, departures, arrivals)
        _pair_moves(added, gone, lambda it: origins.get(it.path, it.path))
    return sorted([*added, *changed, *gone], key=lambda drift: drift.path)


def attached_drift(attachments: Attachments, files: WorkingFiles) -> Iterator[Drift]:
    """The attached files that differ from their records. One that nothing loads any more is free."""
    inventory, absent = attachments.inventory, {identity(file) for file in files.not_checked_out}
    for path, latest in attachments.accepted.items():
        if latest.is_attached and path not in inventory.subjects and path not in absent:
            if latest.settles_on(_digest(ATTACHED_FILE.at(inventory, path))):
                continue
            if path in attachments.graph.attached and not latest.settles_on(_digest(attachments.now(path))):
                yield Drift(path, path, attachments.now(path), is_attached=True)


def with_drift_from_git(
    drifts: list[Drift], attachments: Attachments, policies: InheritedPolicies, files: WorkingFiles
) -> list[Drift]:
    """Adds what only the merge base can show: changed files that have no record yet, and new links."""
    found, inventory = {drift.path: drift for drift in drifts}, attachments.inventory
    absent = {identity(file) for file in files.not_checked_out}
    for path in set(attachments.unrecorded) - absent if attachments.other_files_changed() else ():
        if not attachments.is_as_before(path, _digest(subject := attachments.now(path))):
            found[path] = Drift(path, path, subject, is_attached=True)
    for path, subject in inventory.subjects.items() if attachments.new_links else ():
        if (
            path not in found
            and path in attachments.accepted
            and (links := policies.tightening_links(path) & attachments.new_links)
        ):
            recorded = {link for head in attachments.accepted[path].heads.values() for link in head.links}
            if gained := sorted(links - recorded):
                found[path] = Drift(path, inventory.name(subject), subject, gained_links=gained)
    return [found[path] for path in sorted(found)]


def _lost(inventory: Inventory, subject: Subject, links: list[str]) -> set[str]:
    return set(links).difference(inventory.links_to(subject), inventory.aliases(subject.entry))


def _digest(subject: Subject | None) -> str | None:
    return subject.digest if subject else None


def _is_expected_here(inventory: Inventory, path: str, not_checked_out: set[str]) -> bool:
    entries = (path, f"{path}/SKILL.md")
    return not_checked_out.isdisjoint(entries) and not any(map(inventory.excludes.match, entries))


def _pair_moves(added: list[Drift], gone: list[Drift], key: Callable[[Drift], Hashable]) -> None:
    """Turn an addition and a deletion that share `key` into one move, in place."""
    origins = {key(drift): drift for drift in gone}
    for index, drift in enumerate(added):
        if not drift.moved_from and (origin := origins.pop(key(drift), None)):
            added[index] = drift.replace(moved_from=origin.path)
    moved = {drift.moved_from for drift in added}
    gone[:] = [drift for drift in gone if drift.path not in moved]
