"""Typed reading of a parsed document. Every complaint knows where in the document it belongs."""

import math
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, NoReturn, TypeVar

from apex_refinery.common.formats import SCHEMA_VERSION
from apex_refinery.common.validation import Keys, ValidationError, suggestion

Word = TypeVar("Word", bound=str)


class Node(NamedTuple):
    """A value and its place. A missing key and a null are both an absent node."""

    value: Any
    keys: Keys = ()

    @property
    def present(self) -> bool:
        return self.value is not None

    def fail(self, reason: str, remedy: str = "") -> NoReturn:
        raise ValidationError(self.keys, reason, remedy)

    def refuse(self, what: str, remedy: str) -> NoReturn:
        raise ValidationError(self.keys, f"{what} cannot be honoured", remedy, unsupported=True)

    def get(self, *names: str) -> "Node":
        """The value under the first of these names that is there."""
        fields = self.mapping()
        name = next((name for name in names if fields.get(name) is not None), names[0])
        return Node(fields.get(name), (*self.keys, name))

    def mapping(self) -> dict[str, Any]:
        if self.present and not isinstance(self.value, dict):
            self._expected("a mapping")
        return self.value or {}

    def pairs(self) -> Iterator[tuple[str, "Node"]]:
        return ((str(key), Node(item, (*self.keys, str(key)))) for key, item in self.mapping().items())

    def only(self, *known: str) -> "Node":
        for key, item in self.pairs():
            if key not in known:
                item.fail("this key is unknown", suggestion(key, known))
        return self

    def of_known_version(self) -> "Node":
        """For a whole file, before its keys are looked at: a newer one may have others."""
        stated = self.get("schema_version")
        if stated.integer(SCHEMA_VERSION, least=1) > SCHEMA_VERSION:
            stated.fail("it is for a newer version of Apex", "Upgrade apex-refinery.")
        return self

    def items(self) -> list["Node"]:
        if self.present and not isinstance(self.value, list):
            self._expected("a list")
        return [Node(item, (*self.keys, index)) for index, item in enumerate(self.value or ())]

    def one_or_more(self) -> list["Node"]:
        return self.items() if isinstance(self.value, list | None) else [self]

    def text(self, default: str | None = None) -> str:
        if not self.present and default is not None:
            return default
        if not isinstance(self.value, str) or (default is None and not self.value.strip()):
            self._expected("text")
        if not self.value.isascii() and self.value != self.value.encode(errors="replace").decode():
            self.fail("it holds half of a surrogate pair")
        return self.value

    def scalar(self) -> str:
        """Text, or a whole number that was typed without quotes."""
        if isinstance(self.value, float | bool):
            self.fail("its spelling is lost without quotes", "Put the value in quotes.")
        return str(self.value) if isinstance(self.value, int) else self.text(None if not self.value else "")

    def texts(self) -> tuple[str, ...]:
        return tuple(item.scalar() for item in self.one_or_more())

    def flag(self, default: bool | None = None) -> bool:
        value = self.value if self.present else default
        if not isinstance(value, bool):
            self._expected("true or false")
        return value

    def number(self, default: float | None = None, *, least: float = 0, most: float = math.inf) -> float:
        value = self.value if self.present else default
        if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e18:
            self._expected("a number")
        if not least <= value <= most:
            self.fail(f"{value:g} is below {least:g}" if value < least else f"{value:g} is above {most:g}")
        return value

    def integer(self, default: int | None = None, *, least: int = 0, most: float = math.inf) -> int:
        value = self.number(default, least=least, most=most)
        if value != int(value):
            self._expected("a whole number")
        return int(value)

    def optional_number(self, *, most: float = math.inf) -> float | None:
        return self.number(most=most) if self.present else None

    def optional_integer(self, *, least: int = 0) -> int | None:
        return self.integer(least=least) if self.present else None

    def choice(self, choices: Collection[Word], default: Word | None = None) -> Word:
        word = self.text(default)
        for choice in choices:
            if choice == word:
                return choice
        return self.fail(f"{word!r} is not one of the choices", suggestion(word, choices))

    def plain(self) -> Any:
        """The value, once it is known to hold nothing that JSON cannot."""
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.pairs()}
        if isinstance(self.value, list):
            return [item.plain() for item in self.items()]
        if isinstance(self.value, str):
            return self.text("")
        is_finite = isinstance(self.value, float) and math.isfinite(self.value)
        if not is_finite and not isinstance(self.value, int | None):
            self._expected("a JSON value")
        return self.value

    def _expected(self, kind: str) -> NoReturn:
        self.fail(f"expected {kind}" if self.present else f"it is missing, and must be {kind}")
