"""Each reader of skills: the keys that it knows, and where it is stricter or laxer than the rule table."""

from collections.abc import Mapping
from typing import Literal

from apex_refinery.common.structs import Struct

Level = Literal["error", "warning", "off"]


class Profile(Struct):
    keys: frozenset[str]
    levels: Mapping[str, Level]


_SPEC_KEYS = frozenset({"name", "description", "license", "compatibility", "metadata", "allowed-tools"})
KNOWN_KEYS = _SPEC_KEYS | {
    *("when_to_use", "argument-hint", "arguments", "disable-model-invocation", "user-invocable"),
    *("disallowed-tools", "model", "effort", "context", "agent", "background", "hooks", "paths", "shell"),
}


def _levels(**names_by_level: str) -> dict[str, Level]:
    levels: tuple[Level, ...] = ("error", "warning", "off")
    return {name: level for level in levels for name in names_by_level.get(level, "").split()}


DEFAULT = "all"
PROFILES = {
    DEFAULT: Profile(KNOWN_KEYS, _levels(off="unknown-key dashes-in-value")),
    "spec": Profile(
        _SPEC_KEYS,
        _levels(
            error="missing-name name-format name-mismatch field-value",
            warning="argument-hint-list",
            off="dashes-in-value",
        ),
    ),
    "claude-code": Profile(
        KNOWN_KEYS,
        _levels(
            warning="missing-front-matter missing-description description-too-long name-too-long"
            " duplicate-name",
            off="missing-name",
        ),
    ),
    "codex": Profile(_SPEC_KEYS, _levels(warning="argument-hint-list duplicate-name", off="dashes-in-value")),
    "pi": Profile(
        _SPEC_KEYS | {"disable-model-invocation"},
        _levels(
            warning="argument-hint-list description-too-long name-too-long file-name-case",
            off="dashes-in-value",
        ),
    ),
}
