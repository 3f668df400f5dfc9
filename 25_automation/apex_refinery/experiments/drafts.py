"""Making and changing a draft experiment file. It runs nothing, and is not a record."""

import re
import string
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from apex_refinery.changes.proposals.request import clean_text
from apex_refinery.changes.proposals.targets import Target, resolve_skill
from apex_refinery.common import yaml_io
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.files import write_atomically
from apex_refinery.common.paths import relative
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line, read_text, slug
from apex_refinery.common.words import split_words
from apex_refinery.engine.spec import explained, parse_spec
from apex_refinery.experiments.definition import own_keys, read_file, runners_by_name
from apex_refinery.experiments.variants import at_baseline, freeze_variants, read_variants
from apex_refinery.repository import templates
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import Workspace, open_workspace


class Drafted(Struct):
    path: str
    created: bool
    """False where a draft with the same hypothesis is offered instead."""


def new_draft(
    folder: Path,
    skill: str,
    hypothesis: str,
    variants: Sequence[dict[str, Any]],
    cases: Path | None,
    notify: Notify,
    design: Mapping[str, Any] | None = None,
) -> Drafted:
    """`design` holds further keys of the file, such as `rounds`."""
    hypothesis = _hypothesis(hypothesis)
    with open_workspace(folder, notify, to_write=True) as workspace:
        root, target = workspace.repository.root, resolve_skill(workspace, skill, folder)
        assert target.subject
        drafts = _drafts_folder(workspace)
        for path in sorted(drafts.glob("*.yaml")):
            if _is_draft_of(path, (target.name, target.subject.path), hypothesis):
                return Drafted(path.relative_to(root).as_posix(), False)
        named = _lettered(workspace, target, variants, folder)
        values = {"subject": target.subject.path, "hypothesis": hypothesis, "variants": named}
        text = templates.render_shipped(
            "experiment.yaml.j2", values | {"cases": cases and _relative_to(drafts, folder / cases)}
        )
        path = _free_path(drafts, f"{slug(target.name, 24)}-{slug(hypothesis, 32)}")
        write_atomically(path, _changed(workspace, text, design or {}).encode())
        return Drafted(path.relative_to(root).as_posix(), True)


def update_draft(folder: Path, source: str, changes: Mapping[str, Any], notify: Notify) -> Drafted:
    """Replace whole keys, and keep the other lines. `variants` and `cases` are as `new_draft` takes them."""
    with open_workspace(folder, notify, to_write=True) as workspace:
        path, drafts = (folder / source).resolve(), _drafts_folder(workspace)
        if path.parent != drafts.resolve() or path.suffix != ".yaml":
            raise ApexError(f"{one_line(source, 200)} is no draft.", f"Name a file in {drafts}.")
        (fields, text), changes = read_file(workspace, source, folder), dict(changes)
        if "hypothesis" in changes:
            changes["hypothesis"] = _hypothesis(changes["hypothesis"])
        if "cases" in changes:
            changes["cases"] = _relative_to(drafts, folder / changes["cases"])
        if "variants" in changes:
            target = resolve_skill(workspace, str(fields.get("subject")), drafts)
            changes["variants"] = _lettered(workspace, target, changes["variants"], folder)
        write_atomically(path, _changed(workspace, text, changes).encode())
        return Drafted((drafts / path.name).relative_to(workspace.repository.root).as_posix(), False)


def _drafts_folder(workspace: Workspace) -> Path:
    return workspace.repository.root / workspace.repository.catalog["experiment"].folder / "drafts"


def _hypothesis(typed: str) -> str:
    hypothesis = redact(clean_text(typed))
    if not split_words(hypothesis):
        raise ApexError(
            "The hypothesis is empty.", 'Write it as --hypothesis "If this changes, then that follows".'
        )
    return hypothesis


def _lettered(
    workspace: Workspace, target: Target, variants: Sequence[dict[str, Any]], folder: Path
) -> dict[str, dict[str, Any]]:
    """From B on, known to be usable, with paths that count from the drafts' folder."""
    named = dict(zip(string.ascii_uppercase[1:], map(dict, variants), strict=False))
    with explained():
        stated = read_variants(named)
        freeze_variants(workspace, at_baseline(workspace, target, stated), stated, folder)
    for fields in (it for it in named.values() if "path" in it):
        fields["path"] = _relative_to(_drafts_folder(workspace), folder / fields["path"])
    return named


def _changed(workspace: Workspace, text: str, changes: Mapping[str, Any]) -> str:
    wanted = {**yaml_io.load_as_spelled(text), **changes}
    with explained():
        runners_by_name(workspace, wanted)
    # A draft may still lack its runner.
    parse_spec({**wanted, "runner": {"kind": "any"}, "judge": None}, other_keys=own_keys(wanted))
    for key, value in changes.items():
        text = _with_key(text, key, value)
    with suppress(Unreadable):
        if yaml_io.load_as_spelled(text) == wanted:
            return text
    return yaml_io.dump(wanted)  # The file is not written one key to a block.


def _with_key(text: str, key: str, value: Any) -> str:
    block = re.search(rf"(?m)^{re.escape(key)}:.*(?:\n+[ -].*)*\n?", text)
    written = yaml_io.dump({key: value})
    return text[: block.start()] + written + text[block.end() :] if block else f"{text.rstrip()}\n{written}"


def _is_draft_of(path: Path, names: tuple[str, ...], hypothesis: str) -> bool:
    with suppress(OSError, Unreadable):
        fields = yaml_io.load_as_spelled(read_text(path))
        if isinstance(fields, dict) and fields.get("subject") in names:
            return split_words(str(fields.get("hypothesis"))) == split_words(hypothesis)
    return False


def _relative_to(folder: Path, path: Path) -> str:
    return relative(path.resolve(), folder)


def _free_path(folder: Path, stem: str) -> Path:
    names = (f"{stem}{f'-{number}' if number > 1 else ''}.yaml" for number in range(1, 10_000))
    return next(folder / name for name in names if not (folder / name).exists())
