"""Text from skills, users and models, with nothing in it hidden from the reader."""

import re

from markupsafe import Markup, escape

# Control characters, and those that a browser draws as nothing: zero-width, direction and tag marks.
_HIDDEN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f"
    r"\u3164\ud800-\udfff\ufeff\uffa0\ufff9-\ufffb\ufffe\uffff\U000e0000-\U000e0fff]+"
)


def spelled_out(text: str) -> str:
    return _HIDDEN.sub(_spelling, text)


def marked(text: str) -> Markup:
    """As HTML, where a hidden character looks different from its spelling typed out."""
    return Markup(_HIDDEN.sub(lambda found: f'<span class="unseen">{_spelling(found)}</span>', escape(text)))


def with_commands(text: str) -> Markup:
    """For Apex's own messages, which put a command in backticks."""
    return Markup(re.sub(r"`([^`]+)`", r'<code class="command">\1</code>', str(marked(text))))


def _spelling(found: re.Match[str]) -> str:
    return found[0].encode("unicode_escape").decode()
