"""A case file, and the files that it refers to."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from apex_refinery.common import frontmatter, limits, yaml_io
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.files import canonical
from apex_refinery.common.node import Node
from apex_refinery.common.schemas import parse_json
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode, read_bytes, read_text
from apex_refinery.common.validation import ValidationError

_REMEDY = "Correct the file. docs/cases.md shows each format."
_TOO_MUCH_INPUT = (
    f"these input files pass the limit of {limits.TRIAL_FILES:,} files or {limits.TRIAL_FILE_BYTES:,} bytes"
)


class BadCaseFile(ApexError):
    """`unsupported` tells a well-formed file that Apex cannot honour from a malformed one."""

    def __init__(
        self, path: Path, line: int | None, reason: str, remedy: str = "", unsupported: bool = False
    ) -> None:
        from apex_refinery.common.redaction import redact

        self.path, self.line, self.reason, self.unsupported = path, line, redact(reason), unsupported
        super().__init__(f"{path}{f':{line}' if line else ''}: {self.reason}", remedy or _REMEDY)


class CaseFile(Struct):
    path: Path
    text: str
    # Nothing outside this folder is read: a case file must not be able to send any file to a model.
    root: Path

    def parsed(self) -> Node:
        if self.path.suffix.lower() == ".jsonl":
            return Node([_json_line(*row) for row in enumerate(self.text.split("\n"), 1) if row[1].strip()])
        is_json = self.path.suffix.lower() == ".json"
        return Node(parse_json(self.text) if is_json else yaml_io.load_as_spelled(self.text))

    def locate(self, name: str, place: Node, *also_under: Path) -> Path:
        name = name.removeprefix("file://").replace("\\", "/")
        for folder in (self.path.parent, *also_under):
            if os.path.exists(folder / name):
                return self._inside(folder / name, place)
        return place.fail(f"the file {name!r} does not exist", "Give its path from the case file's folder.")

    def content(self, path: Path, place: Node) -> bytes:
        try:
            return canonical(read_bytes(self._inside(path, place), limits.TRIAL_FILE_BYTES))
        except (OSError, Unreadable) as error:
            place.fail(f"cannot read {path.name}: {error}")

    def text_of(self, place: Node) -> str:
        try:
            return decode(self.content(self.locate(place.text(), place), place))
        except Unreadable as error:
            place.fail(f"cannot read {place.value}: {error}")

    def files(self, place: Node, *also_under: Path) -> dict[str, bytes]:
        """A mapping of names to content, or a list of files and folders to read."""
        if isinstance(place.value, dict):
            return {inner_name(name, *item.keys): item.text("").encode() for name, item in place.pairs()}
        found = {}
        for item in place.one_or_more():
            name, path = inner_name(item.text(), *item.keys), self.locate(item.text(), item, *also_under)
            for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
                found[Path(name, file.relative_to(path)).as_posix()] = self.content(file, item)
                if sum(map(len, found.values())) > limits.TRIAL_FILE_BYTES or len(found) > limits.TRIAL_FILES:
                    item.fail(_TOO_MUCH_INPUT)
        return found

    def _inside(self, path: Path, place: Node) -> Path:
        if not path.resolve().is_relative_to(self.root):
            place.fail(f"{path.name} is outside {self.root}", "Copy the file next to the cases.")
        return path


def _json_line(number: int, line: str) -> object:
    try:
        return parse_json(line)
    except Unreadable as error:
        raise Unreadable(error.reason, number) from None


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


@contextmanager
def opened(path: Path, root: Path) -> Iterator[CaseFile]:
    """Whatever goes wrong inside is reported with this file and a line."""
    text = ""
    try:
        if not path.resolve().is_relative_to(root):
            raise Unreadable(f"it is a link that leads outside {root}")
        text = read_text(path)
        yield CaseFile(path, text, root)
    except OSError as error:
        raise BadCaseFile(path, None, error.strerror or str(error), "Check the path.") from None
    except Unreadable as error:
        raise BadCaseFile(path, error.line, error.reason) from None
    except ValidationError as error:
        line = error.line_in(header_of(text) if path.suffix == ".md" else text)
        raise BadCaseFile(path, line, str(error), error.remedy, error.unsupported) from None


def header_of(markdown: str) -> str:
    """The front matter's YAML. A blank first line keeps the numbers of the lines that follow."""
    block = frontmatter.locate(markdown)
    return "\n" + block.yaml if block else ""
