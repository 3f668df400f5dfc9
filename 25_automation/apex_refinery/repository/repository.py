"""A governed repository: its settings, catalog, schemas and records."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from apex_refinery.common import checkout_link, layout, limits
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.flow import load_with_rows
from apex_refinery.common.schemas import Schema, shipped_schema, unusable_file
from apex_refinery.common.text import read_bytes, read_text
from apex_refinery.repository import debris
from apex_refinery.repository.cache import StructCache
from apex_refinery.repository.catalog import RECORD_KINDS, CatalogKind, files_under, parse_catalog
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.items import CatalogItem, item_class, read_item, unreadable_item
from apex_refinery.repository.originals import read_originals
from apex_refinery.repository.record_types import StoredRecord
from apex_refinery.repository.records import Records
from apex_refinery.repository.settings import Settings, parse_settings

_Record = TypeVar("_Record", bound=StoredRecord)


class Repository:
    """`overrides` stand in for files of the working tree: a base's rules, or what `init` will write."""

    def __init__(self, worktree: Worktree, overrides: Mapping[str, str] | None = None) -> None:
        self.worktree = worktree
        self.root: Path = worktree.root
        self.overrides = overrides or {}
        self._schemas: dict[str, list[Schema]] = {}
        self._files: dict[str, list[str]] = {}
        text = self.text(layout.SETTINGS)
        if text is None:
            linked = checkout_link.linked_root()
            raise ApexError(
                f"This repository is not governed yet: {self.root} has no {layout.SETTINGS}.",
                f"Run this in the linked checkout {linked}, or run `apex init` to govern this one too."
                if linked
                else "Run `apex init --light`. For the full layout, with schemas to edit, leave out --light.",
            )
        self.settings: Settings = parse_settings(text)
        self.prefix = f"{self.settings.folder}/" if self.settings.folder else ""

    def at(self, place: str) -> str:
        """A place of the layout, as a path from the git root."""
        return self.prefix + place

    def text(self, path: str, *, is_record: bool = False) -> str | None:
        limit = limits.RECORD_BYTES if is_record else limits.TEXT_FILE_BYTES
        try:
            return self.overrides[path] if path in self.overrides else read_text(self.root / path, limit)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except Unreadable as error:
            raise unusable_file(path, error) from None

    def shipped_text(self, path: str) -> str | None:
        place = path.removeprefix(self.prefix)
        return layout.shipped_text(place) if place in layout.required_files() else None

    def text_or_shipped(self, path: str) -> str:
        """The text in force. A missing file is the structure gate's to report, and must not stop others."""
        text = self.text(path)
        if text is None or self._is_unedited_older_copy(path, text):
            text = self.shipped_text(path)
        if text is None:
            raise ApexError(f"{path} is missing.", f"Restore it, or correct {self.at(layout.CATALOG)}.")
        return text

    def _is_unedited_older_copy(self, path: str, text: str) -> bool:
        """Such a schema or template says nothing of the user's, so this version's stands in for it."""
        place = path.removeprefix(self.prefix)
        if not place.startswith((layout.SCHEMAS, layout.TEMPLATES)):
            return False
        return self.shipped_text(path) not in (None, text) and self._original_texts.get(place) == text

    @cached_property
    def _original_texts(self) -> Mapping[str, str]:
        with suppress(ApexError):  # With a damaged list, every copy counts as edited.
            if (originals := read_originals(self)) and not originals.are_newer:
                return originals.files
        return {}

    def is_edited_older_copy(self, path: str) -> bool:
        """Whether the file holds the user's edits to a text that this version has changed since."""
        original, shipped = self._original_texts.get(path.removeprefix(self.prefix)), self.shipped_text(path)
        return original not in (None, shipped) and self.text_or_shipped(path) != shipped

    @cached_property
    def catalog(self) -> dict[str, CatalogKind]:
        return parse_catalog(self.text_or_shipped(self.at(layout.CATALOG)), self.prefix)

    def schema(self, path: str) -> Schema:
        text = self.text_or_shipped(path)
        if text == self.shipped_text(path):
            return shipped_schema(path.removeprefix(self.prefix))
        try:
            return Schema.parse(text)
        except Unreadable as error:
            raise unusable_file(path, error) from None

    def schemas_for(self, kind: CatalogKind) -> list[Schema]:
        """The repository's schema. A record must also keep the shape that this version's code reads."""
        if kind.name not in self._schemas:
            try:
                schemas = [self.schema(kind.schema)] if kind.schema else []
            except ApexError:
                schemas = []  # The schema gate reports it once, instead of once per item.
            if kind.name in RECORD_KINDS:
                shipped = shipped_schema(f"{layout.SCHEMAS}/records/{kind.name}.schema.json")
                schemas += [] if shipped in schemas else [shipped.allowing_extra_keys()]
            self._schemas[kind.name] = schemas
        return self._schemas[kind.name]

    def parse(self, kind: str, path: str, data: bytes) -> CatalogItem:
        return read_item(kind, path, data, self.schemas_for(self.catalog[kind]))

    @cached_property
    def records(self) -> Records:
        return Records({name: self._items(kind) for name, kind in self.catalog.items()})

    def files_beside(self, kind: CatalogKind) -> list[str]:
        """Every file in the kind's folder, an item or not, as it was when first asked for."""
        if kind.name not in self._files:
            self._files[kind.name] = list(files_under(self.root, kind.folder, recursive=kind.is_recursive))
        return self._files[kind.name]

    def _items(self, kind: CatalogKind) -> list[CatalogItem]:
        def read(path: str) -> CatalogItem:
            limit = limits.RECORD_BYTES if kind.name in RECORD_KINDS else limits.TEXT_FILE_BYTES
            return self.parse(kind.name, path, read_bytes(f"{self.root}/{path}", limit))

        key = [schema.definition for schema in self.schemas_for(kind)]
        cache, items = StructCache(self.worktree, f"kind-{kind.name}", read, item_class(kind.name), key), []
        paths, unchanged = sorted(filter(kind.matcher().match, self.files_beside(kind))), cache.unchanged()
        if debris.could_hold_copies("".join(paths)):
            paths = [path for path in paths if not debris.original_of(path)]
        for path in paths:
            try:
                items.append(unchanged.get(path) or cache.get(path))
            except Unreadable as error:
                items.append(unreadable_item(path, "", error))
            except OSError as error:
                items.append(unreadable_item(path, "", Unreadable(f"it cannot be read ({error.strerror})")))
        cache.save()
        return items

    def read_record(self, kind: type[_Record], id: str) -> _Record:
        """All of a record that is known to be sound."""
        return kind.from_document(self.read_document(kind.KIND, id))

    def read_document(self, kind: str, id: str) -> dict[str, Any]:
        """A sound record as plain data, with any keys that the repository has added."""
        return dict(load_with_rows(self.text(self.path_of(kind, id), is_record=True) or ""))

    def path_of(self, kind: str, id: str, suffix: str = ".yaml") -> str:
        return f"{self.catalog[kind].folder}/{id}{suffix}"

    def keeps_views_here(self) -> bool:
        """Whether commands maintain the views on the branch that is checked out."""
        if self.settings.light:
            return False
        return self.settings.views == "everywhere" or self.worktree.branch() == self.settings.default_branch
