"""A case file, and the files that it refers to."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from apex_refinery.common import frontmatter, limits, yaml_io
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.files import canonical
from apex_refinery.common.schemas import parse_json
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode, one_line, read_bytes, read_text
from apex_refinery.common.validation import Fields, Keys, MaybeBlank, Text, ValidationError, parse
from apex_refinery.engine.cases.case import CaseNote, Entry, LeftOutCase
from apex_refinery.engine.cases.fields import inner_name, one_or_more
from apex_refinery.engine.cases.size import within_limits

_REMEDY = "Correct the file. docs/reference/cases.md shows each format."
# Finding a line parses the whole file again, so a large file gets fewer.
_MOST_LINES_SOUGHT = 20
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

    @classmethod
    def of(cls, case: LeftOutCase) -> "BadCaseFile":
        return cls(Path(case.origin), case.line, case.why_not, case.remedy, case.unsupported)

    def left_out(self, id: str | None = None, prompt: str = "") -> LeftOutCase:
        name = id or self.path.name
        return LeftOutCase(
            name, str(self.path), self.reason, self.remedy, self.line, prompt, self.unsupported
        )


class _FileFields(Fields):
    path: Text | None = None
    dest: Text | None = None
    name: Text | None = None
    source: Text | None = None
    src: Text | None = None
    content: MaybeBlank | None = None
    description: Any = None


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

    def each_case(
        self, items: Iterable[tuple[Any, Keys]], read: Callable[[Any, Keys], Iterable[Entry]], stem: str
    ) -> list[Entry]:
        """Reads each item. One that cannot be read is left out, under its own id or `stem` and its number."""
        lines_sought = min(_MOST_LINES_SOUGHT, 1 + limits.MEGABYTE // (len(self.text) + 1))

        def entries() -> Iterator[Entry]:
            problems = 0
            for number, (item, keys) in enumerate(items, 1):
                try:
                    yield from within_limits(read(item, keys))
                except ValidationError as error:
                    problems += 1
                    problem = self.problem(error, with_line=problems <= lines_sought)
                    yield problem.left_out(*_label(item, stem, number))
                except BadCaseFile as problem:
                    yield problem.left_out(*_label(item, stem, number))

        return within_limits(entries())

    def problem(self, error: ValidationError, with_line: bool = True) -> BadCaseFile:
        text = header_of(self.text) if self.path.suffix == ".md" else self.text
        line = error.line_in(text) if with_line else None
        return BadCaseFile(self.path, line, str(error), error.remedy, error.unsupported)

    def note(self, text: str) -> CaseNote:
        return CaseNote(str(self.path), text)

    def matching(self, written: object, keys: Keys) -> list[Path]:
        """The files that a path or glob names. There is at least one."""
        name = parse(written, Text, *keys).removeprefix("file://").replace("\\", "/")
        if not re.search(r"[*?]|\{.*,.*\}", name) or Path(name).anchor:
            return [self.locate(name, keys)]
        before, choices, after = re.fullmatch(r"(?s)(.*?)(?:\{(.*?)\}(.*))?", name).groups("")  # type: ignore[union-attr]
        try:
            globs = (before + choice + after for choice in choices.split(","))
            found = sorted({it for glob in globs for it in self.path.parent.glob(glob) if it.is_file()})
        except ValueError as error:
            raise ValidationError(keys, f"{name!r} is no usable glob: {error}") from None
        if not found:
            raise ValidationError(
                keys, f"no file matches {name!r}", "Give its path from the case file's folder."
            )
        return [self._inside(path, keys) for path in found]

    def locate(self, written: object, keys: Keys, also_under: Path | None = None) -> Path:
        name = parse(written, Text, *keys).removeprefix("file://").replace("\\", "/")
        for folder in filter(None, (self.path.parent, also_under)):
            if os.path.exists(folder / name):
                return self._inside(folder / name, keys)
        remedy = "Give its path from the case file's folder."
        raise ValidationError(keys, f"the file {name!r} does not exist", remedy)

    def text_of(self, name: object, *keys: str | int) -> str:
        """`name` is as the case file writes it, or a path that was found from that."""
        try:
            return decode(self._content(name if isinstance(name, Path) else self.locate(name, keys), keys))
        except Unreadable as error:
            raise ValidationError(keys, f"cannot read {name}: {error}") from None

    def files(self, written: object, *keys: str | int, also_under: Path | None = None) -> dict[str, bytes]:
        """From a mapping of names to content, or a list of files and folders to read or to write."""
        if isinstance(written, dict):
            texts = parse(written, dict[str, MaybeBlank | None], *keys)
            return {inner_name(name, *keys, name): (text or "").encode() for name, text in texts.items()}
        found: dict[str, bytes] = {}
        for item, place in one_or_more(written, *keys):
            found |= self._listed_file(item, place, also_under)
            _require_room(len(found), sum(map(len, found.values())), place)
        return found

    def _listed_file(self, item: object, keys: Keys, also_under: Path | None) -> dict[str, bytes]:
        if not isinstance(item, dict):
            name = inner_name(parse(item, Text, *keys), *keys)
            return self.copied(self.locate(item, keys, also_under), name, keys)
        entry = parse(item, _FileFields, *keys)
        origin = entry.source or entry.src
        name = parse(entry.dest or entry.path or entry.name or origin, Text, *keys, "path")
        if entry.content is not None:
            return {inner_name(name, *keys): entry.content.encode()}
        path = self.locate(origin or entry.path or name, keys, also_under)
        is_whole_folder = name in (".", "./") and path.is_dir()
        return self.copied(path, "" if is_whole_folder else inner_name(name, *keys), keys)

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


def _label(item: object, stem: str, number: int) -> tuple[str | None, str]:
    """The id and the prompt of a case that cannot be read, as far as they can be told."""
    fields = item if isinstance(item, dict) else {}

    def first(*keys: str) -> str:
        return next((str(fields[key]) for key in keys if isinstance(fields.get(key), str | int)), "")

    own = one_line(first("id", "name"), 80)
    id = f"eval-{own or number}" if stem == "eval" else own or (stem and f"{stem}-{number}")
    return id or None, first("prompt", "question", "query", "description").encode(errors="replace").decode()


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
        raise CaseFile(path, text, root).problem(error) from None
    except RecursionError:
        raise BadCaseFile(path, None, "it is nested too deeply") from None


def header_of(markdown: str) -> str:
    """The front matter's YAML. A blank first line keeps the numbers of the lines that follow."""
    block = frontmatter.locate(markdown)
    return "\n" + block.yaml if block else ""
