"""Plugins, and the parts of each that an agent loads beside its skills."""

import json
import posixpath
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from apex_refinery.common.errors import Unreadable
from apex_refinery.common.files import content_hash
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode

MARKETPLACE = "/.claude-plugin/marketplace.json"
_MANIFESTS = ("/.claude-plugin/plugin.json", "/.codex-plugin/plugin.json", "/.cursor-plugin/plugin.json")

# Loaded with no word in the manifest. A plugin can be a whole repository, whose `agents/` holds code.
PAGE_FOLDERS = ("agents", "commands", "output-styles")
OTHER_PARTS = ("bin", "hooks/hooks.json", "monitors/monitors.json", ".mcp.json", ".lsp.json", "settings.json")

# What a manifest tells people, and no agent acts on.
_LABELS = frozenset(
    ("$schema", "version", "description", "author", "owner", "homepage", "repository", "license")
) | {"keywords", "category", "tags"}


class PluginFolder(Struct):
    root: str
    manifests: list[str]
    """Those in its own folder. A marketplace can define a plugin that has none."""
    named: list[str]
    """Each text in its manifests and marketplace entries that can be a path or a command."""


def is_manifest(path: str) -> bool:
    """A plugin's or a marketplace's."""
    return f"/{path}".endswith((*_MANIFESTS, MARKETPLACE))


def manifest_hash(data: bytes) -> str:
    """Of what an agent acts on, so that a new version number or description is no change."""
    document = _parsed(data)
    return content_hash(json.dumps(_unlabelled(document), sort_keys=True).encode() if document else data)


def find_plugins(paths: Iterable[str], read: Callable[[str], bytes]) -> dict[str, PluginFolder]:
    """By folder. The git root is the empty string."""
    plugins: dict[str, PluginFolder] = {}

    def at(root: str) -> PluginFolder:
        return plugins.setdefault(root, PluginFolder(root, [], []))

    for path in sorted(it for it in paths if it.endswith(".json") and is_manifest(it)):
        folder, document = posixpath.dirname(posixpath.dirname(path)), _unlabelled(_parsed(read(path)))
        if not f"/{path}".endswith(MARKETPLACE):
            at(folder).manifests.append(path)
            at(folder).named.extend(_texts(document | {"name": None}))
            continue
        common = str(document.get("metadata", {}).get("pluginRoot", ""))
        for entry in document.get("plugins", ()):
            if isinstance(source := entry.get("source"), str):
                root = posixpath.normpath(posixpath.join(folder, "" if source[:1] == "." else common, source))
                at("" if root == "." else root).named.extend(_texts(entry | {"name": None, "source": None}))
    return plugins


def _parsed(data: bytes) -> dict[str, Any]:
    try:
        document = json.loads(decode(data), parse_constant=int)  # `int` refuses NaN, as agents do.
    except (ValueError, RecursionError, Unreadable):
        return {}
    return document if isinstance(document, dict) else {}


def _unlabelled(document: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in document.items() if key not in _LABELS}
    metadata, entries = kept.pop("metadata", None), kept.pop("plugins", None)
    if isinstance(metadata, dict) and (rest := _unlabelled(metadata)):
        kept["metadata"] = rest
    if isinstance(entries, list):
        kept["plugins"] = [_unlabelled(it) for it in entries if isinstance(it, dict)]
    return kept


def _texts(document: object) -> Iterator[str]:
    pending = [document]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
