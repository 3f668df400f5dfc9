"""A plugin's version. Its users get an update only when its manifests raise that."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any

from apex_refinery.common.structs import Struct

PLUGIN, _MARKETPLACE = ".claude-plugin/plugin.json", ".claude-plugin/marketplace.json"

# Gives a file's bytes, or None where there is no such file.
Lookup = Callable[[str], bytes | None]


class VersionBump(Struct):
    path: str
    before: str
    after: str
    data: bytes


def next_version(version: str) -> str:
    """The last number goes up by one. A date, or a name such as `stable`, stays."""
    parts = re.fullmatch(r"([vV]?(?=\d)[^+\s]*?)(\d{1,9})([^+\d\s]*(?:\+\S*)?)", version)
    if parts is None or re.match(r"\d{4}-\d\d-\d\d", version):
        return version
    return f"{parts[1]}{int(parts[2]) + 1:0{len(parts[2])}}{parts[3]}"


def version_bumps(folder: str, lookup: Lookup) -> list[VersionBump]:
    """For the nearest plugin at or above `folder`: its own manifest, and each marketplace that lists it."""
    home = next((it for it in _upwards(folder) if lookup(posixpath.join(it, PLUGIN))), None)
    if home is None:
        return list(_in_marketplaces(folder, lookup, None, None))
    path = posixpath.join(home, PLUGIN)
    plugin = _parsed(lookup(path))
    own = list(_raised(path, lookup, lambda document: document, None))
    return [*own, *_in_marketplaces(home, lookup, plugin.get("name"), own[0].after if own else None)]


def _in_marketplaces(
    folder: str, lookup: Lookup, name: str | None, version: str | None
) -> Iterator[VersionBump]:
    """A marketplace can also define a plugin by itself, with no manifest beside the skills."""
    for place in _upwards(folder):

        def entry(document: dict[str, Any], place: str = place) -> dict[str, Any]:
            listed = document.get("plugins")
            entries = (it for it in listed if isinstance(it, dict)) if isinstance(listed, list) else ()
            return next((it for it in entries if _is_for(it, name, place, folder)), {})

        yield from _raised(posixpath.join(place, _MARKETPLACE), lookup, entry, version)


def _is_for(entry: dict[str, Any], name: str | None, marketplace: str, folder: str) -> bool:
    if name:
        return entry.get("name") == name
    source, skills = entry.get("source"), entry.get("skills")
    if not isinstance(source, str):
        return False
    names = skills if isinstance(skills, list) else [""]
    places = (posixpath.join(marketplace, source, str(it)) for it in names)
    return any(posixpath.normpath(it) in (".", *_upwards(folder)) for it in places)


def _raised(
    path: str, lookup: Lookup, holder: Callable[[dict[str, Any]], dict[str, Any]], version: str | None
) -> Iterator[VersionBump]:
    """Each place that spells the version is tried, and the one that gives the wanted document is kept."""
    data = lookup(path) or b""
    wanted = _parsed(data)
    before = holder(wanted).get("version")
    if not isinstance(before, str) or (after := version or next_version(before)) == before:
        return
    holder(wanted)["version"] = after
    for found in re.finditer(rb'"version"\s*:\s*("[^"]*")', data):
        changed = data[: found.start(1)] + json.dumps(after).encode() + data[found.end(1) :]
        if _parsed(changed) == wanted:
            yield VersionBump(path, before, after, changed)


def _parsed(data: bytes | None) -> dict[str, Any]:
    try:
        document = json.loads(data or b"{}")
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _upwards(folder: str) -> Iterator[str]:
    yield folder
    while folder:
        yield (folder := posixpath.dirname(folder))
