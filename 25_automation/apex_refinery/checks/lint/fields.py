"""The keys of a SKILL.md's front matter, and their values."""

import re
import unicodedata
from collections.abc import Iterator

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.front_matter import FrontMatter
from apex_refinery.checks.lint.profiles import KNOWN_KEYS, PROFILES
from apex_refinery.checks.lint.scanned_file import quoted
from apex_refinery.common.findings import Finding, Rule

_NAME_LENGTH, _DESCRIPTION_LENGTH, _COMPATIBILITY_LENGTH = 64, 1024, 500
_NAME = re.compile(r"[^\W_]+(?:-[^\W_]+)*")
_SWITCHES = ("disable-model-invocation", "user-invocable", "background")
_KINDS = {list: "a list", dict: "a mapping", bool: "true or false", int: "a number", float: "a number"}

_Problem = tuple[Rule, str, str]


def check_fields(header: FrontMatter, folder_name: str, profile: str) -> Iterator[Finding]:
    problems = [*_name(header, folder_name), *_description(header)]
    if not header.values.keys() <= {"name", "description"}:
        problems += [*_metadata(header, profile), *_options(header, profile), *_keys(header, profile)]
    for rule, key, message in problems:
        yield rule.at(header.path, message, header.line_of(key) if key in header.values else 1)


def _kind(value: object) -> str:
    return _KINDS.get(type(value), "text" if isinstance(value, str) else "not text")


def _name(header: FrontMatter, folder_name: str) -> Iterator[_Problem]:
    value = header.values.get("name")
    if value is None or value == "":
        if header.complete:
            yield rules.MISSING_NAME, "name", "The front matter gives no name."
    elif isinstance(value, str):
        yield from _spelling(unicodedata.normalize("NFC", value), folder_name)
    else:
        yield rules.FIELD_TYPE, "name", f"`name` is read as {_kind(value)}."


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
        yield rules.FIELD_TYPE, "description", f"`description` is read as {_kind(value)}."
    elif not (text := (value or "").strip()):
        if header.complete:
            yield rules.MISSING_DESCRIPTION, "description", "The front matter gives no description."
    elif len(text) > _DESCRIPTION_LENGTH:
        message = f"The description has {len(text):,} characters, and the limit is {_DESCRIPTION_LENGTH:,}."
        yield rules.DESCRIPTION_TOO_LONG, "description", message


def _metadata(header: FrontMatter, profile: str) -> Iterator[_Problem]:
    metadata = header.values.get("metadata")
    # Of the agents, only Codex reads it, and so only Codex refuses a skill over it.
    rule = rules.FIELD_VALUE if profile in ("claude-code", "pi") else rules.FIELD_TYPE
    if not isinstance(metadata, dict | None):
        yield rule, "metadata", f"`metadata` is {_kind(metadata)}, and must be a mapping."
        return
    for key, value in (metadata or {}).items():
        if key == "short-description" and isinstance(value, list | dict):
            yield rule, "metadata", f"`metadata.short-description` is {_kind(value)}, and must be text."
        elif profile == "spec" and isinstance(key, str) and not isinstance(value, str):
            message = f"{quoted(f'metadata.{key}')} is {_kind(value)}, and must be text."
            yield rules.FIELD_VALUE, "metadata", message


def _options(header: FrontMatter, profile: str) -> Iterator[_Problem]:
    for key, value in header.values.items():
        if key not in PROFILES[profile].keys or value is None:
            continue
        if key in _SWITCHES and not isinstance(value, bool):
            yield rules.FIELD_VALUE, key, f"`{key}` should be `true` or `false`, with no quotes."
        elif key == "compatibility" and not (isinstance(value, str) and len(value) <= _COMPATIBILITY_LENGTH):
            yield (
                rules.FIELD_VALUE,
                key,
                f"`{key}` should be text of up to {_COMPATIBILITY_LENGTH} characters.",
            )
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
