"""Values that case files share with experiment files and settings: selectors, commands and player turns."""

import re
import shlex
from typing import Annotated, Any

from msgspec import Meta

from apex_refinery.common.validation import Fields, Scalar, Text, Texts, ValidationError, parse, under
from apex_refinery.engine.cases.case import WHOLE_OUTPUT, Selector
from apex_refinery.engine.cases.source import inner_name

SHA256 = "sha256:[0-9a-f]{64}"
PlayerTurns = Annotated[int, Meta(ge=5, le=8)]
DEFAULT_PLAYER_TURNS = 6


class _FileSelector(Fields):
    file: Text | None = None
    path: Scalar | None = None


class _ArtifactSelector(Fields):
    artifact: Text
    version: Scalar = Scalar("last")
    path: Scalar | None = None

    @property
    def file(self) -> str:
        """The name under which a process hands this version over."""
        if not re.fullmatch(rf"last|[1-9]\d*|{SHA256}", self.version):
            remedy = "Write `last`, a number from 1, or `sha256:` and the whole hash."
            raise ValidationError(("version",), "it pins no version", remedy)
        return self.artifact if self.version == "last" else f"{self.artifact}@{self.version}"


def read_selector(value: Any, *keys: str | int) -> Selector:
    if value in (None, "output"):
        return WHOLE_OUTPUT
    if not isinstance(value, dict) or not value:
        remedy = "Write `output`, `{path: a.b}` or `{file: NAME}`."
        raise ValidationError(keys, "this selects nothing", remedy)
    with under(*keys):
        is_artifact = value.keys() & {"artifact", "version"}
        file = parse(value, _ArtifactSelector if is_artifact else _FileSelector).file
        # A null here is an error: to skip it would grade the whole output.
        path = str(parse(value["path"], Scalar, "path")) if "path" in value else None
        if path is not None and not all(path.split(".")):
            remedy = "Write it as `answer.items.0.title`."
            raise ValidationError(("path",), "a step of this path is empty", remedy)
        return Selector(inner_name(parse(file, Text, "file"), "file") if "file" in value else file, path)


def read_command(value: object, *keys: str | int) -> list[str]:
    """A list of words, or one line that is split as a shell would. No shell ever runs it."""
    try:
        words = (
            shlex.split(value) if isinstance(value, str) else list(parse(value, Texts | None, *keys) or ())
        )
    except ValueError as error:
        reason = f"it cannot be split into words ({error})"
        raise ValidationError(keys, reason, "Write the command as a list.") from None
    if not words:
        raise ValidationError(keys, "the command is empty", "Write it as a list, such as [python3, run.py].")
    return words
