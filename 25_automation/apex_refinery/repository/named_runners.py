"""The runners, judge and player that `apex.yaml` names. Where it names any, evidence comes from those."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.common.validation import ValidationError
from apex_refinery.engine.cases.fields import read_command
from apex_refinery.engine.values import digest
from apex_refinery.repository.settings import Settings

Options = Mapping[str, Any]
ROLES = ("runner", "judge", "player")


class NamedRunners(Struct):
    by_role: dict[str, list[Options]]
    """An empty list leaves the choice to whoever runs the experiment."""

    @classmethod
    def of(cls, settings: Settings) -> "NamedRunners":
        offered, default = settings.delegation.runners, settings.experiments.get("runner")
        by_name = {"default": default} | offered
        by_role: dict[str, list[Options]] = {}
        for role in ROLES:
            stated = settings.experiments.get(role)
            options = by_name.get(stated) if isinstance(stated, str) else stated
            by_role[role] = [options] if isinstance(options, dict) else []
        by_role["runner"] += offered.values()
        return cls(by_role)

    def names(self, role: str, options: Options) -> bool:
        """With the same settings, and not only the same kind or model."""
        return _settings_of(options) in map(_settings_of, self.by_role[role])

    @property
    def all(self) -> list[Options]:
        return [options for named in self.by_role.values() for options in named]


def _settings_of(options: Options) -> str:
    """A judge's controls are stored apart from its settings, and can only make a run invalid."""
    return digest({str(key): it for key, it in options.items() if it is not None and key != "controls"})


def script_hashes(runners: Iterable[Options], fingerprint: Callable[[str], str | None]) -> dict[str, str]:
    """The repository's files that these runners name, by path. `fingerprint` is a `FileSource`'s."""
    hashes = ((path, fingerprint(path)) for options in runners for path in script_paths(options))
    return {path: hash for path, hash in sorted(hashes, key=lambda it: it[0]) if hash}


def script_paths(options: Options) -> Iterator[str]:
    """Each word of a command that could be a file of the repository."""
    readable = options.get("readable")
    for word in (*_command(options), *(readable if isinstance(readable, list) else ())):
        path = posixpath.normpath(str(word))
        if path.isprintable() and len(path) < 250 and not path.startswith(("/", "..", "~")) and path != ".":
            yield path


def _command(options: Options) -> list[str]:
    with suppress(ValidationError):
        return read_command(options.get("command"))
    return []


def describe(options: Options) -> str:
    """Its kind and what it runs or calls, without its model."""
    target = " ".join(_command(options)) or options.get("base_url")
    return one_line(f"{options.get('kind')} ({target})" if target else str(options.get("kind")), 200)
