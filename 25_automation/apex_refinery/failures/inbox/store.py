"""The untracked inbox: one file for each capture, so that parallel hooks need no lock."""

import json
import re
from contextlib import suppress
from pathlib import Path

from apex_refinery.common.files import unique_temporary_name, write_atomically
from apex_refinery.failures.capture.captures import Capture


class Inbox:
    def __init__(self, state: Path) -> None:
        self._folder = state / "inbox"

    def captures(self) -> list[Capture]:
        """Oldest first. A damaged file costs only itself, and the next reading replaces it."""
        found = filter(None, map(_read, self._folder.glob("CAP-*.json")))
        kept = (it for it in found if not self.is_dismissed(it.id))
        return sorted(kept, key=lambda it: (it.at or "", it.id))

    def get(self, id: str) -> Capture | None:
        return _read(self._folder / f"{id}.json")

    def is_dismissed(self, id: str) -> bool:
        return (self._folder / f"{id}.dismissed").exists()

    def put(self, capture: Capture) -> None:
        data = json.dumps(capture.as_dict(), indent=2).encode()
        write_atomically(self._folder / f"{capture.id}.json", data, name=unique_temporary_name(), mode=0o600)

    def dismiss(self, id: str) -> None:
        """Only the id stays, so that it is not captured again."""
        (self._folder / f"{id}.dismissed").touch()
        self.remove(id)

    def remove(self, id: str) -> None:
        (self._folder / f"{id}.json").unlink(missing_ok=True)


def _read(path: Path) -> Capture | None:
    with suppress(OSError, ValueError, TypeError, RecursionError):
        it = Capture(**json.loads(path.read_bytes()))
        is_text = (
            all(isinstance(value, str | None) for value in it.as_tuple()) and it.kind and it.text and it.place
        )
        if is_text and it.id == path.stem and re.fullmatch(r"CAP-[0-9a-f]{12}", it.id):
            return it
    return None
