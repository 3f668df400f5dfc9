"""Growing a light repository: one copy to edit, or the settings of the full layout."""

import re
from collections.abc import Sequence
from pathlib import Path

from apex_refinery import __version__
from apex_refinery.common import layout, yaml_io
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import file_hash
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.repository.changes import ChangeDraft, save_change, will_commit
from apex_refinery.repository.originals import Originals, read_originals
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify
from apex_refinery.repository.settings import parse_settings
from apex_refinery.repository.transaction import Rewrite
from apex_refinery.repository.workspace import open_workspace

# Every entry script loads this one.
_SCRIPT_RUNNER = "25_automation/run_apex.py"


class Copied(Struct):
    files: list[str]
    commit: str | None


def copy_shipped(
    folder: Path, names: Sequence[str], notify: Notify, *, commit: bool | None, dry_run: bool
) -> Copied:
    """`apex init --copy`. The originals are noted, so that an upgrade can merge the user's edits."""
    with open_workspace(folder, notify, to_write=True, dry_run=dry_run, follows_link=False) as workspace:
        repository = workspace.repository
        commit = will_commit(repository, commit, dry_run=dry_run)
        repository.records.require_readable()
        places = {_place_named(name.removeprefix(repository.prefix)) for name in names}
        places |= {_SCRIPT_RUNNER for place in places if place.endswith(".py")}
        texts = {it: layout.shipped_text(it) for it in places if repository.text(repository.at(it)) is None}
        if not texts:
            return Copied([], None)
        laid = {repository.at(place): text.encode() for place, text in texts.items()}
        files, title = sorted(laid), f"copy {count(len(laid), 'file')} from the package"
        note, before = repository.at(layout.ORIGINALS), read_originals(repository)
        draft = ChangeDraft("restore", title, title.capitalize(), laid=laid)
        if before:
            after = before.replace(files=before.files | texts)
            draft.edits = {note: Rewrite(after.as_bytes(), file_hash(repository.root / note))}
        else:
            draft.laid = laid | {note: Originals(__version__, texts, partial=True).as_bytes()}
        return Copied(files, save_change(repository, draft, notify, commit=commit, dry_run=dry_run).commit)


def _place_named(name: str) -> str:
    places = layout.required_files()
    found = [place for place in places if f"/{place}".endswith(f"/{name}")]
    if len(found) != 1:
        names = ", ".join(found or sorted(Path(place).name for place in places))
        raise ApexError(
            f"'{one_line(name, 100)}' does not name one file that Apex ships.", f"Use one of: {names}."
        )
    return found[0]


def full_settings(repository: Repository) -> str:
    """`apex.yaml` with `light` off, and all else as the user wrote it."""
    present = (repository.root / layout.SETTINGS).read_bytes().decode(errors="replace")
    text = re.sub(r"(?m)^(light *: *)\w+", r"\1false", present)
    if "\ufffd" in text or parse_settings(text.removeprefix("\ufeff")).light:
        raise ApexError(
            f"Apex cannot find the line `light: true` in {layout.SETTINGS}.",
            "Set `light` to false there, commit that, then rerun.",
        )
    return text


def pinned_requirement(repository: Repository) -> str | None:
    """Where the workflow installs Apex from, unless that is a wheel in the repository."""
    line = re.search(r"(?m)^ +(APEX_PACKAGE: .+)$", repository.text(layout.WORKFLOW) or "")
    requirement = str(yaml_io.load(line[1])["APEX_PACKAGE"]) if line else None
    return requirement if requirement and layout.VENDOR not in requirement else None
