"""Widgets as JSON or YAML files in the repository: `FOLDER/SITE/` and `FOLDER/system-wide/`."""

import asyncio
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from apex_refinery.common import yaml_io
from apex_refinery.common.errors import ApexError, Refusal, Unreadable
from apex_refinery.common.files import content_hash, write_atomically
from apex_refinery.common.flow import flow
from apex_refinery.common.schemas import parse_json
from apex_refinery.common.text import decode, decode_file, read_bytes
from apex_refinery.common.validation import Fields, Keys, MaybeBlank, Scalar, ValidationError, parse, under
from apex_refinery.engine.errors import Halt, InfrastructureError
from apex_refinery.engine.runners.interface import RunnerContext, Task, TrialRunner, Variant
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.engine.spec import explained
from apex_refinery.widgets.widget import (
    SYSTEM_WIDE,
    NoReply,
    PlayRequest,
    Widget,
    WidgetEntry,
    require_content,
)

_SUFFIXES = (".json", ".yaml", ".yml")
_SHAPE = "A widget's file holds `config.instructions`, and may hold `id`, `title` and `config.model`."
_JSON = json.JSONDecoder()


def parse_file(path: str, data: bytes) -> Any:
    """Raises Unreadable."""
    return parse_json(decode(data)) if _is_json(path) else yaml_io.load(decode(data))


def with_instructions(path: str, data: bytes, instructions: str) -> bytes:
    """Replaces `config.instructions` in place, in the first spelling that changes no other parsed value."""
    document, file = parse_file(path, data), decode_file(data)
    wanted = {**document, "config": {**document["config"], "instructions": instructions}}
    spellings = _in_json if _is_json(path) else _in_yaml
    for text in spellings(file.text, instructions):
        with suppress(Unreadable):
            # By `repr`, because a NaN elsewhere in the file equals nothing.
            if repr(parse_file(path, written := file.encode(text))) == repr(wanted):
                return written
    raise ApexError(
        f"The instructions in {path} cannot be replaced without changing something else.",
        "Write them once, under `config`, with no YAML anchor, alias or tag, and end lines with LF or CRLF.",
    )


def _is_json(path: str) -> bool:
    return path.lower().endswith(".json")


def _in_json(text: str, instructions: str) -> Iterator[str]:
    start, end = _member(text, _member(text, 0, "config")[0], "instructions")
    escapes = text.isascii() and "\\u" in text
    yield text[:start] + json.dumps(instructions, ensure_ascii=escapes) + text[end:]


def _member(text: str, at: int, name: str) -> tuple[int, int]:
    """The start and end of a key's value in the object at `at`. The key must exist."""
    key = None
    while key != name:
        key, at = _JSON.raw_decode(text, text.index('"', at))
        start = len(text) - len(text[at:].lstrip(": \t\r\n"))
        at = _JSON.raw_decode(text, start)[1]
    return start, at


def _in_yaml(text: str, instructions: str) -> Iterator[str]:
    key, value = _pair(_pair(yaml_io.compose(text), "config")[1], "instructions")
    if not (key and isinstance(value, yaml.ScalarNode)) or text[value.start_mark.index] in "&!":
        return
    start, whole_end = value.start_mark.index, value.end_mark.index
    old, is_block = text[start:whole_end], value.style in ("|", ">")
    # A block's end mark lies past the blank lines that follow it.
    spelled = re.sub(r"(\r?\n[ \t]*)+\Z", "", old) if is_block else old
    comment = re.sub(r"^\S+", "", spelled.splitlines()[0]) if is_block else ""
    line_end = "\r\n" if "\r\n" in text else "\n"
    quoted = [*_in_same_style(value.style, instructions), flow(instructions)]
    block = _block(instructions, _margin(spelled, key, is_block), comment).replace("\n", line_end)
    wants_block = is_block or ("\n" in instructions and value.style != '"')
    for new in [block] * wants_block + [it + comment for it in quoted]:
        yield text[:start] + new + text[start + len(spelled) :]


def _pair(mapping: yaml.Node | None, name: str) -> tuple[yaml.Node | None, yaml.Node | None]:
    pairs = mapping.value if isinstance(mapping, yaml.MappingNode) else ()
    return next((pair for pair in pairs if pair[0].value == name), (None, None))


def _in_same_style(style: str | None, instructions: str) -> list[str]:
    if "\n" in instructions or style not in (None, "", "'"):
        return []
    return ["'" + instructions.replace("'", "''") + "'"] if style else [instructions]


def _margin(spelled: str, key: yaml.Node, is_block: bool) -> str:
    indented = re.search(r"\n( +)\S", spelled) if is_block else None
    return indented[1] if indented else " " * (key.start_mark.column + 2)


def _block(instructions: str, margin: str, comment: str) -> str:
    lines = (line and margin + line for line in instructions.removesuffix("\n").split("\n"))
    return "\n".join([("|" if instructions.endswith("\n") else "|-") + comment, *lines])


class FileOptions(Fields):
    kind: str = "files"
    folder: MaybeBlank = "widgets"
    runner: dict[str, Any] = {}


