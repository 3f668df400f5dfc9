"""The rules on front matter: whether it parses, which usual mistake broke it, and its keys and values."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.profiles import KNOWN_KEYS, PROFILES
from apex_refinery.checks.lint.scanned_file import quoted
from apex_refinery.common import frontmatter, limits, yaml_io
from apex_refinery.common.errors import OverLimit, Unreadable
from apex_refinery.common.findings import Finding, Rule
from apex_refinery.common.frontmatter import FrontMatterEntry
from apex_refinery.common.structs import Struct

_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]"
_LATE_OPENING = r"(?m)^---[ \t]*\n(?=(?:.*\n){0,8}?(?:name|description):)"
# A key with its value right after the colon, unless it is the scheme of a URL.
_NO_SPACE = r"(?m)^([A-Za-z_][\w-]*):(?=\S)(?!//)"
# An unquoted value that starts with none of YAML's indicators.
_PLAIN_START = r"[^\s\"'\[\]{}>|&*!%@`#,]"

_NAME_LENGTH, _DESCRIPTION_LENGTH, COMPATIBILITY_LENGTH = 64, 1024, 500
# Claude Code lists `description` and `when_to_use` together, and cuts them here.
_LISTING_LENGTH = 1536
_NAME = re.compile(r"[^\W_]+(?:-[^\W_]+)*")
_SWITCHES = ("disable-model-invocation", "user-invocable", "background")
_TYPE_NAMES = {list: "a list", dict: "a mapping", bool: "true or false", int: "a number", float: "a number"}

_Problem = tuple[Rule, str, str]


class FrontMatter(Struct):
    """`complete` says that a key absent from `values` is really absent."""

    path: str
    values: dict[str, Any]
    complete: bool = False
    yaml: str = ""
    lines_above: int = 0
    body_start: int = 0

    def line_of(self, key: str) -> int:
        start = f"\n{self.yaml}".find(f"\n{key}:")
        if start < 0:
            quoted_or_in_flow = re.search(rf"(?<![\w-]){re.escape(key)}[\"']?[ \t]*:", self.yaml)
            start = quoted_or_in_flow.start() if quoted_or_in_flow else 0
        return self.yaml.count("\n", 0, start) + 2 + self.lines_above


def read_front_matter(path: str, text: str, *, required: bool) -> tuple[FrontMatter, list[Finding]]:
    above = 0 if frontmatter.opens(text) else _late_opening(text)
    block = frontmatter.locate(text[above:] if above else text)
    if block is None:
        return FrontMatter(path, {}), list(_absent(path, text, required))
    if len(block.yaml) > limits.SKILL_YAML_BYTES:
        message = f"The front matter passes the limit of {limits.SKILL_YAML_BYTES:,} characters."
        return FrontMatter(path, {}), [rules.OVER_LIMIT.at(path, message, 1)]
    header = FrontMatter(path, {}, False, block.yaml, text.count("\n", 0, above), above + block.body_start)
    header, findings = _parse(header)
    if above:
        message = "The front matter does not start on the first line, so agents read it as ordinary text."
        findings.append(rules.TEXT_ABOVE_FRONT_MATTER.at(path, message, 1))
    return header, findings


def _late_opening(text: str) -> int:
    """Where front matter starts that has only comments, blank lines or a heading above it."""
    found = re.search(_LATE_OPENING, text[:8000])
    if not found or re.sub(r"(?s)<!--.*?-->|(?:#|//)[^\n]*|\ufeff", "", text[: found.start()]).strip():
        return 0
    return found.start()


def _absent(path: str, text: str, required: bool) -> Iterator[Finding]:
    if frontmatter.opens(text) and (required or re.match(r".*\n[\w-]+:", text)):
        yield rules.UNCLOSED_FRONT_MATTER.at(path, "The front matter is never closed.", 1)
    elif required:
        message = "The file does not start with a `---` line." if text.strip() else "The file is empty."
        yield rules.MISSING_FRONT_MATTER.at(path, message, 1)


def _parse(header: FrontMatter) -> tuple[FrontMatter, list[Finding]]:
    try:
        values = yaml_io.load(header.yaml)
    except OverLimit as error:
        return header, [yaml_finding(header.path, error, header.lines_above + 1)]
    except Unreadable as error:
        return _diagnose(header, error)
    if not isinstance(values, dict | None):
        message = "The front matter is not `key: value` lines. A space must follow each colon."
        return header, [rules.INVALID_YAML.at(header.path, message, header.lines_above + 2)]
    header = header.replace(values=_as_typed(values or {}, header.yaml), complete=True)
    return header, list(_misread(header))


def _as_typed(values: dict[Any, Any], yaml: str) -> dict[str, Any]:
    """Agents take a name such as `007` as text."""
    if isinstance(values.get("name"), int | float):
        typed = re.search(r"name[\"']?:\s+([^\s,}]+)", yaml)
        values["name"] = typed[1] if typed else ""
    return {key: value for key, value in values.items() if isinstance(key, str)}


def yaml_finding(path: str, error: Unreadable, lines_above: int = 0) -> Finding:
    rule = rules.OVER_LIMIT if isinstance(error, OverLimit) else rules.INVALID_YAML
    reason = error.reason.removeprefix("invalid YAML: ")
    return rule.at(path, f"The YAML cannot be read: {reason}.", (error.line or 1) + lines_above)


def _diagnose(header: FrontMatter, error: Unreadable) -> tuple[FrontMatter, list[Finding]]:
    """Parse each entry alone, so that one mistake hides neither other mistakes nor valid entries."""
    findings = [*_control_characters(header), *_missing_spaces(header)]
    yaml = re.sub(_NO_SPACE, r"\g<0> ", re.sub(_CONTROL, "", header.yaml))
    values = frontmatter.salvage(yaml)
    for entry in frontmatter.entries(yaml)[: limits.LINT_FINDINGS_PER_RULE_AND_FILE]:
        try:
            values.update(yaml_io.load(f"{entry.key}: {entry.raw}"))
        except Unreadable as entry_error:
            # An alias is defined in another entry, so this one is not at fault.
            if "undefined alias" not in entry_error.reason or re.match(
                r"\*[\w-]*(?:\s+\S|[^\w\s-])", entry.raw
            ):
                findings.append(_entry_finding(header, entry, entry_error))
    header = header.replace(values=_as_typed(values, yaml))
    findings = findings or [yaml_finding(header.path, error, header.lines_above + 1)]
    return header, [*findings, *_misread(header)]


def _control_characters(header: FrontMatter) -> Iterator[Finding]:
    for number, line in enumerate(header.yaml.split("\n"), header.lines_above + 2):
        if found := re.search(_CONTROL, line):
            message = f"The front matter holds the control character `U+{ord(found[0]):04X}`."
            yield rules.CONTROL_CHARACTER.at(header.path, message, number)


def _missing_spaces(header: FrontMatter) -> Iterator[Finding]:
    for number, line in enumerate(header.yaml.split("\n"), header.lines_above + 2):
        if found := re.match(_NO_SPACE, line):
            message = f"A space must follow the colon after {quoted(found[1])}."
            yield rules.INVALID_YAML.at(header.path, message, number, remedy="Write `key: value`.")


def _entry_finding(header: FrontMatter, entry: FrontMatterEntry, error: Unreadable) -> Finding:
    key, line = quoted(entry.key), entry.line + header.lines_above
    if entry.key == "argument-hint" and entry.raw.startswith("["):
        message = "`argument-hint` starts with `[`, so it is taken for a list, and does not parse."
        return rules.INVALID_YAML.at(header.path, message, line, remedy=rules.ARGUMENT_HINT_LIST.remedy)
    if entry.raw.startswith(('"', "'")) and "escape" not in error.reason and _breaks_a_quote(entry.raw):
        return rules.STRAY_QUOTE.at(header.path, f"The quotes in {key} do not pair up around it.", line)
    if is_plain(entry) and "mapping values are not allowed" in error.reason:
        message = f"{key} holds a colon followed by a space or line end, and is not quoted."
        return rules.UNQUOTED_COLON.at(header.path, message, line + (error.line or 1) - 1)
    found = yaml_finding(header.path, error, line - 1)
    return found.replace(message=found.message.replace("The YAML", f"The YAML at {key}", 1))


def _breaks_a_quote(raw: str) -> bool:
    whole = r"""(?s)(?:"(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+')[ \t]*(?:#[^\n]*)?(?:\n|\Z)"""
    return not re.match(whole, raw)


def is_plain(entry: FrontMatterEntry) -> bool:
    return re.match(_PLAIN_START, entry.raw) is not None


def _misread(header: FrontMatter) -> Iterator[Finding]:
    """YAML that parses, but not to what its author typed."""
    if "#" in header.yaml:
        yield from _lost_to_comments(header)
    if isinstance(header.values.get("argument-hint"), list):
        message = "`argument-hint` is read as a list, not as the text that was typed."
        yield rules.ARGUMENT_HINT_LIST.at(header.path, message, header.line_of("argument-hint"))
    if "---" in header.yaml:
        line = header.yaml.count("\n", 0, header.yaml.index("---")) + 2 + header.lines_above
        yield rules.DASHES_IN_VALUE.at(header.path, "Claude Code ends the front matter at this `---`.", line)


def _lost_to_comments(header: FrontMatter) -> Iterator[Finding]:
    for entry in frontmatter.entries(header.yaml):
        if entry.key not in ("description", "when_to_use") or not re.match(rf"\s*{_PLAIN_START}", entry.raw):
            continue
        # A comment on a line of its own is meant as one.
        if lost := re.search(r"(?m)^[ \t]*+[^\s#].*?[ \t](#(?![ \t]*apex-lint:).*)", entry.raw):
            line = entry.line + header.lines_above + entry.raw.count("\n", 0, lost.start(1))
            message = f"`{entry.key}` is cut off at ` #`, and loses {quoted(lost[1])}."
            yield rules.UNQUOTED_HASH.at(header.path, message, line)


def check_fields(header: FrontMatter, folder_name: str, profile: str) -> Iterator[Finding]:
    problems = [*_name(header, folder_name), *_description(header), *_refused_by_uploads(header)]
    if not header.values.keys() <= {"name", "description"}:
        problems += [*_metadata(header, profile), *_options(header, profile), *_keys(header, profile)]
    for rule, key, message in problems:
        yield rule.at(header.path, message, header.line_of(key) if key in header.values else 1)


def _type_name(value: object) -> str:
    return _TYPE_NAMES.get(type(value), "text" if isinstance(value, str) else "not text")


def _name(header: FrontMatter, folder_name: str) -> Iterator[_Problem]:
    value = header.values.get("name")
    if value is None or value == "":
        if header.complete:
            yield rules.MISSING_NAME, "name", "The front matter gives no name."
    elif isinstance(value, str):
        yield from _spelling(unicodedata.normalize("NFC", value), folder_name)
    else:
        yield rules.FIELD_TYPE, "name", f"`name` is read as {_type_name(value)}."


def _spelling(name: str, folder_name: str) -> Iterator[_Problem]:
    if len(name) > _NAME_LENGTH:
        message = f"The name has {len(name):,} characters, and the limit is {_NAME_LENGTH}."
        yield rules.NAME_TOO_LONG, "name", message
    # Scripts such as Devanagari spell their vowels with combining marks.
    letters = name if name.isascii() else "".join(c for c in name if unicodedata.category(c)[0] != "M")
    if name != name.lower() or not _NAME.fullmatch(letters):
        yield rules.NAME_FORMAT, "name", f"The name {quoted(name)} is not lower-case words joined by hyphens."
    if name != unicodedata.normalize("NFC", folder_name):
        yield rules.NAME_MISMATCH, "name", f"The name {quoted(name)} differs from its folder's."


def _description(header: FrontMatter) -> Iterator[_Problem]:
    value = header.values.get("description")
    if not isinstance(value, str | None):
        yield rules.FIELD_TYPE, "description", f"`description` is read as {_type_name(value)}."
    elif not (text := (value or "").strip()):
        if header.complete:
            yield rules.MISSING_DESCRIPTION, "description", "The front matter gives no description."
    elif len(text) > _DESCRIPTION_LENGTH:
        message = f"The description has {len(text):,} characters, and the limit is {_DESCRIPTION_LENGTH:,}."
        yield rules.DESCRIPTION_TOO_LONG, "description", message
    parts = [it.strip() for it in (value, header.values.get("when_to_use")) if isinstance(it, str)]
    if (length := len(" - ".join(parts))) > _LISTING_LENGTH:
        keys = "`description` and `when_to_use` have" if len(parts) > 1 else "The description has"
        message = f"{keys} {length:,} characters, and Claude Code shows the first {_LISTING_LENGTH:,}."
        yield rules.LISTING_TOO_LONG, "description", message


def _refused_by_uploads(header: FrontMatter) -> Iterator[_Problem]:
    name, description = header.values.get("name"), header.values.get("description")
    if isinstance(description, str) and (tag := re.search(r"</?[A-Za-z][^<>]{0,200}>", description)):
        yield rules.ANGLE_BRACKETS, "description", f"The description holds {quoted(tag[0])}."
    if isinstance(name, str) and (word := re.search("claude|anthropic", name.lower())):
        yield rules.RESERVED_NAME, "name", f"The name holds the reserved word `{word[0]}`."


def _metadata(header: FrontMatter, profile: str) -> Iterator[_Problem]:
    metadata = header.values.get("metadata")
    rule = rules.FIELD_TYPE if PROFILES[profile].reads_metadata else rules.FIELD_VALUE
    if not isinstance(metadata, dict | None):
        yield rule, "metadata", f"`metadata` is {_type_name(metadata)}, and must be a mapping."
        return
    for key, value in (metadata or {}).items():
        if key == "short-description" and isinstance(value, list | dict):
            yield rule, "metadata", f"`metadata.short-description` is {_type_name(value)}, and must be text."
        elif profile == "spec" and isinstance(key, str) and not isinstance(value, str):
            message = f"{quoted(f'metadata.{key}')} is {_type_name(value)}, and must be text."
            yield rules.FIELD_VALUE, "metadata", message


def _options(header: FrontMatter, profile: str) -> Iterator[_Problem]:
    for key, value in header.values.items():
        if key not in PROFILES[profile].keys or value is None:
            continue
        if key in _SWITCHES and not isinstance(value, bool):
            yield rules.FIELD_VALUE, key, f"`{key}` should be `true` or `false`, with no quotes."
        elif key == "compatibility" and not (isinstance(value, str) and len(value) <= COMPATIBILITY_LENGTH):
            message = f"`{key}` should be text of up to {COMPATIBILITY_LENGTH} characters."
            yield rules.FIELD_VALUE, key, message
        elif key in ("allowed-tools", "disallowed-tools") and not isinstance(value, str | list):
            yield rules.FIELD_VALUE, key, f"`{key}` should be text or a list."


def _keys(header: FrontMatter, profile: str) -> Iterator[_Problem]:
    unknown = [key for key in header.values if key not in PROFILES[profile].keys]
    for key in unknown[:100]:
        intended = None if key in KNOWN_KEYS else _intended_key(key)
        if intended and intended not in header.values:
            yield rules.MISSPELT_KEY, key, f"{quoted(key)} is ignored. Agents read `{intended}`."
        else:
            yield rules.UNKNOWN_KEY, key, f"{quoted(key)} is not a key of the `{profile}` profile."


def _intended_key(key: str) -> str | None:
    # A typo seldom changes the first letter or the length, and the full comparison is slow.
    alike = [known for known in KNOWN_KEYS if known[0] == key[:1].lower() and abs(len(known) - len(key)) <= 2]
    if not alike or key in ("agents", "models", "path"):
        return None
    from difflib import get_close_matches

    return next(iter(get_close_matches(key.lower(), sorted(alike), n=1, cutoff=0.8)), None)
