"""Claude Code: commands, ask rules, hooks and the MCP server."""

import os
from typing import Any

from apex_refinery.agents.install import ask_rules
from apex_refinery.agents.install.content import InstallContent
from apex_refinery.agents.install.setup import MCP_SERVER, Agent, SettingsEntry, Wiring
from apex_refinery.common import layout
from apex_refinery.common.hook_copies import HOOK_COMMAND

_HOOK_MATCHERS = {
    "UserPromptSubmit": None,
    "PostToolUse": "Skill|Task|Agent",
    "PostToolUseFailure": None,
}
_HOOK_SECONDS = 30


def hook_groups() -> dict[str, dict[str, Any]]:
    """By event, for the settings and the plugin alike."""
    hooks = [{"type": "command", "command": HOOK_COMMAND, "timeout": _HOOK_SECONDS}]
    return {
        event: ({"matcher": matcher} if matcher else {}) | {"hooks": hooks}
        for event, matcher in _HOOK_MATCHERS.items()
    }


def _ask_rules() -> list[str]:
    shells = [f"{tool}({it})" for tool in ("Bash", "PowerShell") for it in ask_rules.shell_patterns()]
    # From the root of the file system, to cover a linked checkout too.
    return [*shells, f"Edit(//**/{layout.SETTINGS})"]


def _servers_file(for_user: bool) -> str:
    if not for_user:
        return "../.mcp.json"
    return ".claude.json" if os.environ.get(AGENT.home_variable) else "../.claude.json"


def _wiring(content: InstallContent, for_user: bool) -> Wiring:
    # Claude Code offers these files to the model as skills, under the same names as the plugin's.
    pages = content.skills | content.commands
    return Wiring(
        {f"commands/apex/{name}.md": page.text for name, page in pages.items()},
        [
            *(SettingsEntry("settings.json", ("permissions", "ask"), rule, True) for rule in _ask_rules()),
            *(
                SettingsEntry("settings.json", ("hooks", event), it, True)
                for event, it in hook_groups().items()
            ),
            SettingsEntry(_servers_file(for_user), ("mcpServers", "apex"), MCP_SERVER),
        ],
    )


AGENT = Agent(
    name="claude-code",
    program="claude",
    project_folder=".claude",
    home_folder=".claude",
    home_variable="CLAUDE_CONFIG_DIR",
    wiring=_wiring,
    first_command="/apex:improve_skill",
    caveats=(),
    project_caveat="Claude Code asks once whether to use the project's MCP server.",
)
