"""What `apex install` gives to every agent: slash commands, skills and the MCP server."""

import re
from collections.abc import Iterator
from pathlib import Path

from apex_refinery.agents.interface import CommandPage, InstallContent
from apex_refinery.common import frontmatter, layout
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.schemas import unusable_file
from apex_refinery.common.text import one_line, read_text
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.views.registries import command_name

# The groups are picked at each start, so they follow the repository, and suit every project of a user.
MCP_SERVER = {"command": "apex", "args": ["mcp", "--tools", "auto"]}
USUAL_KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")
_KEY_OPTIONS = ("api_key_env", "token_env", "secret_env")


def content_of(checkout: Path | None) -> InstallContent:
    """Apex's own pages, and a governed checkout's command files, which override those of the same name."""
    folders = [layout.assets() / layout.SLASH_COMMANDS]
    if checkout:
        folders.append(checkout / Repository(Worktree.containing(checkout)).at(layout.SLASH_COMMANDS))
    skills = sorted((layout.assets() / layout.OWN_SKILLS).glob("*/SKILL.md"))
    pages = {file.parent.name: _page(file) for file in skills}
    files = (file for folder in folders for file in sorted(folder.glob("*.md")))
    commands = {command_name(file.name).removeprefix("/apex:"): _page(file) for file in files}
    return InstallContent(commands, pages, (*USUAL_KEYS, *named_keys(checkout)))


def named_keys(checkout: Path | None) -> tuple[str, ...]:
    """The variables that the runners in a checkout's settings name."""
    if checkout is None:
        return ()
    settings = Repository(Worktree.containing(checkout)).settings
    return tuple(dict.fromkeys([*_key_names(settings.experiments), *_key_names(settings.delegation.runners)]))


def _key_names(settings: object) -> Iterator[str]:
    for key, value in settings.items() if isinstance(settings, dict) else ():
        if key in _KEY_OPTIONS:
            names = map(str, value if isinstance(value, list) else [value])
            # Anything but a plain name may be a key that was pasted there.
            yield from (name for name in names if re.fullmatch(r"[A-Z_][A-Z0-9_]*", name))
        yield from _key_names(value)


def _page(file: Path) -> CommandPage:
    try:
        text = read_text(file)
    except Unreadable as error:
        raise unusable_file(str(file), error) from None
    return CommandPage(file, text, one_line(str(frontmatter.metadata(text).get("description") or file.stem)))
