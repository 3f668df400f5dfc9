"""Claude Code: commands, ask rules, hooks and the MCP server."""

import os
from typing import Any

from apex_refinery.agents.claude_code.hook_copies import HOOK_COMMAND
from apex_refinery.agents.install import ask_rules
from apex_refinery.agents.install.settings_file import SettingsFile
from apex_refinery.agents.interface import (
    MCP_SERVER,
    AgentSetup,
    InstallContent,
    Installer,
    InstallSite,
    SettingsEntry,
)
from apex_refinery.common import layout

_HOOK_MATCHERS = {
    "UserPromptSubmit": None,
    "PostToolUse": "Skill|Task|Agent",
    "PostToolUseFailure": None,
}
_HOOK_SECONDS = 30


def hook_groups() -> dict[str, dict[str, Any]]:
    """The hooks by event. The settings and the plugin have the same ones."""
    hooks = [{"type": "command", "command": HOOK_COMMAND, "timeout": _HOOK_SECONDS}]
    return {
        event: ({"matcher": matcher} if matcher else {}) | {"hooks": hooks}
        for event, matcher in _HOOK_MATCHERS.items()
    }


def _ask_rules() -> list[str]:
    shells = [f"{tool}({it})" for tool in ("Bash", "PowerShell") for it in ask_rules.shell_patterns()]
    # From the root of the file system, to cover a linked checkout too.
    return [*shells, f"Edit(//**/{layout.SETTINGS})"]


def _servers_file(site: InstallSite) -> str:
    if site.project:
        return "../.mcp.json"
    return ".claude.json" if os.environ.get(site.agent.home_variable) else "../.claude.json"


def _setup(content: InstallContent, site: InstallSite) -> AgentSetup:
    # Claude Code offers these files to the model as skills, under the same names as the plugin's.
    pages = content.skills | content.commands
    return AgentSetup(
        {f"commands/apex/{name}.md": page.text for name, page in pages.items()},
        [
            *(SettingsEntry("settings.json", ("permissions", "ask"), rule, True) for rule in _ask_rules()),
            *(
                SettingsEntry("settings.json", ("hooks", event), it, True)
                for event, it in hook_groups().items()
            ),
            SettingsEntry(_servers_file(site), ("mcpServers", "apex"), MCP_SERVER),
        ],
    )


def _has_plugin(site: InstallSite) -> bool:
    plugins = SettingsFile(site.folder / "settings.json").get(("enabledPlugins",))
    return isinstance(plugins, dict) and any(on and name.startswith("apex@") for name, on in plugins.items())


INSTALLER = Installer(
    program="claude",
    setup=_setup,
    first_command="/apex:improve_skill",
    project_caveats=("Claude Code asks once whether to use the project's MCP server.",),
    has_plugin=_has_plugin,
)
