"""A settings file that the user owns, edited in memory one value at a time."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from apex_refinery.agents.install import json_text, toml_text
from apex_refinery.agents.interface import SettingsEntry
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.text import decode_file
from apex_refinery.common.validation import Keys

ABSENT = object()


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self._path, self._syntax = path, toml_text if path.suffix == ".toml" else json_text
        self.exists = path.exists()
        try:
            self._file = decode_file(path.read_bytes() if self.exists else b"")
            if self._file.encoding != "utf-8":
                raise ValueError("it is not UTF-8 text")
            self._text = self._as_read = self._file.text if self._file.text.strip() else self._syntax.EMPTY
            self._data = self._syntax.load(self._text)
        except (Unreadable, ValueError, RecursionError) as error:
            raise self._unusable(f"cannot be parsed: {error}") from None

    @property
    def edited(self) -> bytes | None:
        return None if self._text == self._as_read else self._file.encode(self._text)

    @property
    def is_blank(self) -> bool:
        return self._text.strip() in ("", "{}")

    def get(self, keys: Keys) -> Any:
        found = self._data
        for depth, key in enumerate(keys):
            if not isinstance(found, dict):
                raise self._unusable(f"has no mapping at {_dotted(keys[:depth])}")
            if key not in found:
                return ABSENT
            found = found[key]
        return found

    def place_of(self, entry: SettingsEntry) -> Keys | None:
        """Where the entry is, exactly as given."""
        found = self.get(entry.keys)
        if found is ABSENT or not entry.is_item:
            return entry.keys if found == entry.value else None
        if not isinstance(found, list):
            raise self._unusable(f"has no list at {_dotted(entry.keys)}")
        return (*entry.keys, found.index(entry.value)) if entry.value in found else None

    def add(self, entry: SettingsEntry) -> list[Keys]:
        """Returns the containers that had to be made for it."""
        keys, value = entry.keys, entry.value
        if entry.is_item:
            keys = (*keys, 0 if (items := self.get(keys)) is ABSENT else len(items))
        made = []
        while self.get(keys[:-1]) is ABSENT:
            keys, value = keys[:-1], [value] if isinstance(keys[-1], int) else {keys[-1]: value}
            made.append(keys)
        holder = self.get(keys[:-1])
        holder.append(value) if isinstance(holder, list) else holder.update({keys[-1]: copy.deepcopy(value)})
        self._rewrite(lambda: self._syntax.insert(self._text, keys, value), keys)
        return made

    def remove(self, keys: Keys) -> None:
        del self.get(keys[:-1])[keys[-1]]
        self._rewrite(lambda: self._syntax.delete(self._text, keys), keys)

    def _rewrite(self, edit: Callable[[], str], keys: Keys) -> None:
        """Edits the text, and checks that it parses to the intended data."""
        try:
            text = edit()
            data = self._syntax.load(text)
            if _non_empty(data) != _non_empty(self._data):
                raise ValueError("the edit would change other settings")
        except ValueError as error:
            raise self._unusable(f"is laid out so that {_dotted(keys)} cannot be edited: {error}") from None
        self._text, self._data = text, data

    def _unusable(self, problem: str) -> ApexError:
        return ApexError(f"{self._path} {problem}. Nothing was changed.", "Correct that file, then rerun.")


def _non_empty(data: dict[str, Any]) -> dict[str, Any]:
    """Ignores empty tables: in TOML, removing a subtable also removes a parent that was only implied."""
    return {key: value for key, value in data.items() if value != {}}


def _dotted(keys: Keys) -> str:
    return f"`{'.'.join(map(str, keys))}`" if keys else "its top"
