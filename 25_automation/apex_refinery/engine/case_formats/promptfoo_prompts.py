"""A promptfoo configuration's prompts, and what its providers give to every test."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from apex_refinery.common import yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.validation import Keys, Text, ValidationError, json_value, parse, refuse
from apex_refinery.engine.cases.case import CaseNote
from apex_refinery.engine.cases.discovery import case_material
from apex_refinery.engine.cases.fields import first_key, one_or_more
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.values import as_text

_REMEDY = "Of promptfoo's code, Apex runs only assertions. Write the prompt out."
_FILE = re.compile(r"file://.+|[^\s{]+\.(?:txt|md|jsonl?|j2|ya?ml|csv)|[\w./-]*/[\w.-]*\*[\w.*/-]*")
_COMPUTED = re.compile(
    r"\S+\.(?:[cm]?[jt]s|py|rb|sh)(?::[\w.]+)?|(?:exec:|langfuse://|portkey://|helicone://).*"
)
# They change what the model is asked, and the runner takes the provider's place.
_SHAPES_THE_ANSWER = ("functions", "tools", "response_format", "append_system_prompt", "custom_system_prompt")


def read_prompts(written: object, source: CaseFile) -> Iterator[str]:
    if isinstance(written, dict) and not written.keys() & {"raw", "id"}:
        written = list(written)  # Files, each with its label.
    for item, place in one_or_more(written, "prompts"):
        keys = (*place, first_key(item, "raw", "id")) if isinstance(item, dict) else place
        prompt = parse(item.get(keys[-1]) if isinstance(item, dict) else item, Text, *keys)
        if _COMPUTED.fullmatch(prompt):
            refuse(keys, f"the computed prompt {prompt}", _REMEDY)
        if not _FILE.fullmatch(prompt):
            yield prompt
            continue
        for path in source.matching(prompt, keys):
            yield from _in_file(path, source.text_of(path, *keys), keys)


def _in_file(path: Path, text: str, keys: Keys) -> list[str]:
    if path.suffix == ".csv" or _COMPUTED.fullmatch(path.name):
        refuse(keys, f"taking prompts from {path.name}", _REMEDY)
    if path.suffix in (".yaml", ".yml"):
        # Parsed before it is filled in, a variable's quotes and line breaks cannot break it.
        with suppress(Unreadable, ValidationError):
            messages = parse(json_value(yaml_io.load_as_spelled(text)), list[dict[str, str]])
            return [as_text(messages)]
        return [re.sub(r"\A(?:\s*(?:#.*|---)\n)+", "", text).strip()]
    separator = {".txt": r"(?m)^[ \t]*---[ \t\r]*$", ".jsonl": r"\n"}.get(path.suffix)
    return [*filter(None, map(str.strip, re.split(separator, text) if separator else [text]))]


def read_providers(written: object, source: CaseFile) -> tuple[dict[str, bytes], list[CaseNote]]:
    """The files of a provider's `working_dir`, and a note for each setting that the runner must now give."""
    folders, notes = {}, []
    for item, keys in one_or_more(written, "providers"):
        is_under_its_id = isinstance(item, dict) and len(item) == 1 and "id" not in item
        provider = next(iter(item.values())) if is_under_its_id else item
        if not isinstance(provider, dict):
            continue
        if provider.get("transform") is not None:
            refuse((*keys, "transform"), "a provider's `transform`", "Remove it, or use a `command` runner.")
        config = provider["config"] if isinstance(provider.get("config"), dict) else {}
        if config.get("working_dir"):
            place = (*keys, "config", "working_dir")
            folders[source.locate(config["working_dir"], place).resolve()] = place
        for key in filter(config.get, _SHAPES_THE_ANSWER):
            notes.append(source.note(f"a provider's `{key}` is not read: the runner replaces the providers"))
    inputs = [_working_files(folder, keys, source) for folder, keys in folders.items()]
    if any(files != inputs[0] for files in inputs):
        refuse(("providers",), "a `working_dir` with other files for each provider", "Keep one of them.")
    return inputs[0] if inputs else {}, notes


def _working_files(folder: Path, keys: Keys, source: CaseFile) -> dict[str, bytes]:
    """Without the checks, and without any skill: a second copy of the subject would shadow the variant."""
    skills = tuple(f"{it.parent.relative_to(folder).as_posix()}/" for it in folder.rglob("SKILL.md"))
    left_out = (*skills, ".git/", "node_modules/")

    def is_input(name: str) -> bool:
        is_own = name == "SKILL.md" or folder / name == source.path.resolve()
        return not (is_own or name.startswith(left_out) or case_material([name]))

    return source.copied(folder, "", keys, is_input)
