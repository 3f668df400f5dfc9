"""Reading the values that the case formats share with each other, and with experiment files."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any

from msgspec import UNSET, Meta

from apex_refinery.common.command_lines import split_command
from apex_refinery.common.validation import (
    Fields,
    Keys,
    Scalar,
    Text,
    Texts,
    ValidationError,
    parse,
    refuse,
    under,
)
from apex_refinery.engine.cases.case import WHOLE_OUTPUT, Selector

SHA256 = "sha256:[0-9a-f]{64}"
PassMark = Annotated[int, Meta(ge=0, le=1)] | Annotated[float, Meta(ge=0, le=1)]
PlayerTurns = Annotated[int, Meta(ge=5, le=8)]
DEFAULT_PLAYER_TURNS = 6


class _SelectorFields(Fields):
    file: Text | None = None
    path: Scalar | None = None
    artifact: Text | None = None
    version: Scalar = Scalar("last")


def type_name(written: object, *keys: str | int) -> str:
    return str(first_of(written, Text, "type", at=keys))


def as_mapping(value: object, *keys: str | int) -> dict[str, Any]:
    return value if isinstance(value, dict) else parse(value, dict[str, Any], *keys)


def first_key(fields: Mapping[str, object], *names: str) -> str:
    return next((name for name in names if fields.get(name) is not None), names[0])


def first_of(written: object, kind: Any, *names: str, at: Keys = (), default: object = UNSET) -> Any:
    """The value under the first of these keys that has one. `at` leads to `written` in its document."""
    fields = as_mapping(written, *at)
    name = first_key(fields, *names)
    value = fields.get(name)
    return default if value is None and default is not UNSET else parse(value, kind, *at, name)


def one_or_more(value: object, *keys: str | int) -> list[tuple[Any, Keys]]:
    """Each item with its keys. A single value counts as a list of one, and a null as an empty list."""
    if isinstance(value, list):
        return [(item, (*keys, index)) for index, item in enumerate(value)]
    return [] if value is None else [(value, keys)]


def refuse_other_keys(
    written: Iterable[object], known: Collection[str], remedy: str, where: str = "", at: Keys = ()
) -> None:
    """For keys that may mean something to another tool. They are unsupported, not malformed."""
    for key in written:
        if key not in known:
            refuse((*at, str(key)), f"`{key}`{where}", remedy)


def snake_case(key: object) -> str:
    """`shouldTrigger`, `Should Trigger` and `should-trigger` are all `should_trigger`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\s-]+", "_", str(key).strip()).lower()


def is_inner_name(name: str) -> bool:
    parts = name.replace("\\", "/").split("/")
    return not ({"", ".", ".."} & set(parts) or parts[0][1:2] == ":" or "\0" in name)


def inner_name(name: str, *keys: str | int) -> str:
    """A file's name inside a trial's folder."""
    name = name.replace("\\", "/").removeprefix("./").rstrip("/")
    if not is_inner_name(name):
        reason = f"{name!r} would lie outside the trial's folder"
        raise ValidationError(keys, reason, "Use a relative path without `..`.")
    return name


def read_selector(value: Any, *keys: str | int) -> Selector:
    if value in (None, "output"):
        return WHOLE_OUTPUT
    if not isinstance(value, dict) or not value:
        remedy = "Write `output`, `{path: a.b}` or `{file: NAME}`."
        raise ValidationError(keys, "this selects nothing", remedy)
    with under(*keys):
        fields = parse(value, _SelectorFields)
        # A null path or file is an error: to skip it would grade the whole output.
        path = str(parse(fields.path, Scalar, "path")) if "path" in value else None
        if path is not None and not all(path.split(".")):
            remedy = "Write it as `answer.items.0.title`."
            raise ValidationError(("path",), "a step of this path is empty", remedy)
        file = inner_name(parse(fields.file, Text, "file"), "file") if "file" in value else None
        return Selector(_artifact_file(fields) if value.keys() & {"artifact", "version"} else file, path)


def _artifact_file(fields: _SelectorFields) -> str:
    """The name under which a process hands this version of the artifact over."""
    if fields.file:
        raise ValidationError(("file",), "this key is unknown", "Use one of: artifact, version, path.")
    name = parse(fields.artifact, Text, "artifact")
    if not re.fullmatch(rf"last|[1-9]\d*|{SHA256}", fields.version):
        remedy = "Write `last`, a number from 1, or `sha256:` and the whole hash."
        raise ValidationError(("version",), "it pins no version", remedy)
    return name if fields.version == "last" else f"{name}@{fields.version}"


def read_command(value: object, *keys: str | int) -> list[str]:
    """A list of words, or one line that is split as a shell would. No shell ever runs it."""
    try:
        words = (
            split_command(value) if isinstance(value, str) else list(parse(value, Texts | None, *keys) or ())
        )
    except ValueError as error:
        reason = f"it cannot be split into words ({error})"
        raise ValidationError(keys, reason, "Write the command as a list.") from None
    if not words:
        raise ValidationError(keys, "the command is empty", "Write it as a list, such as [python3, run.py].")
    return words
