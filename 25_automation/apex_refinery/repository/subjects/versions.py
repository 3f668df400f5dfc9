"""Raising a subject's version, and adding to its `improvement_history`, with every other byte kept."""

import re
from collections.abc import Mapping
from contextlib import suppress

import yaml

from apex_refinery.common import frontmatter, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.flow import flow
from apex_refinery.repository.subjects import manifests
from apex_refinery.repository.subjects.edits import as_text

_NO_REASON = "Promoted with Apex."


def raised(
    entry: str, before: Mapping[str, bytes], edited: Mapping[str, bytes], reason: str | None
) -> dict[str, bytes]:
    """The files that the version bump changes, by name. A version that the edit raised is left alone."""
    files = {}
    if entry in before and entry in edited:
        (old, _), (new, encoding) = as_text(before[entry]), as_text(edited[entry])
        with suppress(Unreadable, UnicodeEncodeError):  # Lint reports a header that cannot be read.
            files[entry] = _raised_entry(entry, old or "", new or "", reason or _NO_REASON).encode(encoding)
    # A skill can be a plugin by itself, and its manifests are then among its own files.
    if manifests.PLUGIN in before and before[manifests.PLUGIN] == edited.get(manifests.PLUGIN):
        files |= {bump.path: bump.data for bump in manifests.version_bumps("", edited.get)}
    return {name: data for name, data in files.items() if data and data != edited[name]}


def _raised_entry(entry: str, old: str, new: str, reason: str) -> str:
    (old_start, old_end), (start, end) = _header_span(entry, old), _header_span(entry, new)
    was, header = yaml_io.compose(old[old_start:old_end]), new[start:end]
    stated, earlier = _version(yaml_io.compose(header)), _version(was)
    version = stated.value if stated else _last_in_history(was)
    if version and (stated is None or (earlier and earlier.value == version)):
        version = manifests.next_version(version)
        header = _with_version(header, stated, version) if stated else header
    history = _value(yaml_io.compose(header), "improvement_history")
    if isinstance(history, yaml.SequenceNode) and len(history.value) == len(_history(was)):
        header = _with_history(header, history, {"version": version, "reason": reason})
    yaml_io.load(header)
    return new[:start] + header + new[end:]


def _header_span(entry: str, text: str) -> tuple[int, int]:
    if entry.endswith((".yaml", ".yml")):
        return int(text.startswith("\ufeff")), len(text)
    block = frontmatter.locate(text)
    return (block.start, block.start + len(block.yaml)) if block else (0, 0)


def _value(mapping: yaml.Node | None, key: str) -> yaml.Node | None:
    pairs = mapping.value if isinstance(mapping, yaml.MappingNode) else ()
    return next((value for name, value in pairs if name.value == key), None)


def _version(header: yaml.Node | None) -> yaml.ScalarNode | None:
    places = (_value(header, "version"), _value(_value(header, "metadata"), "version"))
    return next((it for it in places if isinstance(it, yaml.ScalarNode) and it.value), None)


def _history(header: yaml.Node | None) -> list[yaml.Node]:
    history = _value(header, "improvement_history")
    return list(history.value) if isinstance(history, yaml.SequenceNode) else []


def _last_in_history(header: yaml.Node | None) -> str | None:
    stated = [str(node.value) for entry in _history(header) if (node := _version(entry))]
    return stated[-1] if stated else None


def _with_version(header: str, node: yaml.ScalarNode, version: str) -> str:
    start, end = node.start_mark.index, node.end_mark.index
    # Unquoted, 1.10 would be read as the number 1.1.
    is_misread = not node.style and re.fullmatch(r"\d+\.\d+0", version)
    head, found, tail = header[start:end].rpartition(node.value)
    spelled = flow(version) if is_misread else version
    return header[:start] + head + spelled + tail + header[end:] if found else header


def _with_history(header: str, history: yaml.SequenceNode, entry: Mapping[str, str | None]) -> str:
    pairs = [f"{key}: {flow(value)}" for key, value in entry.items() if value]
    if history.flow_style:
        end = _end_of(history.value[-1]) if history.value else history.end_mark.index - 1
        return f"{header[:end]}{', ' * bool(history.value)}{{{', '.join(pairs)}}}{header[end:]}"
    line_end = "\r\n" if "\r\n" in header else "\n"
    margin = " " * history.start_mark.column
    lines = f"{margin}- " + f"{line_end}{margin}  ".join(pairs) + line_end
    end = header.find("\n", _end_of(history) - 1) + 1
    return header[:end] + lines + header[end:] if end else header + line_end + lines


def _end_of(node: yaml.Node) -> int:
    """A block's own end mark lies past the comments and blank lines that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style and node.value:
        last = node.value[-1]
        return _end_of(last[1] if isinstance(last, tuple) else last)
    return int(node.end_mark.index)
