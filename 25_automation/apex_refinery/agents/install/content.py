"""The slash commands and skills that `apex install` gives to an agent."""

from collections.abc import Iterable
from pathlib import Path

from apex_refinery.agents.install.runner_keys import USUAL_KEYS, named_keys
from apex_refinery.agents.interface import CommandPage, InstallContent
from apex_refinery.common import frontmatter, layout
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.schemas import unusable_file
from apex_refinery.common.text import one_line, read_text
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.views.registries import command_name


def content_of(checkout: Path | None) -> InstallContent:
    """Apex's own pages, and a governed checkout's command files, which override those of the same name."""
    folders = [layout.assets() / layout.SLASH_COMMANDS]
    if checkout:
        folders.append(checkout / Repository(Worktree.containing(checkout)).at(layout.SLASH_COMMANDS))
    skills = sorted((layout.assets() / layout.OWN_SKILLS).glob("*/SKILL.md"))
    pages = {file.parent.name: _page(file) for file in skills}
    return InstallContent(_commands(folders), pages, (*USUAL_KEYS, *named_keys(checkout)))


def _commands(folders: Iterable[Path]) -> dict[str, CommandPage]:
    files = (file for folder in folders for file in sorted(folder.glob("*.md")))
    return {command_name(file.name).removeprefix("/apex:"): _page(file) for file in files}


def _page(file: Path) -> CommandPage:
    try:
        text = read_text(file)
        return CommandPage(
            file, text, one_line(str(frontmatter.metadata(text).get("description") or file.stem))
        )
    except Unreadable as error:
        raise unusable_file(str(file), error) from None
