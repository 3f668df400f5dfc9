"""The subjects that differ from what the change records accept."""

from collections.abc import Callable, Hashable, Sequence

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.repository.acceptance import Accepted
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


def find_drift(inventory: Inventory, accepted: dict[str, Accepted], files: WorkingFiles) -> list[Drift]:
    subjects, absent = inventory.subjects, {identity(file) for file in files.not_checked_out}
    added: list[Drift] = []
    changed: list[Drift] = []
    for path, subject in subjects.items():
        latest = accepted.get(path)
        if latest is None or not latest.settles_on(subject.digest):
            is_new = latest is None or latest.digests == {None}
            (added if is_new else changed).append(Drift(path, inventory.name(subject), subject))
        elif (links := latest.any_head.links) and (
            lost := set(links) - absent - set(inventory.links_to(subject))
        ):
            changed.append(Drift(path, inventory.name(subject), subject, lost_links=sorted(lost)))
    gone = [
        Drift(path, latest.any_head.name, None)
        for path, latest in accepted.items()
        if path not in subjects and not latest.settles_on(None) and _is_expected_here(inventory, path, absent)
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
