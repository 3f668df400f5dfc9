"""Result selectors: the part of a reply that gets graded."""

import hashlib
from collections.abc import Mapping
from typing import Any

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode_output
from apex_refinery.engine.cases.case import WHOLE_OUTPUT, Selector
from apex_refinery.engine.values import as_text, strict_json

_KINDS = {str: "text", bool: "boolean", int: "number", float: "number", list: "list", dict: "object"}


class Selection(Struct):
    # A JSON type, or "nothing", in which case `text` says why.
    kind: str
    text: str

    @property
    def found(self) -> bool:
        return self.kind != "nothing"


class Sample(Struct):
    """An output, and the files of the trial's folder as it left them."""

    output: str
    files: Mapping[str, bytes] = {}


def select(selector: Selector, sample: Sample) -> Selection:
    if selector == WHOLE_OUTPUT:
        return Selection("text", sample.output)
    text = sample.output
    if selector.file:
        name = selector.file if selector.file in sample.files else _by_hash(selector.file, sample.files)
        if name is None:
            return Selection("nothing", f"there is no file or artifact {selector.file}")
        text = decode_output(sample.files[name]).replace("\r\n", "\n")
    return _at_path(selector.path, text) if selector.path else Selection("text", text)


def _by_hash(pinned: str, files: Mapping[str, bytes]) -> str | None:
    """The version of an artifact that `NAME@sha256:HASH` pins."""
    artifact, _, wanted = pinned.partition("@sha256:")
    versions = (name for name in files if name.startswith(f"{artifact}@"))
    return next((name for name in versions if hashlib.sha256(files[name]).hexdigest() == wanted), None)


def _at_path(path: str, text: str) -> Selection:
    try:
        value: Any = strict_json(text)
    except ValueError:
        return Selection("nothing", f"it is not JSON, so it has no {path}")
    for step in path.split("."):
        if isinstance(value, dict) and value.get(step, "") is None:
            return Selection("nothing", f"{path} finds null at `{step}`")
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, dict) else None
        if value is None:
            return Selection("nothing", f"{path} finds nothing at `{step}`")
    return Selection(_KINDS[type(value)], as_text(value))


def preview(selector: Selector, samples: Mapping[str, Sample]) -> dict[str, Selection]:
    """What would be graded of each sample. Raises ApexError if one is empty, or they differ in type."""
    selections = {name: select(selector, sample) for name, sample in samples.items()}
    for name, selection in selections.items():
        if not selection.found or not selection.text.strip():
            why = "it is blank" if selection.found else selection.text
            raise ApexError(f"The selection ({selector}) is empty for {name}: {why}.", "Correct `selector`.")
    if len({selection.kind for selection in selections.values()}) > 1:
        kinds = ", ".join(f"{selection.kind} for {name}" for name, selection in selections.items())
        raise ApexError(f"The selections cannot be compared: {kinds}.", "Select values of one type.")
    return selections
