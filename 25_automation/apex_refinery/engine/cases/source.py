"""A case file, and the files that it refers to."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from apex_refinery.common import frontmatter, limits, yaml_io
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.files import canonical
from apex_refinery.common.schemas import parse_json
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode, read_bytes, read_text
from apex_refinery.common.validation import Keys, MaybeBlank, Text, ValidationError, parse
from apex_refinery.engine.cases.case import LeftOutCase
from apex_refinery.engine.cases.fields import inner_name, one_or_more

_REMEDY = "Correct the file. docs/reference/cases.md shows each format."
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

    def left_out(self, id: str | None = None, prompt: str = "") -> LeftOutCase:
        name = id or self.path.name
        return LeftOutCase(
            name, str(self.path), self.reason, self.remedy, self.line, prompt, self.unsupported
        )


class CaseFile(Struct):
    path: Path
    text: str
    # Nothing outside this folder is read: a case file must not be able to send any file to a model.
    root: Path

    def parsed(self) -> Any:
        if self.path.suffix.lower() == ".jsonl":
            return [_json_line(*row) for row in enumerate(self.text.split("\n"), 1) if row[1].strip()]
        is_json = self.path.suffix.lower() == ".json"
        return parse_json(self.text) if is_json else yaml_io.load_as_spelled(self.text)

    def parts(self) -> tuple[Any, str]:
        """A Markdown file's front matter and body. Any other file has no body."""
        if self.path.suffix != ".md":
            return self.parsed(), ""
        header = header_of(self.text)
        if not header and frontmatter.opens(self.text):
            raise Unreadable("the front matter is never closed", 1)
        return self.replace(text=header).parsed(), frontmatter.body(self.text).strip()

    def locate(self, written: object, keys: Keys, also_under: Path | None = None) -> Path:
        name = parse(written, Text, *keys).removeprefix("file://").replace("\\", "/")
        for folder in filter(None, (self.path.parent, also_under)):
            if os.path.exists(folder / name):
                return self._inside(folder / name, keys)
        remedy = "Give its path from the case file's folder."
        raise ValidationError(keys, f"the file {name!r} does not exist", remedy)

    def text_of(self, name: object, *keys: str | int) -> str:
        try:
            return decode(self._content(self.locate(name, keys), keys))
        except Unreadable as error:
            raise ValidationError(keys, f"cannot read {name}: {error}") from None

    def files(self, written: object, *keys: str | int, also_under: Path | None = None) -> dict[str, bytes]:
        """From a mapping of names to content, or a list of files and folders to read."""
        if isinstance(written, dict):
            texts = parse(written, dict[str, MaybeBlank | None], *keys)
            return {inner_name(name, *keys, name): (text or "").encode() for name, text in texts.items()}
        found: dict[str, bytes] = {}
        for item, place in one_or_more(written, *keys):
            name, path = inner_name(parse(item, Text, *place), *place), self.locate(item, place, also_under)
            found |= self.copied(path, name, place)
            _require_room(len(found), sum(map(len, found.values())), place)
        return found

    def copied(
        self, path: Path, name: str, keys: Keys, only: Callable[[str], bool] = bool
    ) -> dict[str, bytes]:
        """A file as `name`, or a folder's files below `name`. `only` picks among the new names."""
        found, size = {}, 0
        for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
            if only(new_name := Path(name, file.relative_to(path)).as_posix()):
                found[new_name] = self._content(file, keys)
                size += len(found[new_name])
                _require_room(len(found), size, keys)
        return found

    def _content(self, path: Path, keys: Keys) -> bytes:
        try:
            return canonical(read_bytes(self._inside(path, keys), limits.TRIAL_FILE_BYTES))
        except (OSError, Unreadable) as error:
            raise ValidationError(keys, f"cannot read {path.name}: {error}") from None

    def _inside(self, path: Path, keys: Keys) -> Path:
        if not path.resolve().is_relative_to(self.root):
            remedy = "Copy the file next to the cases."
            raise ValidationError(keys, f"{path.name} is outside {self.root}", remedy)
        return path


def _require_room(files: int, size: int, keys: Keys) -> None:
    if size > limits.TRIAL_FILE_BYTES or files > limits.TRIAL_FILES:
        raise ValidationError(keys, _TOO_MUCH_INPUT)


def _json_line(number: int, line: str) -> object:
    try:
        return parse_json(line)
    except Unreadable as error:
        raise Unreadable(error.reason, number) from None


@contextmanager
def opened(path: Path, root: Path) -> Iterator[CaseFile]:
    """Errors raised inside the block become a BadCaseFile that names this file and a line."""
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
