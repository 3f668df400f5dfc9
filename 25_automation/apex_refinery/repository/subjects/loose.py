"""A skill folder that no governed repository holds."""

import os
from pathlib import Path

from apex_refinery.common.files import content_hash, file_hash
from apex_refinery.repository.git import GitFailed, nul_split, run_git
from apex_refinery.repository.subjects.sources import LINK
from apex_refinery.repository.subjects.subject import counts_in_digest, digest_of

_NEVER_PART = frozenset((".git", "node_modules", "__pycache__", ".venv"))


def skill_file_in(folder: Path) -> Path | None:
    return next((file for file in (folder / "SKILL.md", folder / "skill.md") if file.is_file()), None)


def own_files(folder: Path) -> list[str]:
    """The names of the files and links that a digest covers."""
    names = [name for name in _listed_by_git(folder) or _walked(folder) if counts_in_digest(name)]
    nested = tuple(name.removesuffix("SKILL.md") for name in names if name.endswith("/SKILL.md"))
    own = (name for name in names if not name.startswith(nested))
    return [name for name in own if (folder / name).is_symlink() or (folder / name).is_file()]


def folder_digest(folder: Path) -> str:
    """As `init` would record it, except that a symbolic link counts only as its text."""
    hashes = {}
    for name in own_files(folder):
        link = (folder / name).is_symlink() and LINK + os.readlink(folder / name)
        hashes[name] = content_hash(os.fsencode(link)) if link else file_hash(folder / name)
    return digest_of(hashes)


def _listed_by_git(folder: Path) -> list[str]:
    try:
        return nul_split(
            run_git(folder, "ls-files", "-z", "-co", "--exclude-standard", "--exclude=__pycache__/")
        )
    except GitFailed:
        return []


def _walked(folder: Path) -> list[str]:
    names = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in _NEVER_PART]
        names += [(Path(parent) / name).relative_to(folder).as_posix() for name in files]
    return names
