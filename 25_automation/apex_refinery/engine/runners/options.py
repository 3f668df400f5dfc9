"""Options that several runners share."""

import os
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from msgspec import Meta

from apex_refinery.common.validation import MaybeBlank, Text, ValidationError, parse

Seconds = Annotated[float, Meta(ge=0.01, lt=1e18)]


# Claude Code sends this variable as a Bearer token, so gateways hand out their tokens under this name.
BEARER_VARIABLE = "ANTHROPIC_AUTH_TOKEN"


class VariableName(str):
    @classmethod
    def parse(cls, value: object) -> Self:
        if not parse(value, Text).isidentifier():
            reason = "expected the name of an environment variable"
            raise ValidationError((), reason, "Name the variable, never its value.")
        return cls(value)


def read_base_url(value: object, default: str, *keys: str | int) -> str:
    url: str = parse(default if value is None else value, MaybeBlank, *keys).rstrip("/")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.username or parts.query or parts.fragment:
        reason = "expected an http or https address with no login and no query"
        raise ValidationError(keys, reason, f"Write it like {default}.")
    return url


def read_existing_path(value: object, base: Path, *keys: str | int) -> Path:
    path = Path(base, os.path.expanduser(parse(value, Text, *keys)))
    if not os.path.exists(path):
        raise ValidationError(keys, f"{path} does not exist")
    return path.resolve()
