"""Templates to HTML. Each page holds its own style and script, so a saved one is whole."""

import base64
import hashlib
from collections.abc import Callable
from functools import cache, partial
from importlib import resources
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from apex_refinery.common.text import count
from apex_refinery.web import text
from apex_refinery.web.messages import message

_WORDS_BY_TONE = {
    "good": "better, fixed, no-harm, passed, improved, approved, promoted, recorded, needed",
    "bad": "worse, invalid, failed, broken, rejected, reverted, rolled back, halted, harmful",
    "warn": "inconclusive, dropped, error, draft, changed, lapsed, new, obsolete, stale, flaky, unsettled, "
    "out of budget, interrupted",
    "info": "open",
}
_TONES = {word: tone for tone, words in _WORDS_BY_TONE.items() for word in words.split(", ")}


def render(template: str, root: str | None, **values: object) -> str:
    """`root` is the path that the server's pages are under. A file has none, and links nowhere."""
    page = _environment().get_template(f"{template}.html")
    return page.render(values, served=root is not None, url=partial(address, root or ""))


def render_file(template: str, **values: object) -> str:
    """A page that needs no server. ASCII only, so that it survives any console's encoding."""
    return render(template, None, notes=[], **values).encode("ascii", "xmlcharrefreplace").decode()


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
    filters: dict[str, Callable[..., object]] = {
        "as_typed": text.as_typed,
        "count": count,
        "direction": text.direction,
        "marked": text.marked,
        "marked_pieces": text.marked_pieces,
        "message": message,
        "shortened": text.shortened,
        "tone": lambda word: _TONES.get(word, "plain"),
    }
    environment.filters.update(filters)
    environment.globals.update(asset=_asset, content_policy=content_policy)
    return environment


def _shown(value: object) -> object:
    """Every value that a template prints passes through here, and is then escaped."""
    if value is None:
        return ""
    return value if isinstance(value, Markup) else text.spelled_out(str(value))


@cache
def _asset(name: str) -> Markup:
    return Markup((resources.files(__package__) / "static" / name).read_text("utf-8"))


def _hash(content: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()
