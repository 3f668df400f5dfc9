"""`apex experiment new`: a draft file to edit. It runs nothing, and is not a record."""

import os
import string
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from apex_refinery.base import yaml_io
from apex_refinery.base.errors import ApexError, Unreadable
from apex_refinery.base.redaction import redact
from apex_refinery.base.text import read_text, slug
from apex_refinery.checks.inspection import inspecting
from apex_refinery.experiments.variants import freeze_variants
from apex_refinery.proposals.request import clean_text
from apex_refinery.proposals.targets import resolve_skill
from apex_refinery.store import templates
from apex_refinery.store.files import write_atomically
from apex_refinery.store.session import Notify
from apex_refinery.trials.node import Node
from apex_refinery.trials.spec import explained


class Drafted(NamedTuple):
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
) -> Drafted:
    hypothesis = redact(clean_text(hypothesis))
    if not _words(hypothesis):
        raise ApexError(
            "The hypothesis is empty.", 'Write it as --hypothesis "If this changes, then that follows".'
        )
    with inspecting(folder, notify, to_write=True) as inspection:
        root, target = inspection.repository.root, resolve_skill(inspection, skill, folder)
        assert target.subject
        drafts = root / inspection.repository.catalog["experiment"].folder / "drafts"
        for path in sorted(drafts.glob("*.yaml")):
            if _is_draft_of(path, (target.name, target.subject.path), hypothesis):
                return Drafted(path.relative_to(root).as_posix(), False)
        named = dict(zip(string.ascii_uppercase[1:], variants, strict=False))
        with explained():
            freeze_variants(inspection, target, target.subject, Node(named, ("variants",)), folder)
        for fields in named.values():
            fields.update({key: _from(drafts, folder / fields[key]) for key in fields.keys() & {"path"}})
        values = {"subject": target.subject.path, "hypothesis": hypothesis, "variants": named}
        text = templates.render_shipped(
            "experiment.yaml.j2", values | {"cases": cases and _from(drafts, folder / cases)}
        )
        path = _free_path(drafts, f"{slug(target.name, 24)}-{slug(hypothesis, 32)}")
        write_atomically(path, text.encode())
        return Drafted(path.relative_to(root).as_posix(), True)


def _is_draft_of(path: Path, names: tuple[str, ...], hypothesis: str) -> bool:
    with suppress(OSError, Unreadable):
        fields = yaml_io.load(read_text(path))
        if isinstance(fields, dict) and fields.get("subject") in names:
            return _words(str(fields.get("hypothesis"))) == _words(hypothesis)
    return False


def _words(text: str) -> list[str]:
    return text.casefold().translate(str.maketrans(string.punctuation, " " * len(string.punctuation))).split()


def _from(folder: Path, path: Path) -> str:
    return Path(os.path.relpath(path.resolve(), folder)).as_posix()


def _free_path(folder: Path, stem: str) -> Path:
    names = (f"{stem}{f'-{number}' if number > 1 else ''}.yaml" for number in range(1, 10_000))
    return next(folder / name for name in names if not (folder / name).exists())
