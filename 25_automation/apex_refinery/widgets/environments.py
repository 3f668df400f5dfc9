"""The environments that `apex.yaml` names, and finding a widget in one."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from apex_refinery.common import layout
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import one_line
from apex_refinery.common.validation import Texts, parse, under
from apex_refinery.engine.cases.fields import read_command
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.engine.spec import explained, refuse_credentials
from apex_refinery.repository.repository import Repository
from apex_refinery.widgets.backends.files import FileBackend, FileOptions
from apex_refinery.widgets.backends.helper import HelperBackend, HelperOptions
from apex_refinery.widgets.widget import Backend, Widget, WidgetEntry, plain_word

_DEFAULT_ENVIRONMENTS: dict[str, Any] = {"local": {}}
_MOST_LISTED = 50


class UnknownWidget(ApexError):
    """The back end answered, and has no such widget."""


class Environment:
    def __init__(self, name: str, options: Mapping[str, Any], root: Path) -> None:
        """Raises ValidationError."""
        self.name, self.options = name, dict(options)
        self.backend = _backend(self.options, name, root)
        self.scrubber = Scrubber(os.environ.get(it, "") for it in self.backend.key_names)

    def entries(self, site: str) -> list[WidgetEntry]:
        """A site's own widget hides a system-wide one of the same id."""
        listed = self.backend.entries(plain_word("site", site))
        own = {it.id for it in listed if not it.system_wide}
        return [it for it in listed if not (it.system_wide and it.id in own)]

    def find(self, site: str, typed: str) -> Widget:
        """By id, storage id or title."""
        entries, wanted = self.entries(site), typed.strip()
        folded = wanted.casefold()
        matches = (
            [it for it in entries if it.id == wanted]
            or [it for it in entries if it.storage_id == wanted]
            or [it for it in entries if folded in (it.id.strip().casefold(), it.title.strip().casefold())]
        )
        if len(matches) == 1:
            return self.backend.read(matches[0])
        where = f"'{one_line(typed, 80)}' on {one_line(site, 80)} in {self.name}"
        if matches:
            raise ApexError(f"{len(matches)} widgets are called {where}.", f"Give one id: {_ids(matches)}.")
        remedy = f"The ids there are: {_ids(entries)}." if entries else "It has none. Check --site and --env."
        raise UnknownWidget(f"No widget is called {where}.", remedy)


def environment_of(repository: Repository, name: str | None) -> Environment:
    """`name` may be None if there is only one environment."""
    stated = stated_environments(repository)
    name = next(iter(stated)) if name is None and len(stated) == 1 else name
    if name is None or name not in stated:
        unknown = f"{layout.SETTINGS} names no environment '{one_line(name or '', 80)}'."
        problem = unknown if name else "--env is missing."
        raise ApexError(problem, f"Use one of: {', '.join(stated)}. Others go under `widgets.environments`.")
    options = stated[name]
    if is_in_files(options) and "runner" not in options:
        options = {**options, "runner": repository.settings.experiments.get("runner")}
    with explained(layout.SETTINGS, repository.text(layout.SETTINGS) or ""):
        return Environment(name, options, repository.root)


def stated_environments(repository: Repository) -> dict[str, dict[str, Any]]:
    stated = repository.settings.widgets.get("environments") or _DEFAULT_ENVIRONMENTS
    return {str(name): options or {} for name, options in stated.items()}


def helper_files(repository: Repository) -> list[Path]:
    """The repository's files that a helper's command or its ssh options name."""
    root, words = repository.root, list[str]()
    with explained(layout.SETTINGS):
        for options in stated_environments(repository).values():
            if isinstance(ssh := options.get("ssh"), dict) and ssh.get("options") is not None:
                words += parse(ssh["options"], Texts, "ssh", "options")
            elif ssh is None and options.get("command") is not None:
                words += read_command(options["command"], "command")
    return [
        root / it for it in words if os.path.isfile(root / it) and (root / it).resolve().is_relative_to(root)
    ]


def is_in_files(options: Mapping[str, Any]) -> bool:
    return options.get("kind") in (None, "files")


def _backend(options: dict[str, Any], name: str, root: Path) -> Backend:
    keys = ("widgets", "environments", name)
    with under(*keys):
        refuse_credentials(options)
        kind = parse(options.get("kind"), Literal["files", "http", "helper"] | None, "kind")
        if kind == "http":
            from apex_refinery.widgets.backends.http import HttpService

            return HttpService(options, name)
        if kind == "helper":
            return HelperBackend(parse(options, HelperOptions), name, root)
        return FileBackend(parse(options, FileOptions), keys, root)


def _ids(entries: list[WidgetEntry]) -> str:
    more = f", and {len(entries) - _MOST_LISTED:,} more" * (len(entries) > _MOST_LISTED)
    return ", ".join(one_line(it.id, 80) for it in entries[:_MOST_LISTED]) + more
