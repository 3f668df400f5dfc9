"""The manifest that makes Apex's own repository a Claude Code plugin."""

import json
from pathlib import Path

from apex_refinery.agents.claude_code.install import hook_groups
from apex_refinery.agents.install.content import content_of
from apex_refinery.agents.interface import MCP_SERVER
from apex_refinery.common import layout


def refreshed_manifest(manifest: Path) -> str:
    """The manifest's text, with the parts that `install` sets up. Other keys, such as the version, stay."""
    # Each is named, because a folder would offer `apex_experiment.md` as `/apex:apex_experiment`.
    commands = {
        name: {"source": f"./{layout.SLASH_COMMANDS}/{page.source.name}"}
        for name, page in content_of(None).commands.items()
    }
    parts = {
        "commands": commands,
        "skills": [f"./{layout.OWN_SKILLS}/"],
        "mcpServers": {"apex": MCP_SERVER},
        "hooks": {event: [group] for event, group in hook_groups().items()},
    }
    return json.dumps(json.loads(manifest.read_bytes()) | parts, indent=2) + "\n"
