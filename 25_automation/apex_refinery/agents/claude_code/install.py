"""Claude Code: commands, ask rules, hooks and the MCP server, in its settings or as a plugin."""

import json
import os
from pathlib import Path
from typing import Any

from apex_refinery.agents.claude_code.hook_copies import HOOK_COMMAND
from apex_refinery.agents.install import ask_rules
from apex_refinery.agents.install.content import MCP_SERVER, content_of
from apex_refinery.agents.install.settings_file import SettingsFile
from apex_refinery.agents.interface import AgentSetup, InstallContent, Installer, InstallSite, SettingsEntry
from apex_refinery.common import layout

_HOOK_MATCHERS = {"UserPromptSubmit": None, "PostToolUse": "Skill|Task|Agent", "PostToolUseFailure": None}
_HOOK_SECONDS = 30


def _hook_groups() -> dict[str, dict[str, Any]]:
    """The hooks by event. The settings and the plugin have the same ones."""
    hooks = [{"type": "command", "command": HOOK_COMMAND, "timeout": _HOOK_SECONDS}]
    return {
        event: ({"matcher": matcher} if matcher else {}) | {"hooks": hooks}
        for event, matcher in _HOOK_MATCHERS.items()
    }


def _setup(content: InstallContent, site: InstallSite) -> AgentSetup:
    rules = [f"{tool}({it})" for tool in ("Bash", "PowerShell") for it in ask_rules.shell_patterns()]
    # From the root of the file system, to cover a linked checkout too.
    rules.append(f"Edit(//**/{layout.SETTINGS})")
    entries = [SettingsEntry("settings.json", ("permissions", "ask"), rule, True) for rule in rules]
    entries += [SettingsEntry("settings.json", ("hooks", on), it, True) for on, it in _hook_groups().items()]
    in_home = ".claude.json" if os.environ.get(site.agent.home_variable) else "../.claude.json"
    server = SettingsEntry("../.mcp.json" if site.project else in_home, ("mcpServers", "apex"), MCP_SERVER)
    # Claude Code offers these files to the model as skills, under the same names as the plugin's.
    pages = content.skills | content.commands
    return AgentSetup({f"commands/apex/{name}.md": it.text for name, it in pages.items()}, [*entries, server])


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


def refreshed_manifest(manifest: Path) -> str:
    """The plugin manifest of Apex's own repository, with what `install` sets up. Other keys stay."""
    # Each is named, because a folder would offer `apex_experiment.md` as `/apex:apex_experiment`.
    commands = {
        name: {"source": f"./{layout.SLASH_COMMANDS}/{page.source.name}"}
        for name, page in content_of(None).commands.items()
    }
    parts = {
        "commands": commands,
        "skills": [f"./{layout.OWN_SKILLS}/"],
        "mcpServers": {"apex": MCP_SERVER},
        "hooks": {event: [group] for event, group in _hook_groups().items()},
    }
    return json.dumps(json.loads(manifest.read_bytes()) | parts, indent=2) + "\n"
