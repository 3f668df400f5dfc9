"""The tools that Claude Code gets in a trial, and the names of its mock servers."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from apex_refinery.agents.runner.interface import AgentTrial
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.text import read_text

_USUAL = ("Bash", "Edit", "Write", "NotebookEdit", "Glob", "Grep", "Task", "WebFetch", "WebSearch")
_READING = ("Read", "Glob", "Grep")
# `claude plugin eval` does not even offer these without a grant.
_GATED = ("Bash", "Edit", "Write", "NotebookEdit", "WebFetch", "WebSearch")


def tool_flags(trial: AgentTrial, granted: Sequence[str], mocked: Sequence[str]) -> Iterator[str]:
    """`granted` is the runner's `allowed_tools`."""
    if trial.is_judge:
        yield from ("--tools", ",".join(_READING) if trial.opens_files else "")
        return
    withheld = set() if trial.may_search else {"WebSearch"}
    tools = trial.allowed_tools or granted or _USUAL
    if trial.default_tools is not None:
        tools = [*trial.default_tools, *trial.allowed_tools, *granted, *_READING]
        withheld |= set(_GATED) - {tool.partition("(")[0] for tool in tools}
        # That format loads no settings or CLAUDE.md from the working folder.
        yield "--setting-sources=user"
    if mocked:
        # The plugin's own servers would stand beside their mocks.
        yield "--strict-mcp-config"
    if withheld:
        yield f"--disallowedTools={','.join(sorted(withheld))}"
    # Without Read, a skill could not open its own files, which lie outside the working folder.
    yield from ("--allowedTools", ",".join(["Skill", "Read", *tools, *(f"mcp__{name}" for name in mocked)]))


def mock_servers(trial: AgentTrial) -> dict[str, dict[str, Any]]:
    """A mock of one of the plugin's servers gets that server's full name, as the checks expect."""
    own = _plugin_servers(trial.plugin) if trial.plugin and trial.mocks else {}
    return {re.sub(r"[^\w-]", "_", own.get(name, name)): it for name, it in trial.mock_servers.items()}


def _plugin_servers(plugin: Path) -> dict[str, str]:
    manifest = _object_in(plugin / ".claude-plugin" / "plugin.json")
    declared, names = manifest.get("mcpServers"), list[str]()
    for entry in (".mcp.json", *(declared if isinstance(declared, list) else [declared])):
        servers = _object_in(plugin / entry) if isinstance(entry, str) else entry
        if isinstance(servers, dict):
            names += inner if isinstance(inner := servers.get("mcpServers"), dict) else servers
    return {name: f"plugin_{manifest.get('name', plugin.name)}_{name}" for name in names}


def _object_in(path: Path) -> dict[str, Any]:
    with suppress(OSError, Unreadable, ValueError):
        if isinstance(document := json.loads(read_text(path)), dict):
            return document
    return {}
