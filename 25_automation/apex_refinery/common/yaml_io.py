"""YAML in and out. Dates and yes/no stay text, and deep nesting and alias bombs are refused."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from math import inf
from typing import TYPE_CHECKING, Any

import yaml

from apex_refinery.common import limits
from apex_refinery.common.errors import OverLimit, Unreadable

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import SafeLoader as _FastestLoader
else:
    from yaml import CSafeLoader as _FastestLoader

_TAG = "tag:yaml.org,2002:"
_TEXT = _TAG + "str"
_TOO_DEEP = f"its YAML is nested more than {limits.YAML_DEPTH} levels deep"
_LONG_INDENT = re.compile(r"[\n\r\x85\u2028\u2029][ \t?:-]{30}")
_LINE = re.compile(r"(?a)((?:  ){0,20})(- )?(?:([\w.][\w./-]{0,200}+):(?: (?=.)|\Z))?(.*)").fullmatch
_QUOTED = re.compile(r"'((?:[^']++|'')*+)'" r'|"([^"\\]*+)"').fullmatch
_EMPTY = {"[]": list, "{}": dict}
# The value of a key whose content follows on the next lines.
_NESTED = object()


class _Loader(_FastestLoader):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        is_text = node.tag == _TEXT and type(node) is yaml.ScalarNode  # Most nodes are, and need no work.
        return node.value if is_text else super().construct_object(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise Unreadable(f"the key {key.value!r} appears twice", key.start_mark.line + 1)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _whole_number(loader: _Loader, node: yaml.ScalarNode) -> int:
    number = loader.construct_yaml_int(node)
    try:
        str(number)  # Python reads a hexadecimal number of any length, and then refuses to print it.
    except ValueError:
        raise Unreadable("invalid YAML: a number is too long", node.start_mark.line + 1) from None
    return number


_Loader.add_constructor(_TAG + "int", _whole_number)
_Loader.yaml_implicit_resolvers = {
    first: [
        (tag, pattern)
        for tag, pattern in resolvers
        if tag not in (_TAG + "timestamp", _TAG + "value") and (tag != _TAG + "bool" or first in "tTfF")
    ]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


class _SpellingLoader(_Loader):
    pass


def _number_or_spelling(loader: _Loader, node: yaml.ScalarNode) -> int | str:
    number = _whole_number(loader, node)
    return number if str(number) == node.value.replace("_", "") else str(node.value)


_SpellingLoader.add_constructor(_TAG + "int", _number_or_spelling)


def load(text: str) -> Any:
    """The one document in `text`. Raises Unreadable, with the line."""
    try:
        return _load_simple(text)
    except _NotSimple:
        pass
    return _load_with_pyyaml(text)


def load_as_spelled(text: str) -> Any:
    """For cases, where 12:30, 02134 and +44 mean those characters, and not 750, 1116 and 44."""
    return _load_with_pyyaml(text, _SpellingLoader, limits.CASE_YAML_NODES)


def _load_with_pyyaml(text: str, loader: type[_Loader] = _Loader, most_nodes: float = inf) -> Any:
    with _as_unreadable(text):
        _refuse_over_limit(text, most_nodes)
        return yaml.load(text, loader)


class _NotSimple(Exception):
    """The document needs PyYAML."""


def _load_simple(text: str) -> dict[str, Any]:
    """The fast path: a block mapping, indented by two, with each scalar on one line.

    Nearly all records and front matter are like that, and with PyYAML alone a check with no cache takes more
    than twice as long. The result is always PyYAML's: anything in doubt raises _NotSimple.
    """
    document: dict[str, Any] = {}
    # A mapping's depth is its column. A list's is odd: one more than the column of its dashes.
    depth, opened = 0, None
    current: Any = document
    enclosing: list[tuple[int, Any]] = []
    for level, key, value in map(_read_line, text.removesuffix("\n").split("\n")):
        if opened is not None:
            if not depth < level <= depth + 2:
                raise _NotSimple
            enclosing.append((depth, current))
            current[opened] = [] if level % 2 else {}
            depth, current, opened = level, current[opened], None
        while level < depth:
            depth, current = enclosing.pop()
        if level != depth or (level % 2 == 0 and key in current):
            raise _NotSimple
        if value is _NESTED:
            opened = key
        content = value() if value is list or value is dict else value
        if key is None:
            current.append(content)
        elif level % 2:
            enclosing.append((depth, current))
            current.append({key: content})
            depth, current = level + 1, current[-1]
        else:
            current[key] = content
    if opened is not None:
        raise _NotSimple
    return document


@lru_cache(maxsize=4096)
def _read_line(line: str) -> tuple[int, str | None, Any]:
    """Its depth, its key if any, and its value. Cached, because records share most of their lines."""
    parts = _LINE(line) if line.isprintable() else None
    if parts is None:
        raise _NotSimple
    indent, dash, key, written = parts.groups()
    if not (key or (dash and written)) or (key and has_a_type(key)):
        raise _NotSimple
    return len(indent) + bool(dash), key and sys.intern(key), _read_scalar(written) if written else _NESTED


def _read_scalar(written: str) -> Any:
    if not (written[0].isalnum() or written[0] in "./_("):
        if quoted := _QUOTED(written):
            return quoted[2] or (quoted[1] or "").replace("''", "'")
        if written not in _EMPTY:
            raise _NotSimple
        return _EMPTY[written]
    if ": " in written or " #" in written or written[-1] in ": ":
        raise _NotSimple
    if not has_a_type(written):
        return written
    try:
        return _load_with_pyyaml(written)
    except Unreadable:
        raise _NotSimple from None


def has_a_type(plain: str) -> bool:
    """Whether these characters, unquoted, mean something other than text."""
    return any(pattern.match(plain) for _, pattern in _Loader.yaml_implicit_resolvers.get(plain[:1], ()))


def compose(text: str) -> yaml.Node | None:
    """The document's nodes, which know their place and spelling."""
    with _as_unreadable(text):
        _refuse_over_limit(text)
        node: yaml.Node | None = yaml.compose(text, _Loader)
        return node


