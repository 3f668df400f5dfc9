"""A widget, and the interface of the back ends that hold one."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from apex_refinery.common.errors import ApexError
from apex_refinery.common.node import Node
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import Message

SYSTEM_WIDE = "system-wide"


class WidgetEntry(Struct):
    """A widget as a site's list shows it."""

    id: str
    title: str
    site: str
    """The site that it is seen from."""
    system_wide: bool
    storage_id: str

    @property
    def owner(self) -> str:
        return SYSTEM_WIDE if self.system_wide else self.site


class Widget(Struct):
    entry: WidgetEntry
    document: Mapping[str, Any]
    revision: str | None = None
    """With which the back end can refuse a patch of something newer."""

    @classmethod
    def of(cls, entry: WidgetEntry, document: Node, revision: str | None = None) -> "Widget":
        """Raises ValidationError."""
        instructions = document.get("config").get("instructions")
        if not instructions.present:
            instructions.fail("it is missing")
        instructions.text("")
        return cls(entry, document.mapping(), revision)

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
    """Making one only checks its options. Every method fails with an ApexError."""

    plays_drafts: bool
    key_names: tuple[str, ...]
    timeout: float

    def entries(self, site: str) -> list[WidgetEntry]: ...

    def read(self, entry: WidgetEntry) -> Widget: ...

    def patch(self, widget: Widget, instructions: str) -> None:
        """At the widget's owner."""

    def play(self, entry: WidgetEntry, play: PlayRequest) -> str:
        """One reply. It may be called from several threads."""

    def stop(self) -> None:
        """Ends what other threads have in flight, where that would outlive this process."""


class NoReply(ApexError):
    """This call failed, and another might not."""


class Unanswered(NoReply):
    """Nothing says whether the call was carried out, or still will be."""


def fingerprint(instructions: str) -> str:
    """Services trim text and browsers change its line ends, so neither makes a difference."""
    return "sha256:" + hashlib.sha256(instructions.replace("\r\n", "\n").strip().encode()).hexdigest()


def short(hash: str) -> str:
    return hash[: len("sha256:") + 12]


def require_content(reply: str) -> str:
    if not reply.strip():
        raise NoReply(
            "The reply ended with no content.",
            "The widget's model may be unavailable. Try another with --model, or a variant's `model`.",
        )
    return reply
