"""What lint reads of apex.yaml: the `lint:` section, and `skills.cases`."""

import os
from collections.abc import Collection, Mapping
from functools import cache
from typing import Annotated, Any, TypeVar, get_args

from msgspec import Meta

from apex_refinery.agents.interface import Level
from apex_refinery.checks.lint import profiles
from apex_refinery.checks.lint.profiles import PROFILES
from apex_refinery.checks.lint.rules import RULES
from apex_refinery.common import layout, limits, validation, yaml_io
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.formats import refuse_newer
from apex_refinery.common.globs import glob_matcher
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import read_text
from apex_refinery.common.validation import Fields, ValidationError

_Limit = Annotated[int, Meta(ge=1, le=1_000_000)]
_Written = TypeVar("_Written", bound="LintOverrides")
_matcher = cache(glob_matcher)


class LintSettings(Struct):
    """What applies to one skill."""

    profile: str = profiles.DEFAULT
    rules: Mapping[str, Level] = {}
    max_lines: int = 500
    max_tokens: int = 5000
    test_timeout: int = 300


class LintOverrides(Fields):
    """The settings as they are written, for all skills or under a key of `skills`."""

    profile: str | None = None
    rules: dict[str, Level] = {}
    max_lines: _Limit | None = None
    max_tokens: _Limit | None = None
    test_timeout: _Limit | None = None

    def applied_to(self, settings: LintSettings) -> LintSettings:
        return LintSettings(
            self.profile or settings.profile,
            {**settings.rules, **self.rules},
            self.max_lines or settings.max_lines,
            self.max_tokens or settings.max_tokens,
            self.test_timeout or settings.test_timeout,
        )


class _LintSection(LintOverrides):
    skills: dict[str, Any] = {}
    exclude: Any = None


class LintConfig(Struct):
    """Patterns in `skills`, `exclude` and `cases` are relative to `folder`, which is absolute."""

    folder: str
    defaults: LintSettings = LintSettings()
    skills: Mapping[str, LintOverrides] = {}
    exclude: tuple[str, ...] = ()
    cases: Mapping[str, str | list[str]] = {}

    def settings_for(self, entry: str, names: Collection[str]) -> LintSettings:
        settings = self.defaults
        for pattern, changes in self.skills.items():
            if pattern in names or self._matches(entry, (pattern,)):
                settings = changes.applied_to(settings)
        return settings

    def excludes(self, entry: str) -> bool:
        return bool(self.exclude) and self._matches(entry, self.exclude)

    def with_profile(self, profile: str | None) -> "LintConfig":
        """The command line's profile overrides every one in the file."""
        if profile is None:
            return self
        skills = {pattern: changes.replace(profile=profile) for pattern, changes in self.skills.items()}
        return self.replace(defaults=self.defaults.replace(profile=profile), skills=skills)

    def _matches(self, entry: str, patterns: tuple[str, ...]) -> bool:
        path = os.path.abspath(entry).removeprefix(self.folder).replace(os.sep, "/").lstrip("/")
        return _matcher(patterns).match(path) is not None


def load(path: str) -> LintConfig:
    try:
        document = yaml_io.load(read_text(path, limits.INPUT_BYTES))
    except Unreadable as error:
        raise ApexError(f"Cannot read {path}: {error}.", "Correct the file, then rerun.") from None
    refuse_newer(document, path)
    if not isinstance(document, dict | None):
        raise ApexError(f"{path} is not a mapping.", "Write its settings as `key: value` lines.")
    section, skills = map((document or {}).get, ("lint", "skills"))
    cases = skills.get("cases") if isinstance(skills, dict) else None
    return parse(section, os.path.abspath(os.path.dirname(path)), path, cases)


def parse(section: object, folder: str, source: str = layout.SETTINGS, cases: object = None) -> LintConfig:
    try:
        with validation.under("lint"):
            written = _overrides(section, _LintSection)
            exclude = validation.parse(written.exclude or [], tuple[str, ...], "exclude")
            skills = {key: _overrides(it, LintOverrides, "skills", key) for key, it in written.skills.items()}
        places = validation.parse(cases, dict[str, str | list[str]], "skills", "cases")
    except ValidationError as error:
        raise ApexError(f"{source}: {error}.", error.remedy or "Correct the file, then rerun.") from None
    return LintConfig(folder, written.applied_to(LintSettings()), skills, exclude, places)


def _overrides(section: object, kind: type[_Written], *keys: str) -> _Written:
    with validation.under(*keys):
        values = validation.parse(section, dict[str, Any])
        levels = validation.parse(values.get("rules"), dict[str, Any], "rules")
        # A YAML 1.1 tool that rewrites the file turns `off` into `false`.
        levels = {name: "off" if level is False else level for name, level in levels.items()}
        for name, level in levels.items():
            validation.one_of(name, RULES, "rules", name)
            # Not `one_of`: after the rule `secret`, its quoted value would be redacted as one.
            if isinstance(level, str) and level not in get_args(Level):
                remedy = validation.suggestion(level, get_args(Level))
                raise ValidationError(("rules", name), f"the level {level!r} is unknown", remedy)
        if "profile" in values:
            validation.one_of(values["profile"], PROFILES, "profile")
        for key in ("max_lines", "max_tokens", "test_timeout"):
            if isinstance(values.get(key, 1), float | None):
                raise ValidationError((key,), "expected a whole number")
        return validation.parse(values | {"rules": levels}, kind)
