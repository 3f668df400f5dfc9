"""Keeping secrets out of all that a run stores."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from apex_refinery.common.redaction import redact

# Local servers take dummy keys such as "x", and removing those would garble every output.
_SHORTEST_KEY = 6


class Scrubber:
    """The redactor knows what secrets look like. This also knows the run's own keys, whatever their shape."""

    def __init__(self, keys: Iterable[str]) -> None:
        usable = {key.strip() for key in keys if len(key.strip()) >= _SHORTEST_KEY}
        self._keys = sorted(usable, key=len, reverse=True)
        self._remembered = lru_cache(maxsize=2048)(self._clean)

    def without_keys(self, text: str) -> str:
        for key in self._keys:
            text = text.replace(key, "[REDACTED:key]")
        return text if text.isascii() else text.encode(errors="replace").decode()

    def text(self, text: str, width: int | None = None) -> str:
        """Redacted before it is cut, because half a secret is not recognised."""
        clean = self._remembered(text) if len(text) < 4096 else self._clean(text)
        return clean if width is None or len(clean) <= width else clean[: width - 1] + "…"

    def document(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self._field(key, item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.document(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def _field(self, key: str, value: Any) -> Any:
        """The value in `{"password": ...}` can be recognised as a secret only by its key."""
        if isinstance(value, str) and value and self.text(f'{key}: "a1b2c3d4"') != f'{key}: "a1b2c3d4"':
            return "[REDACTED:secret]"
        return self.document(value)

    def _clean(self, text: str) -> str:
        return redact(self.without_keys(text))
