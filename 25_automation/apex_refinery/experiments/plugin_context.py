"""Freezing what an agent finds around a skill: its plugin, and its neighbours if they are asked for."""

import glob
import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.files import canonical
from apex_refinery.common.globs import glob_matcher
from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import Text, ValidationError, parse
from apex_refinery.engine.cases.discovery import (
    CASE_FOLDER_FILES,
    case_material,
    evals_folder,
    is_case_material,
    is_named_for_cases,
    parallel_folders,
)
from apex_refinery.engine.cases.fields import one_or_more
from apex_refinery.engine.runners.interface import PluginContext
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.subjects.case_files import configured_places
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.subjects.subject import Subject

_MANIFEST = ".claude-plugin/plugin.json"
_COMPONENTS = ("skills", "commands", "agents", "hooks", "mcpServers")


class _Plugin(Struct):
    name: str
    # Each from the git root, and ending in a slash unless it is that root.
    prefix: str
    skill_places: tuple[str, ...]
    named_places: tuple[str, ...]


class _File(Struct):
    path: str
    content: bytes
    is_executable: bool


def freeze_plugin_context(
    inventory: Inventory, subject: Subject, neighbours: bool, unseen: Sequence[Path]
) -> PluginContext | None:
    """`unseen` are the experiment's own files, which hold its checks."""
    if not kind_of(subject).is_agent_skill:
        return None
    plugin = _plugin_of(inventory, subject)
    top = plugin.prefix if plugin else _as_prefix(posixpath.dirname(subject.path))
    files = [*(_plugin_files(inventory, plugin) if plugin else ())]
    for other in _neighbours(inventory, subject, plugin) if neighbours else ():
        files += _skill_files(inventory, other)
    root, kept_out = inventory.repository.root, [path.resolve() for path in unseen]
    files = [file for file in files if not any(map((root / file.path).resolve().is_relative_to, kept_out))]
    suite = _suite_places(inventory, subject, plugin)
    files = [file for file in files if not suite.match(file.path)]
    _require_room(files)
    return PluginContext(
        subject.prefix[len(top) : -1] if plugin else inventory.own_name(subject),
        plugin.name if plugin else None,
        {file.path[len(top) :]: file.content for file in files},
        frozenset(file.path[len(top) :] for file in files if file.is_executable),
    )


def _suite_places(inventory: Inventory, subject: Subject, plugin: _Plugin | None) -> re.Pattern[str]:
    """The subject's cases that lie outside it, and not in its plugin's `evals/`. They hold the answers."""
    named = [
        it
        for it in inventory.source.paths
        if is_named_for_cases(name := posixpath.basename(it)) or name in CASE_FOLDER_FILES
    ]
    parallel = [it for it in parallel_folders(subject.prefix) if any(path.startswith(it) for path in named)]
    places = [*map(glob.escape, parallel), *configured_places(inventory, subject)]
    if plugin and (folder := evals_folder(inventory.source.read(plugin.prefix + _MANIFEST))):
        places.append(glob.escape(plugin.prefix + folder))
    return glob_matcher(places)


def _plugin_of(inventory: Inventory, subject: Subject) -> _Plugin | None:
    """A plugin that is a whole repository also holds skills that it does not load."""
    parts = subject.prefix.split("/")[:-1]
    for prefix in (_as_prefix("/".join(parts[:end])) for end in range(len(parts), -1, -1)):
        if inventory.lists(prefix + _MANIFEST):
            plugin = _read_plugin(inventory, prefix)
            return (
                plugin if subject.prefix == prefix or subject.prefix.startswith(plugin.skill_places) else None
            )
    return None


def _read_plugin(inventory: Inventory, prefix: str) -> _Plugin:
    try:
        manifest = parse(json.loads(inventory.source.read(prefix + _MANIFEST)), dict[str, Any])
        name = parse(manifest.get("name"), Text, "name")
    except (OSError, Unreadable, ValueError, ValidationError) as error:
        raise ApexError(
            f"{prefix}{_MANIFEST} cannot be used: {error}.", "Correct the plugin's manifest."
        ) from None

    def places(*keys: str) -> tuple[str, ...]:
        values = [value for key in keys for value, _ in one_or_more(manifest.get(key))]
        return tuple(_as_prefix(posixpath.normpath(prefix + it)) for it in values if isinstance(it, str))

    return _Plugin(name, prefix, (f"{prefix}skills/", *places("skills")), places(*_COMPONENTS))


def _plugin_files(inventory: Inventory, plugin: _Plugin) -> Iterator[_File]:
    """Less every skill, by path or by link: a second copy of the subject would shadow the variant."""
    named = tuple(place for place in plugin.named_places if place != plugin.prefix)
    skills = tuple(it.prefix for it in inventory.subjects.values() if kind_of(it).is_agent_skill)
    for path in (path for path in inventory.source.paths if path.startswith(plugin.prefix)):
        real = inventory.follow(path)
        if not real or not inventory.lists(real) or not inventory.source.fingerprint(real):
            continue
        is_record = inventory.is_governance(path) and not f"{path}/".startswith(named)
        is_of_a_skill = (
            path.startswith(skills) or real.startswith(skills) or path.lower().endswith("skill.md")
        )
        if not (is_record or is_of_a_skill or is_case_material(path[len(plugin.prefix) :])):
            yield _File(path, _content(inventory, real), inventory.source.is_executable(real))


def _neighbours(inventory: Inventory, subject: Subject, plugin: _Plugin | None) -> Iterator[Subject]:
    for other in inventory.subjects.values():
        is_beside = other.prefix and posixpath.dirname(other.path) == posixpath.dirname(subject.path)
        is_near = other.prefix.startswith(plugin.skill_places) if plugin else is_beside
        if kind_of(other).is_agent_skill and is_near and inventory.name(other) != inventory.name(subject):
            yield other


def _skill_files(inventory: Inventory, skill: Subject) -> Iterator[_File]:
    files, executable, _ = as_it_stands(inventory, skill)
    return (
        _File(skill.prefix + it, files[it], it in executable)
        for it in sorted(files.keys() - case_material(files))
    )


def _content(inventory: Inventory, path: str) -> bytes:
    try:
        return canonical(inventory.source.read(path))
    except Unreadable as error:
        raise ApexError(f"The plugin's file {path} cannot be used: {error}.", "Have git ignore it.") from None


def _require_room(files: Sequence[_File]) -> None:
    if len(files) > limits.TRIAL_FILES or sum(len(file.content) for file in files) > limits.TRIAL_FILE_BYTES:
        raise ApexError(
            f"The skill's plugin and neighbours pass {limits.TRIAL_FILES:,} files or "
            f"{limits.TRIAL_FILE_BYTES:,} bytes, and every trial would get a copy.",
            "Leave `neighbours` out, or give the plugin a folder of its own.",
        )


def _as_prefix(folder: str) -> str:
    return "" if folder in ("", ".") else f"{folder}/"