class _WidgetNames(Fields, forbid_unknown_fields=False):
    id: Scalar | None = None
    title: Any = None
    name: Any = None


class FileBackend:
    plays_drafts = True
    timeout = 0.0

    def __init__(self, options: FileOptions, keys: Keys, root: Path) -> None:
        """`keys` lead to the options in apex.yaml."""
        self._root, self._folder = root, root / options.folder
        self._runner, self._runner_keys = options.runner, (*keys, "runner")
        if not self._folder.resolve().is_relative_to(root):
            raise ValidationError(
                ("folder",), "it lies outside the repository", "Give a path from the git root."
            )
        key_name = parse(self._runner.get("api_key_env"), MaybeBlank | None, "runner", "api_key_env")
        self.key_names: tuple[str, ...] = (key_name,) if key_name else ()

    def entries(self, site: str) -> list[WidgetEntry]:
        """The storage id is the file's path."""
        owners = sorted(self._folder.iterdir()) if self._folder.is_dir() else []
        seen = (it for it in owners if it.name in (site, SYSTEM_WIDE) and it.is_dir())
        files = (file for owner in seen for file in sorted(owner.iterdir()))
        return [self._entry(it, site) for it in files if it.suffix.lower() in _SUFFIXES and it.name[0] != "."]

    def read(self, entry: WidgetEntry) -> Widget:
        with self._reading(entry.storage_id) as data:
            return Widget.parse(entry, parse_file(entry.storage_id, data), content_hash(data))

    def patched(self, widget: Widget, instructions: str) -> bytes:
        """The widget's file with other instructions, and every other byte as it is."""
        path = widget.entry.storage_id
        with self._reading(path) as data:
            if content_hash(data) != widget.revision:
                raise Refusal(f"{path} changed since it was read.", "Look at it again, then rerun.")
            return with_instructions(path, data, instructions)

    def patch(self, widget: Widget, instructions: str) -> None:
        file = self._root / widget.entry.storage_id
        write_atomically(file, self.patched(widget, instructions), durable=True, mode=file.stat().st_mode)

    def model_runner(self, widget: Widget, context: RunnerContext) -> TrialRunner:
        """A file cannot reply, so a runner calls the widget's model."""
        from apex_refinery.engine.runners.registry import make_runner

        with explained("apex.yaml"), under(*self._runner_keys):
            if self._runner.get("kind") not in ("openai", "anthropic"):
                remedy = "Add `runner: {kind: openai, base_url: URL}` to the environment."
                raise ValidationError((), "nothing says where this widget's model is served", remedy)
            model = widget.model or self._runner.get("model") or _variants_model(context.variants)
            options = self._runner | ({"model": model} if model else {})
            return make_runner(options, context.replace(base=self._root))

    def play(self, entry: WidgetEntry, play: PlayRequest) -> str:
        widget = self.read(entry)
        # The empty front matter keeps instructions that start with `---` whole.
        text = f"---\n---\n{widget.instructions if play.draft is None else play.draft}"
        variant = Variant({"widget.md": text.encode()}, "widget.md", model=play.model)
        return require_content(asyncio.run(self._reply(widget, Task(variant, tuple(play.turns)))))

    def stop(self) -> None:
        """Nothing outlives a call."""

    async def _reply(self, widget: Widget, task: Task) -> str:
        from apex_refinery.engine.run import require_keys
        from apex_refinery.engine.sandbox.launcher import Launcher
        from apex_refinery.engine.sandbox.policy import read_side_effects

        launcher = Launcher(read_side_effects(None), [self._root], os.environ, 1)
        runner = self.model_runner(widget, RunnerContext(self._root, os.environ, launcher, [task.variant]))
        clean = Scrubber(os.environ.get(it, "") for it in runner.traits.key_names).without_keys
        try:
            require_keys(runner.traits, os.environ)
            return clean((await runner.run(task)).output)
        except InfrastructureError as error:
            raise NoReply(
                f"No reply came: {clean(error.message)}.", "Rerun, or try another --model."
            ) from None
        except Halt as error:
            raise ApexError(clean(error.message), error.remedy.replace(" to resume", "")) from None
        finally:
            await asyncio.gather(runner.close(), launcher.close())

    def _entry(self, file: Path, site: str) -> WidgetEntry:
        path = file.relative_to(self._root).as_posix()
        with self._reading(path) as data:
            names = parse(parse_file(path, data), _WidgetNames)
        id = str(names.id or file.stem)
        title = str((names.name if names.title is None else names.title) or id)
        return WidgetEntry(id, title, site, file.parent.name == SYSTEM_WIDE, path)

    @contextmanager
    def _reading(self, path: str) -> Iterator[bytes]:
        if (self._root / path).resolve() != self._root / path:
            raise ApexError(f"{path} is, or is behind, a symbolic link.", "Put the file itself there.")
        try:
            yield read_bytes(self._root / path)
        except (Unreadable, ValidationError) as error:
            raise ApexError(f"{path}: {error}.", f"Correct it. {_SHAPE}") from None


def _variants_model(variants: Sequence[Variant]) -> str | None:
    """If every variant names a model, the runner needs no default of its own."""
    return variants[0].model if variants and all(it.model for it in variants) else None
