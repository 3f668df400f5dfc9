"""Finding the subject that a user means: by a name, a path, or a copy that an agent has installed."""

import json
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from apex_refinery.common import frontmatter
from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.files import canonical
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode, one_line, read_bytes
from apex_refinery.repository.git import nul_split
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.manifests import PLUGIN
from apex_refinery.repository.subjects.subject import Subject, identity

_LEAST_SHARE_OF_WORDS = 0.5

_MOST_PATHS_SHOWN = 10


class InstalledCopy(Struct):
    entry: Path
    data: bytes
    name: str
    plugin: str | None


class UnknownSubject(ApexError):
    """No governed subject matches what was typed."""


def exactly_named(inventory: Inventory, target: str) -> Subject | None:
    return None if "/" in target else _named(inventory, identity(target), str)


def find_subject(inventory: Inventory, target: str, cwd: Path) -> Subject | None:
    """By name, id, `plugin:skill`, path or installed copy. Ignores case and a leading slash."""
    return (
        exactly_named(inventory, target)
        or _copied_to_path(inventory, target, cwd)
        or _at_path(inventory, target, cwd)
        or _named(inventory, identity(target).lstrip("/"), str.casefold)
        or _copied_under_name(inventory, target.lstrip("/").rpartition(":")[2], cwd)
    )


def require_subject(inventory: Inventory, target: str, cwd: Path) -> Subject:
    subject = find_subject(inventory, target, cwd)
    if subject is None:
        raise no_such_subject(inventory, target, cwd)
    return subject


def no_such_subject(inventory: Inventory, target: str, cwd: Path, others: Iterable[str] = ()) -> ApexError:
    shown = one_line(target, 200)
    with suppress(OSError, ValueError):
        if target and (cwd / target).exists():
            return _not_governed(inventory, shown, Path(os.path.realpath(cwd / target)))
    names = {*others, *map(inventory.name, inventory.subjects.values())}
    near = near_misses(target.rpartition(":")[2].rstrip("/").rpartition("/")[2], names)
    remedy = f"Did you mean {' or '.join(near)}?" if near else "Run `apex list skills` to see the names."
    return UnknownSubject(f"No skill is called '{shown}'.", remedy)


def near_misses(wanted: str, names: Iterable[str]) -> list[str]:
    from difflib import get_close_matches

    folded, wanted = {name.casefold(): name for name in sorted(names)}, wanted.casefold()[:200]
    containing = [name for name in folded if len(wanted) > 2 and wanted in name]
    close = get_close_matches(wanted, folded, n=3, cutoff=0.7)
    return [folded[name] for name in dict.fromkeys([*close, *containing])][:3]


def _not_governed(inventory: Inventory, shown: str, real: Path) -> ApexError:
    root = inventory.repository.root
    if not real.is_relative_to(root):
        return UnknownSubject(
            f"{shown} leads outside this repository, to {real}.",
            "Govern it in the repository that holds it, or use `apex plan`, which needs none.",
        )
    return UnknownSubject(
        f"{shown} is not a governed skill.",
        "A skill is a folder with a SKILL.md that git does not ignore, that is in no submodule, "
        "and that `skills.exclude` in apex.yaml does not name. `apex list skills` shows them.",
    )


def _named(inventory: Inventory, target: str, fold: Callable[[str], str]) -> Subject | None:
    def answering_to(name: str) -> list[Subject]:
        return [it for it in inventory.subjects.values() if name in map(fold, _names(inventory, it))]

    matches = answering_to(fold(target))
    plugin, colon, name = fold(target).partition(":")
    if colon and not matches:
        matches = [it for it in answering_to(name) if plugin in map(fold, _plugin_names(inventory, it))]
    if len(matches) > 1:
        paths = [it.path if "/" in it.path else f"./{it.path}" for it in matches[:_MOST_PATHS_SHOWN]]
        raise ApexError(
            f"{len(matches)} skills are called '{one_line(target, 200)}':\n  " + "\n  ".join(paths),
            "Give the path of the one you mean.",
        )
    return matches[0] if matches else None


def _names(inventory: Inventory, subject: Subject) -> Iterable[str]:
    header = inventory.header(subject)
    return (identity(name) for name in (header.name, header.title, inventory.own_name(subject)) if name)


