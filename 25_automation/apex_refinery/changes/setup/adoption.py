"""Taking over a hand-kept Apex tree without losing any of it."""

import posixpath

from apex_refinery.checks.gates.schema import schema_and_template_paths
from apex_refinery.common import layout
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify
from apex_refinery.repository.views.plan import tables
from apex_refinery.repository.views.rows import GENERATED_MARK


class Adoption(Struct):
    paths: list[str]
    originals: dict[str, bytes]
    """A copy of each hand-kept registry, ledger or traceability file that becomes a view."""


def adopt(repository: Repository, notify: Notify) -> Adoption:
    root = repository.root
    views = {
        it.path: (root / it.path).read_bytes() for it in tables(repository) if (root / it.path).is_file()
    }
    hand_kept_views = {path: data for path, data in views.items() if GENERATED_MARK.encode() not in data}
    items = [
        item.path for items in repository.records.items.values() for item in items if item.state != "newer"
    ]
    schemas, templates = schema_and_template_paths(repository)
    present = (
        it for it in {*items, *schemas, *templates, repository.at(layout.RANKING)} if (root / it).is_file()
    )
    paths = sorted([*(path for path in present if not _is_as_shipped(repository, path)), *hand_kept_views])
    folder = repository.at(layout.ADOPTED_VIEWS)
    originals = {f"{folder}/{posixpath.basename(path)}": data for path, data in hand_kept_views.items()}
    if originals:
        notify(f"{count(len(originals), 'hand-kept list')} became views. The originals are in {folder}/.")
    for script in map(repository.at, layout.required_files()):
        if script.endswith(".py") and (root / script).is_file() and not _is_as_shipped(repository, script):
            notify(f"{script} is your own, and is kept. For Apex's, `git rm` it, commit, and rerun init.")
    return Adoption(paths, {path: data for path, data in originals.items() if not (root / path).exists()})


def _is_as_shipped(repository: Repository, path: str) -> bool:
    shipped = repository.shipped_text(path)
    return (
        shipped is not None
        and (repository.root / path).read_bytes().replace(b"\r\n", b"\n") == shipped.encode()
    )
