"""The `lint:` section of apex.yaml."""

import os
from collections.abc import Collection, Mapping
from typing import Any, NoReturn

from apex_refinery.checks.lint import profiles
from apex_refinery.checks.lint.pages import nearest_word, quoted
from apex_refinery.checks.lint.profiles import PROFILES, Level
from apex_refinery.checks.lint.rules import RULES
from apex_refinery.common import limits, yaml_io
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.formats import refuse_newer
from apex_refinery.common.globs import glob_matcher
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import read_text

FILE_NAME = "apex.yaml"
_NUMBERS = ("max_lines", "max_tokens", "test_timeout")
_SKILL_KEYS = ("profile", "rules", *_NUMBERS)


class LintSettings(Struct):
    """What applies to one skill."""

    profile: str = profiles.DEFAULT
    rules: Mapping[str, Level] = {}
    max_lines: int = 500
    max_tokens: int = 5000
    test_timeout: int = 300


class Config(Struct):
    """Patterns in `skills` and `exclude` count from `folder`, which is absolute."""

    folder: str
    defaults: LintSettings = LintSettings()
    skills: Mapping[str, Mapping[str, Any]] = {}
    exclude: tuple[str, ...] = ()

    def settings_for(self, entry: str, names: Collection[str]) -> LintSettings:
        settings = self.defaults
        for pattern, changes in self.skills.items():
            if pattern in names or self._matches(entry, pattern):
                rules = {**settings.rules, **changes.get("rules", {})}
                settings = settings.replace(**{**changes, "rules": rules})
        return settings

    def excludes(self, entry: str) -> bool:
        return bool(self.exclude) and any(self._matches(entry, pattern) for pattern in self.exclude)

    def with_profile(self, profile: str | None) -> "Config":
        """The command line's profile beats every one in the file."""
        if profile is None:
            return self
        skills = {pattern: {**changes, "profile": profile} for pattern, changes in self.skills.items()}
        return self.replace(defaults=self.defaults.replace(profile=profile), skills=skills)

    def _matches(self, entry: str, pattern: str) -> bool:
        path = os.path.abspath(entry).removeprefix(self.folder).replace(os.sep, "/").lstrip("/")
        return glob_matcher([pattern]).match(path) is not None


def load(path: str) -> Config:
    try:
        document = yaml_io.load(read_text(path, limits.INPUT_BYTES))
    except Unreadable as error:
        raise ApexError(f"Cannot read {path}: {error}.", "Correct the file, then rerun.") from None
    refuse_newer(document, path)
    if not isinstance(document, dict | None):
        raise ApexError(f"{path} is not a mapping.", "Write its settings as `key: value` lines.")
    return parse((document or {}).get("lint"), os.path.abspath(os.path.dirname(path)), path)


def parse(section: object, folder: str, source: str = FILE_NAME) -> Config:
    where = f"{source}: lint"
    values = _mapping(section, where, (*_SKILL_KEYS, "skills", "exclude"))
    skills = {
        pattern: _settings(changes, f"{where}.skills.{pattern}")
        for pattern, changes in _mapping(values.pop("skills", None), f"{where}.skills").items()
    }
    exclude = values.pop("exclude", None) or []
    if not isinstance(exclude, list) or not all(isinstance(pattern, str) for pattern in exclude):
        _refuse(f"{where}.exclude must be a list of path patterns.", "Write it like `exclude: [vendor]`.")
    return Config(folder, LintSettings(**_settings(values, where)), skills, tuple(exclude))


def _settings(section: object, where: str) -> dict[str, Any]:
    values = _mapping(section, where, _SKILL_KEYS)
    if "profile" in values:
        _choice(values["profile"], f"{where}.profile", PROFILES)
    for key in _NUMBERS:
        if key in values and (type(values[key]) is not int or not 0 < values[key] <= 1_000_000):
            _refuse(
                f"{where}.{key} is {_shown(values[key])}.",
                "Give a whole number from 1 to 1000000, without quotes.",
            )
    levels = _mapping(values.get("rules"), f"{where}.rules", RULES)
    # A YAML 1.1 tool that rewrites the file turns `off` into `false`.
    levels = {name: "off" if level is False else level for name, level in levels.items()}
    for name, level in levels.items():
        _choice(level, f"{where}.rules.{name}", ("error", "warning", "off"))
    return {**values, "rules": levels}


def _mapping(section: object, where: str, keys: Collection[str] | None = None) -> dict[str, Any]:
    if not isinstance(section, dict | None):
        _refuse(f"{where} must be a mapping.", "Write indented `key: value` lines below it.")
    values = {str(key): value for key, value in (section or {}).items()}
    for key in values:
        if keys is not None and key not in keys:
            _refuse(f"{where} has the unknown key `{key}`.", _suggestion(key, keys))
    return values


def _choice(value: object, where: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        _refuse(f"{where} is {_shown(value)}.", _suggestion(_shown(value), choices))


def _shown(value: object) -> str:
    if isinstance(value, list | dict | None):
        return "empty" if value is None else "not a single value"
    return quoted(value)


def _suggestion(word: str, choices: Collection[str]) -> str:
    near = nearest_word(word.strip("`"), choices)
    return f"Did you mean `{near}`?" if near else f"Use one of: {', '.join(choices)}."


def _refuse(message: str, remedy: str) -> NoReturn:
    raise ApexError(message, remedy)
