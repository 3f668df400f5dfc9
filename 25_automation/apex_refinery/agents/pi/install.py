"""Pi: prompt templates, skills, the MCP server, and an extension that applies the ask rules."""

import json
from pathlib import Path

from apex_refinery.agents.install import ask_rules
from apex_refinery.agents.install.content import MCP_SERVER
from apex_refinery.agents.interface import AgentSetup, InstallContent, Installer, InstallSite, SettingsEntry
from apex_refinery.common import layout
from apex_refinery.common.text import read_text


def _extension() -> str:
    rules = {"commands": ask_rules.shell_patterns(), "settings": layout.SETTINGS, "reason": ask_rules.REASON}
    source = read_text(Path(__file__).with_name("extension.js"))
    return f"// Written by `apex install pi`.\nconst RULES = {json.dumps(rules, indent=2)};\n\n{source}"


def _setup(content: InstallContent, site: InstallSite) -> AgentSetup:
    files = {f"prompts/apex-{name}.md": page.text for name, page in content.commands.items()}
    files |= {f"skills/apex-{name}.md": page.text for name, page in content.skills.items()}
    # By default Pi shows a server's tools only to scripts.
    server = SettingsEntry("mcp.json", ("mcpServers", "apex"), MCP_SERVER | {"exposure": "direct"})
    return AgentSetup(files | {"extensions/apex.js": _extension()}, [server])


INSTALLER = Installer(
    program="pi",
    setup=_setup,
    first_command="/apex:improve_skill",
    caveats=("Pi has no rules of its own. An extension does the asking, so `--no-extensions` turns it off.",),
    project_caveats=("Pi loads all this only once you trust this project.",),
)
