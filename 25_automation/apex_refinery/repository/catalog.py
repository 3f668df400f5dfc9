"""The catalog of kinds, which drives sync, validation and the structure gate."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from apex_refinery.common import layout, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.globs import glob_matcher
from apex_refinery.common.schemas import load_configuration, unusable_file
from apex_refinery.common.structs import Struct
from apex_refinery.repository.settings import folder_name

# Commands write these, and nobody edits them. Every other kind is a document that people write.
RECORD_KINDS = (
    "change",
    "evidence_packet",
    "proposal",
    "mistake",
    "lesson",
    "case",
    "experiment",
    "selection",
    "review",
    "approval",
)
_ESSENTIAL_KINDS = (*RECORD_KINDS, "skill", "adr", "persona", "command")
_PATH_KEYS = ("folder", "schema", "template", "registry")
_ANY_FOLDERS = r"(?:[^/]*+/)*+"
_NEVER_AN_ITEM = r"(?!\.|(?i:readme|index)\.md\Z)(?=[^/]*+\Z(?<!\.registry\.yaml))"


class CatalogKind(Struct, rename={"name": "kind"}):
    """A row of the catalog, its paths relative to the git root."""

    name: str
    folder: str
    glob: str | tuple[str, ...] = "*.yaml"
    schema: str | None = None
    template: str | None = None
    registry: str | None = None
    traced: bool = False
    optional: bool = False

    @property
    def globs(self) -> tuple[str, ...]:
        return (self.glob,) if isinstance(self.glob, str) else self.glob

    @property
    def is_recursive(self) -> bool:
        return any(glob.startswith("**/") for glob in self.globs)

    def matcher(self) -> re.Pattern[str]:
        """Matches the path, from the git root, of any item of this kind."""
        names = (
            (_ANY_FOLDERS if glob.startswith("**/") else "")
            + f"{_NEVER_AN_ITEM}(?:{glob_matcher([glob.removeprefix('**/')]).pattern})"
            for glob in self.globs
        )
        return re.compile(f"{re.escape(self.folder)}/(?:{'|'.join(names)})")


def files_under(root: Path, folder: str, *, recursive: bool = True) -> Iterator[str]:
    pending = [folder]
    while pending:
        current = pending.pop()
        try:
            entries = list(os.scandir(root / current))
        except (FileNotFoundError, NotADirectoryError):
            continue
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                yield f"{current}/{entry.name}"
            elif recursive:
                pending.append(f"{current}/{entry.name}")


def parse_catalog(text: str, prefix: str) -> dict[str, CatalogKind]:
    """The kinds by name. One that commands rely on, and the file leaves out, keeps its shipped row."""
    path = prefix + layout.CATALOG
    kinds: dict[str, CatalogKind] = {}
    for index, row in enumerate(load_configuration(text, path, layout.CATALOG_SCHEMA)["kinds"]):
        paths = {key: prefix + folder_name(row[key]) for key in _PATH_KEYS if row.get(key)}
        kind = msgspec.convert(row | paths, CatalogKind)
        if clash := _clash(kind, kinds):
            raise unusable_file(path, Unreadable(clash, yaml_io.line_of(text, ["kinds", index])))
        kinds[kind.name] = kind
    if lacking := [name for name in _ESSENTIAL_KINDS if name not in kinds]:
        shipped = parse_catalog(layout.shipped_text(layout.CATALOG), prefix)
        # A repository that predates a kind needs no folder or registry for it until it upgrades.
        for kind in (shipped[name] for name in lacking):
            kinds[kind.name] = kind if kind.name == "change" else kind.replace(optional=True, registry=None)
    return kinds


def _clash(kind: CatalogKind, others: dict[str, CatalogKind]) -> str | None:
    if kind.name in others:
        return f"the kind {kind.name} is listed twice"
    if kind.registry and any(other.registry == kind.registry for other in others.values()):
        return f"two kinds share the registry {kind.registry}"
    if kind.name in RECORD_KINDS and not (kind.schema and kind.template):
        return f"the kind {kind.name} needs a schema and a template"
    if kind.name == "change" and not kind.registry:
        return "the kind change needs a registry, which is the ledger"
    return None
