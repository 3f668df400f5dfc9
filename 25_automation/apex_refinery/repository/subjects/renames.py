"""Which new subject is a gone one under another name, told by the text that they share."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from apex_refinery.common.errors import ApexError
from apex_refinery.repository.record_types import Acceptance
from apex_refinery.repository.subjects.candidate import Candidate, as_it_stands
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.past import PastVersions
from apex_refinery.repository.subjects.subject import Subject

# Higher than git's half, because skills that come from one template share much.
_LEAST_SHARE = 0.8


def renames(inventory: Inventory, gone: Iterable[Acceptance], added: Iterable[Subject]) -> dict[str, str]:
    """The old path by the new one. A gone subject whose text is not in git's history has no match."""
    old, alike = list(_earlier_texts(inventory, gone)), []
    for subject in added if old else ():
        with suppress(ApexError):
            new = _lines(as_it_stands(inventory, subject))
            same_kind = ((it.path, lines) for it, lines in old if it.kind == subject.kind)
            alike += [(_share(lines, new), subject.path, origin) for origin, lines in same_kind]
    origins: dict[str, str] = {}
    for share, path, origin in sorted(alike, reverse=True):
        if share >= _LEAST_SHARE and origin not in origins.values():
            origins.setdefault(path, origin)
    return origins


def _earlier_texts(
    inventory: Inventory, gone: Iterable[Acceptance]
) -> Iterator[tuple[Acceptance, set[bytes]]]:
    for accepted in gone:
        with suppress(ApexError):
            if earlier := PastVersions(inventory, accepted.kind, accepted.path).find(accepted.digest):
                yield accepted, _lines(earlier.content)


def _lines(content: Candidate) -> set[bytes]:
    return {line for data in content.files.values() for line in data.splitlines()}


def _share(old: set[bytes], new: set[bytes]) -> float:
    return sum(map(len, old & new)) / max(sum(map(len, old)), sum(map(len, new)), 1)
