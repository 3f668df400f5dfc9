"""Tables whose rows load late, so that a command imports only the rows that it uses."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import TypeVar, cast

Row = TypeVar("Row")


class LazyTable(Mapping[str, Row]):
    """`rows` gives each name a `module:attribute`. Naming a row by text also keeps the imports one-way."""

    def __init__(self, rows: dict[str, str]) -> None:
        self.rows = rows

    def __getitem__(self, name: str) -> Row:
        module, attribute = self.rows[name].split(":")
        return cast(Row, getattr(import_module(module), attribute))

    def __contains__(self, name: object) -> bool:
        return name in self.rows

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)
