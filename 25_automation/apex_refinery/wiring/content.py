"""The commands and skills on offer, read from their one source."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from apex_refinery.base import frontmatter
from apex_refinery.base.errors import Unreadable
from apex_refinery.base.text import one_line, read_text
from apex_refinery.store import layout
from apex_refinery.store.git import Worktree
from apex_refinery.store.repository import Repository
from apex_refinery.store.schemas import unusable_file
from apex_refinery.store.views.registries import command_name
from apex_refinery.wiring.runner_keys import named_keys


class Page(NamedTuple):
    source: Path
    text: str
    description: str


class Content(NamedTuple):
    commands: dict[str, Page]
    """By what follows `/apex:`."""
    skills: dict[str, Page]
    keys: tuple[str, ...] = ()
    """The variables that the checkout's runners read."""


def content_of(checkout: Path | None) -> Content:
    """What ships. A governed checkout's own command files add to that, and win."""
    folders = [layout.assets() / layout.SLASH_COMMANDS]
    if checkout:
        folders.append(checkout / Repository(Worktree.containing(checkout)).at(layout.SLASH_COMMANDS))
    skills = sorted((layout.assets() / layout.OWN_SKILLS).glob("*/SKILL.md"))
    pages = {file.parent.name: _page(file) for file in skills}
    return Content(_commands(folders), pages, named_keys(checkout))


def _commands(folders: Iterable[Path]) -> dict[str, Page]:
    files = (file for folder in folders for file in sorted(folder.glob("*.md")))
    return {command_name(file.name).removeprefix("/apex:"): _page(file) for file in files}


def _page(file: Path) -> Page:
    try:
        text = read_text(file).replace("\r\n", "\n")
        return Page(file, text, one_line(str(frontmatter.metadata(text).get("description") or file.stem)))
    except Unreadable as error:
        raise unusable_file(str(file), error) from None
