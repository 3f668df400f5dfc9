"""A widget, and the interface of the back ends that hold one."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.common.validation import MaybeBlank, parse
from apex_refinery.engine.cases.case import Message

SYSTEM_WIDE = "system-wide"


class WidgetEntry(Struct):
    """A widget as a site's list shows it."""

    id: str
    title: str
    site: str
    """The site whose list it came from."""
    system_wide: bool
    storage_id: str

    @property
    def owner(self) -> str:
        return SYSTEM_WIDE if self.system_wide else self.site


class Widget(Struct):
    entry: WidgetEntry
    document: Mapping[str, Any]
    revision: str | None = None
    """Sent with a patch, so that the back end can refuse it if the widget has changed."""

    @classmethod
    def parse(cls, entry: WidgetEntry, document: Any, revision: str | None = None) -> "Widget":
        """The document is kept as it came, because a patch may send it back. Raises ValidationError."""
        config = parse(parse(document, dict[str, Any]).get("config"), dict[str, Any], "config")
        parse(config.get("instructions"), MaybeBlank, "config", "instructions")
        return cls(entry, document, revision)

    @property
    def config(self) -> Mapping[str, Any]:
        return dict(self.document["config"])

    @property
    def instructions(self) -> str:
        return str(self.config["instructions"])

    @property
    def model(self) -> str | None:
        return str(self.config.get("model") or "") or None

    def with_instructions(self, text: str) -> dict[str, Any]:
        return {**self.document, "config": {**self.config, "instructions": text}}


class PlayRequest(Struct):
    turns: Sequence[Message]
    model: str | None = None
    draft: str | None = None
    """Instructions to play in place of the deployed ones."""


class Backend(Protocol):
    """Constructing one only checks its options. Its methods raise ApexError."""

    plays_drafts: bool
    key_names: tuple[str, ...]
    timeout: float

    def entries(self, site: str) -> list[WidgetEntry]: ...

    def read(self, entry: WidgetEntry) -> Widget: ...

    def patch(self, widget: Widget, instructions: str) -> None:
        """Patches the owner's copy: the site's own, or the system-wide one."""

    def play(self, entry: WidgetEntry, play: PlayRequest) -> str:
        """One reply. It may be called from several threads."""

    def stop(self) -> None:
        """Ends other threads' calls that would outlive this process."""


class NoReply(ApexError):
    """The call failed, and a retry might succeed."""


class OutcomeUnknown(NoReply):
    """No answer came, so the call may have been carried out, or may still be."""


def fingerprint(instructions: str) -> str:
    """Services trim text and browsers change its line ends, so the hash ignores both."""
    return "sha256:" + hashlib.sha256(instructions.replace("\r\n", "\n").strip().encode()).hexdigest()


def short_hash(hash: str) -> str:
    return hash[: len("sha256:") + 12]


def plain_word(what: str, value: str) -> str:
    """Refuses what a helper would take for an option (`-x`), or a server for a relative path (`..`)."""
    if not value.strip(". ") or value.startswith("-") or not value.isprintable():
        raise ApexError(
            f"The {what} '{one_line(value, 80)}' cannot be used.",
            "It must be one line, be more than dots, and not start with a dash.",
        )
    return value


def require_content(reply: str) -> str:
    if not reply.strip():
        raise NoReply(
            "The reply ended with no content.",
            "The widget's model may be unavailable. Try another with --model, or a variant's `model`.",
        )
    return reply