def line_of(text: str, keys: list[str | int]) -> int | None:
    """The line of the value at `keys`, or of the nearest value above it."""
    node, line = compose(text), None
    for wanted in keys:
        if isinstance(node, yaml.MappingNode):
            place, node = next((pair for pair in node.value if pair[0].value == str(wanted)), (None, None))
        elif isinstance(node, yaml.SequenceNode) and isinstance(wanted, int) and wanted < len(node.value):
            place = node = node.value[wanted]
        else:
            break
        line = place.start_mark.line + 1 if place else line
    return line


@contextmanager
def _as_unreadable(text: str) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        if "nesting depth" in (error.problem or ""):
            # Newer builds of libyaml have a limit of their own, and can reach it while they read ahead.
            raise OverLimit(_TOO_DEEP, mark.line + 1 if mark else None) from None
        reason = ", ".join(part for part in (error.context, error.problem) if part)
        reason += _unseen_cause(text, mark.line) if mark else ""
        raise Unreadable(f"invalid YAML: {reason}", mark.line + 1 if mark else None) from None
    except (yaml.reader.ReaderError, UnicodeEncodeError):
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start()) + 1 if found else None
        raise Unreadable("invalid YAML: it holds a control character", line) from None
    except (ValueError, KeyError, AttributeError, IndexError, TypeError) as error:
        # PyYAML lets these out for a value that does not fit its tag, such as `!!int x`.
        raise Unreadable(f"invalid YAML: a value does not fit its type ({error})") from None


def _unseen_cause(text: str, line_index: int) -> str:
    """Name a cause that looks like a space. The parser often reports it one line late."""
    near = text.split("\n")[max(line_index - 1, 0) : line_index + 1]
    if any(re.search(r"(?:^ *|:)\xa0|\xa0:", line) for line in near):
        return " (a no-break space stands where a space should)"
    return " (a tab is used to indent)" if any(re.match(r" *\t", line) for line in near) else ""


def _refuse_over_limit(text: str, most_nodes: float = inf) -> None:
    """Deep nesting overflows the C loader's stack, and aliases can stand for billions of nodes."""
    could_be_deep = text.count("[") + text.count("{") > 15 or _LONG_INDENT.search("\n" + text)
    if not could_be_deep and not ("&" in text and "*" in text) and len(text) < most_nodes:
        return
    sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    nodes = aliased = written = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.AliasEvent):
            inside_itself = any(anchor == event.anchor for anchor, _ in open_collections)
            size = limits.YAML_ALIASED_NODES + 1 if inside_itself else sizes.get(event.anchor, 1)
            nodes, aliased = nodes + size, aliased + size
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, nodes))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, nodes_before = open_collections.pop()
            sizes[anchor] = nodes - nodes_before
        elif isinstance(event, yaml.ScalarEvent):
            extra = len(event.value) // limits.ALIASED_TEXT_CHARACTERS
            sizes[event.anchor], nodes = 1 + extra, nodes + extra
        nodes += 1
        written += isinstance(event, yaml.NodeEvent)
        line = event.start_mark.line + 1 if event.start_mark else None
        if aliased > limits.YAML_ALIASED_NODES:
            reason = f"its YAML aliases expand to more than {limits.YAML_ALIASED_NODES:,} values"
            raise OverLimit(reason, line)
        if written > most_nodes:
            raise OverLimit(f"its YAML holds more than {most_nodes:,} values", line)
        if len(open_collections) > limits.YAML_DEPTH:
            raise OverLimit(_TOO_DEEP, line)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # A literal block reads best, but cannot hold odd line breaks or survive a whitespace hook.
    if re.search(r"[\r\x85\u2028\u2029\u202a-\u202e\u2066-\u2069]|[^\S\n]\n|\n\n\Z|\A\n", text):
        style: str | None = '"'
    else:
        style = "|" if "\n" in text else None
    return dumper.represent_scalar(_TEXT, text, style)


_Dumper.add_representer(str, _represent_text)


def dump(document: Any) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


class _NodeDumper(yaml.SafeDumper):
    yaml_implicit_resolvers = _Loader.yaml_implicit_resolvers


def serialize(node: yaml.Node) -> str:
    """Composed nodes as text. They keep their spelling, so a date, version or hash stays what it was."""
    text: str = yaml.serialize(node, Dumper=_NodeDumper, allow_unicode=True, width=2**30)
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text
