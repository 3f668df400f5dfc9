"""Templates to HTML. Each page holds its own style and script, so a saved one is whole."""

import base64
import hashlib
from collections.abc import Callable
from functools import cache, partial
from importlib import resources
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from apex_refinery.common.text import count, one_line
from apex_refinery.web.text import marked, spelled_out, with_commands

_TONES = {
    **dict.fromkeys(("better", "fixed", "passed", "improved", "approved", "promoted", "recorded"), "good"),
    **dict.fromkeys(("worse", "invalid", "failed", "broken", "rejected", "reverted", "rolled back"), "bad"),
    **dict.fromkeys(("inconclusive", "dropped", "error", "draft", "changed", "lapsed", "new"), "warn"),
    "open": "info",
}


def render(template: str, root: str | None, **values: object) -> str:
    """`root` is the path that the server's pages are under. A file has none, and links nowhere."""
    page = _environment().get_template(f"{template}.html")
    return page.render(values, served=root is not None, url=partial(address, root or ""))


def address(root: str, *parts: object, **query: object) -> str:
    path = "/".join([root, *(quote(str(part), safe="") for part in parts)]) if parts else f"{root}/"
    return f"{path}?{urlencode(query, errors='replace')}" if query else path


@cache
def content_policy() -> str:
    """Only our own style and script may run, and nothing at all may load."""
    style, script = (_hash(_asset(name)) for name in ("page.css", "page.js"))
    return (
        f"default-src 'none'; style-src '{style}'; script-src '{script}'; img-src data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'"
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: dict[str, Callable[..., object]] = {"marked": marked, "count": count, "one_line": one_line}
    environment.filters.update(
        filters, with_commands=with_commands, tone=lambda word: _TONES.get(word, "plain")
    )
    environment.globals.update(asset=_asset, content_policy=content_policy)
    return environment


def _shown(value: object) -> object:
    """Every value that a template prints passes through here, and is then escaped."""
    if value is None:
        return ""
    return value if isinstance(value, Markup) else spelled_out(str(value))


@cache
def _asset(name: str) -> Markup:
    return Markup((resources.files(__package__) / "static" / name).read_text("utf-8"))


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
