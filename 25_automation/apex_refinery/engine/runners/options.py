"""Options that several runners share."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from apex_refinery.common.node import Node
from apex_refinery.common.structs import Struct


class Price(Struct):
    """For a million tokens."""

    input: float
    output: float

    def of(self, read: int, written: int) -> float:
        return (read * self.input + written * self.output) / 1e6


def read_prices(node: Node) -> dict[str, Price]:
    return {
        model: Price(item.only(*Price.__struct_fields__).get("input").number(), item.get("output").number())
        for model, item in node.pairs()
    }


def read_base_url(node: Node, default: str) -> str:
    url = node.text(default).rstrip("/")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.username or parts.query or parts.fragment:
        node.fail("expected an http or https address with no login and no query", f"Write it like {default}.")
    return url


def read_existing_path(node: Node, base: Path) -> Path:
    path = base / os.path.expanduser(node.text())
    if not os.path.exists(path):
        node.fail(f"{path} does not exist")
    return path.resolve()
