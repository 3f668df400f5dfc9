"""What a candidate can do that its baseline could not. It matches text patterns, so it proves nothing."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from apex_refinery.common import frontmatter, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.flow import flow
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import one_line
from apex_refinery.repository.subjects.candidate import Candidate, changed_names
from apex_refinery.repository.subjects.edits import as_text
from apex_refinery.repository.subjects.kinds import kind_of_entry

_GRANTS = ("allowed-tools", "tools", "capabilities")
_DENIALS = ("disallowed-tools", "disallowedTools")
_SETTINGS = {
    "hooks": ("hooks",),
    "model": ("model", "effort", "agent", "context"),
    "tools": ("permissionMode", "mcpServers", "shell", "background"),
}
_CONFIGURATION = {"hooks.json": "hooks", ".mcp.json": "tools", "openai.yaml": "tools"}
_SCRIPT = re.compile(r"(?i)\.(py|[mc]?[jt]s|(ba|z)?sh|ps1|bat|cmd|rb|pl|php|exe)\Z")
_HOST = re.compile(r"(?i)\b(?:https?|wss?|s?ftp|ssh|git)://(?:[^\s/@]*@)?([\w.-]*\w|\[[\da-f:]+\])")
_TOOL = re.compile(r"[^\s,()]+(?:\([^)]*\))?")
# Claude Code runs these while it loads the skill.
_INLINE_COMMAND = re.compile(r"!`([^`\n]+)`|```!\n([^`]*)")
_LIVE_STATES = ("active", "enabled", "live", "published")
_IDLE_STATES = ("draft", "deprecated", "inactive", "disabled", "archived", "retired")


def growth(entry: str, before: Candidate, after: Candidate) -> list[str]:
    """One line each, led by its kind: tools, hooks, scripts, network, model or invocation."""
    old, new = _header(entry, before), _header(entry, after)
    found = [
        *_of_tools(entry, old, new),
        *_of_settings(old, new),
        *kind_of_entry(entry).growth(old, new),
        *_of_files(before, after),
        *_of_text(before, after),
    ]
    return [one_line(redact(line), 200) for line in found]


def activation(entry: str, before: Candidate, after: Candidate) -> str | None:
    """The key that marks the baseline as inactive, if the candidate is not."""
    was = _why_inactive(_header(entry, before))
    return None if _why_inactive(_header(entry, after)) else was


def _why_inactive(header: Mapping[str, Any]) -> str | None:
    for key in ("active", "enabled"):
        if header.get(key) is False:
            return f"{key}: false"
    status = header.get("status")
    if isinstance(status, str) and status.lower() not in _LIVE_STATES:
        return f"status: {status}"
    # `metadata` is free-form, so only words that plainly mean it count there.
    metadata = header.get("metadata")
    status = metadata.get("status") if isinstance(metadata, dict) else None
    return f"metadata.status: {status}" if str(status).lower() in _IDLE_STATES else None


def _header(entry: str, candidate: Candidate) -> dict[str, Any]:
    text = _text(candidate.files.get(entry))
    try:
        fields = yaml_io.load(text) if entry.endswith((".yaml", ".yml")) else frontmatter.metadata(text)
    except Unreadable:
        return {}
    return fields if isinstance(fields, dict) else {}


def _text(data: bytes | None) -> str:
    return as_text(data or b"")[0] or ""


def _tools(value: Any) -> set[str]:
    return set(map(str, value)) if isinstance(value, list) else set(_TOOL.findall(str(value or "")))


def _of_tools(entry: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key in _GRANTS:
        yield from (f"tools: may use {it}" for it in sorted(_tools(new.get(key)) - _tools(old.get(key))))
    for key in _DENIALS:
        lifted = _tools(old.get(key)) - _tools(new.get(key))
        yield from (f"tools: {it} is no longer denied" for it in sorted(lifted))
    if entry.endswith(".md") and old.get("tools") and "tools" not in new:
        yield "tools: with no `tools` list, it inherits them all"
    if old.get("disable-model-invocation") and not new.get("disable-model-invocation"):
        yield "invocation: the model may now load it unasked"


def _of_settings(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for kind, keys in _SETTINGS.items():
        for key in keys:
            if new.get(key) != old.get(key):
                change = f"becomes {flow(new[key])}" if key in new else "is no longer set"
                yield f"{kind}: `{key}` {change}"


def _of_files(before: Candidate, after: Candidate) -> Iterator[str]:
    for name in changed_names(before, after):
        data, verb = after.files.get(name), "changes" if name in before.files else "adds"
        if data is None:
            continue
        if kind := _CONFIGURATION.get(name.rpartition("/")[2]):
            yield f"{kind}: {verb} {name}"
        elif name in after.executable or _SCRIPT.search(name) or data.startswith(b"#!"):
            yield f"scripts: {verb} {name}"


def _of_text(before: Candidate, after: Candidate) -> Iterator[str]:
    def matches(candidate: Candidate, pattern: re.Pattern[str], suffix: str) -> set[str]:
        texts = (_text(data) for name, data in candidate.files.items() if name.endswith(suffix))
        return {"".join(found.groups("")) for text in texts for found in pattern.finditer(text)}

    def gained(pattern: re.Pattern[str], suffix: str = "") -> list[str]:
        return sorted(matches(after, pattern, suffix) - matches(before, pattern, suffix))

    yield from (f"scripts: runs `{it.strip()}` when it loads" for it in gained(_INLINE_COMMAND, ".md"))
    yield from (f"network: names {host}" for host in gained(_HOST))
