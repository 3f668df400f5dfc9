"""Claude Code runs the hook twice if both the plugin and its settings have it. The plugin's is skipped."""

import os

# Exits 0 where Apex is not installed, in sh and PowerShell alike.
HOOK_COMMAND = "apex-hook; exit 0"


def is_spare_copy() -> bool:
    """Whether the plugin started this process, and `apex install` has added the hook too."""
    if not os.environ.get("CLAUDE_PLUGIN_ROOT"):
        return False
    project = os.path.join(os.environ.get("CLAUDE_PROJECT_DIR", ""), ".claude")
    home = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.join(os.path.expanduser("~"), ".claude")
    return any(_has_the_hook(os.path.join(folder, "settings.json")) for folder in (project, home))


def _has_the_hook(settings: str) -> bool:
    try:
        with open(settings, "rb") as file:
            return f'"{HOOK_COMMAND}"'.encode() in file.read()
    except (OSError, ValueError):
        return False
