"""From a copy of a skill that an agent has installed to the governed skill that it came from."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from apex_refinery.common import frontmatter
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.files import canonical
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode, read_bytes
from apex_refinery.repository.git import nul_split
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.manifests import PLUGIN
from apex_refinery.repository.subjects.subject import Subject

_SKILL_FOLDERS = (".claude/skills", ".agents/skills", ".codex/skills", ".pi/skills", ".pi/agent/skills")
_PLUGIN_CACHE = ".claude/plugins/cache/*/*/*/skills"
_LEAST_SHARE_OF_WORDS = 0.5


class InstalledCopy(Struct):
    entry: Path
    data: bytes
    name: str
    plugin: str | None


def copy_at(path: Path) -> InstalledCopy | None:
    """The skill whose folder is, or holds, `path`."""
    real = Path(os.path.realpath(path))
    for folder in (real, *real.parents) if os.path.exists(real) else ():
        with suppress(OSError, Unreadable):
            data = canonical(read_bytes(entry := folder / "SKILL.md"))
            name = frontmatter.metadata(decode(data)).get("name")
            return InstalledCopy(entry, data, str(name or folder.name), _plugin_of(folder))
    return None


def copies_called(name: str, cwd: Path) -> Iterator[InstalledCopy]:
    """Where agents look: from the working folder upwards, and in the home."""
    home = Path(os.path.expanduser("~"))
    folders = [start / place for start in (cwd, *cwd.parents, home) for place in _SKILL_FOLDERS]
    for folder in (*folders, *sorted(home.glob(_PLUGIN_CACHE))):
        if os.path.isfile(folder / name / "SKILL.md") and (copy := copy_at(folder / name)):
            yield copy


def once_held_by(inventory: Inventory, copy: InstalledCopy) -> list[Subject]:
    """The skills that have, or in some commit had, the copy's very text."""
    worktree = inventory.repository.worktree
    blob = worktree.git("hash-object", "--stdin", stdin=copy.data).strip()
    names = ("-z", "-M", "--root", "--no-show-signature", "--format=", "--name-only")
    log = worktree.ask("log", *names, f"--find-object={blob}")
    entries = {path.strip("\n") for path in nul_split(log or "")}
    return [subject for subject in inventory.subjects.values() if subject.entry in entries]


def require_alike(inventory: Inventory, copy: InstalledCopy, subject: Subject) -> Subject:
    """A name alone is no proof: unrelated collections use the same ones."""
    source = inventory.source.read(inventory.follow(subject.entry) or subject.entry)
    ours, theirs = set(source.split()), set(copy.data.split())
    if len(ours & theirs) >= _LEAST_SHARE_OF_WORDS * min(len(ours), len(theirs)):
        return subject
    raise ApexError(
        f"{copy.entry} has the name of the governed {subject.path}, but little of its text.",
        f"If it is a copy of that skill, give {subject.path} as the target. If not, use `apex plan`.",
    )


def _plugin_of(folder: Path) -> str | None:
    for above in folder.parents:
        with suppress(OSError, Unreadable, ValueError, KeyError, TypeError):
            return str(json.loads(read_bytes(above / PLUGIN))["name"])
        # A plugin that only its marketplace defines: plugins/cache/MARKETPLACE/PLUGIN.
        if above.parts[-4:-2] == ("plugins", "cache"):
            return above.name
    return None
