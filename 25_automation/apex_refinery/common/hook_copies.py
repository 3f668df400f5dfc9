"""Claude Code runs a plugin's hook as well as the same one in its settings. The plugin's gives way."""

import os

# Exits 0 where Apex is not installed, in sh and PowerShell alike.
HOOK_COMMAND = "apex-hook; exit 0"


def is_spare_copy() -> bool:
    """Whether the plugin started this process, and `apex install` has wired the hook too."""
    if not os.environ.get("CLAUDE_PLUGIN_ROOT"):
        return False
    project = os.path.join(os.environ.get("CLAUDE_PROJECT_DIR", ""), ".claude")
    home = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.join(os.path.expanduser("~"), ".claude")
    return any(_wires_the_hook(os.path.join(folder, "settings.json")) for folder in (project, home))


def _wires_the_hook(settings: str) -> bool:
    try:
        with open(settings, "rb") as file:
            return f'"{HOOK_COMMAND}"'.encode() in file.read()
    except (OSError, ValueError):
        return False