def _plugin_names(inventory: Inventory, subject: Subject) -> list[str]:
    """The enclosing plugin's name: from its manifest, and from the folder that holds `skills/`."""
    holder, found, _ = f"/{subject.path}".rpartition("/skills/")
    names = [posixpath.basename(holder) or inventory.repository.settings.name] if found else []
    folder = subject.path
    while folder:
        folder = posixpath.dirname(folder)
        manifest = posixpath.join(folder, PLUGIN)
        if inventory.lists(manifest):
            with suppress(OSError, Unreadable, ValueError, KeyError, TypeError):
                return [*names, str(json.loads(inventory.source.read(manifest))["name"])]
    return names


def _at_path(inventory: Inventory, target: str, cwd: Path) -> Subject | None:
    root = inventory.repository.root
    for start in (cwd, root) if target and "\0" not in target else ():
        real = Path(os.path.realpath(start / target))
        if os.path.exists(real) and real.is_relative_to(root):
            path = real.relative_to(root).as_posix()
            path = inventory.follow(path) or path
            if subject := inventory.owner("" if path == "." else path) or _instruction_file(inventory, path):
                return subject
    return inventory.subjects.get(identity(target).removeprefix("./").rstrip("/")) if target else None


def _copied_to_path(inventory: Inventory, target: str, cwd: Path) -> Subject | None:
    if not target or "\0" in target:
        return None
    path = Path(os.path.realpath(cwd / os.path.expanduser(target)))
    copy = None if path.is_relative_to(inventory.repository.root) else _copy_at(path)
    return _source_of(inventory, copy) if copy else None


def _copied_under_name(inventory: Inventory, name: str, cwd: Path) -> Subject | None:
    """A copy in a folder of another name, or from before its source was renamed."""
    is_name = name.strip(".") and not {"/", "\\", "\0"}.intersection(name)
    found = _copies_called(name, cwd) if is_name else ()
    outside = (copy for copy in found if not copy.entry.is_relative_to(inventory.repository.root))
    return next(filter(None, (_source_of(inventory, copy) for copy in outside)), None)


def _source_of(inventory: Inventory, copy: InstalledCopy) -> Subject | None:
    if len(held := _once_held_by(inventory, copy)) == 1:
        return held[0]
    in_plugin = _named(inventory, identity(f"{copy.plugin}:{copy.name}"), str) if copy.plugin else None
    if in_plugin:
        return in_plugin
    named = _named(inventory, identity(copy.name), str)
    return _require_alike(inventory, copy, named) if named else None


def _instruction_file(inventory: Inventory, path: str) -> Subject | None:
    """Any other Markdown file, such as an agent or a command, is a subject when a user names it."""
    is_candidate = path.endswith((".md", ".mdc")) and inventory.lists(path)
    return inventory.single_file(path) if is_candidate and not inventory.excludes.match(path) else None


def _copy_at(path: Path) -> InstalledCopy | None:
    """The skill whose folder is, or holds, `path`."""
    real = Path(os.path.realpath(path))
    for folder in (real, *real.parents) if os.path.exists(real) else ():
        with suppress(OSError, Unreadable):
            data = canonical(read_bytes(entry := folder / "SKILL.md"))
            name = frontmatter.metadata(decode(data)).get("name")
            return InstalledCopy(entry, data, str(name or folder.name), _plugin_of(folder))
    return None


def _copies_called(name: str, cwd: Path) -> Iterator[InstalledCopy]:
    """Where agents look: from the working folder upwards, and in the home."""
    home = Path(os.path.expanduser("~"))
    places = dict.fromkeys(
        it for agent in AGENTS.values() for it in (*agent.project_skills, *agent.home_skills)
    )
    folders = [start / place for start in (cwd, *cwd.parents, home) for place in places]
    plugins = (it for agent in AGENTS.values() for glob in agent.plugin_skills for it in home.glob(glob))
    for folder in (*folders, *sorted(plugins)):
        if os.path.isfile(folder / name / "SKILL.md") and (copy := _copy_at(folder / name)):
            yield copy


def _once_held_by(inventory: Inventory, copy: InstalledCopy) -> list[Subject]:
    """The skills that have, or in some commit had, the copy's very text."""
    worktree = inventory.repository.worktree
    blob = worktree.git("hash-object", "--stdin", stdin=copy.data).strip()
    names = ("-z", "-M", "--root", "--no-show-signature", "--format=", "--name-only")
    log = worktree.ask("log", *names, f"--find-object={blob}")
    entries = {path.strip("\n") for path in nul_split(log or "")}
    return [subject for subject in inventory.subjects.values() if subject.entry in entries]


def _require_alike(inventory: Inventory, copy: InstalledCopy, subject: Subject) -> Subject:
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
