"""Opening skills for the commands that need no `apex init`: in any git repository, or in a plain folder."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from apex_refinery.common import checkout_link, layout
from apex_refinery.common.paths import relative
from apex_refinery.repository.git import Worktree, run_git
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify
from apex_refinery.repository.startup import open_worktree
from apex_refinery.repository.subjects.file_list import start_listing
from apex_refinery.repository.subjects.manifests import PLUGIN
from apex_refinery.repository.workspace import Workspace


class PlainFolder(Worktree):
    """git lists its files all the same, from an empty repository in the user's state folder."""

    @classmethod
    def at(cls, root: Path) -> "PlainFolder":
        name = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        git_dir = Path(checkout_link.link_file()).parent.absolute() / "folders" / name
        if not (git_dir / "objects").is_dir():
            run_git(root, "init", "--quiet", "--bare", "--template=", str(git_dir))
        return cls(root, git_dir)

    def git(
        self, *arguments: str, stdin: bytes | IO[bytes] = b"", env: Mapping[str, str] | None = None
    ) -> str:
        places = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.root)}
        return super().git(*arguments, stdin=stdin, env={**places, **(env or {})})

    def in_background(self, *arguments: str) -> Callable[[], str]:
        return lambda: self.git(*arguments)


@contextmanager
def open_skills(folder: Path, notify: Notify, typed: Sequence[str] = ()) -> Iterator[Workspace]:
    """The repository that holds `folder`, governed or not, or else the folder itself. No link is followed.

    If the first of `typed` is the path of a skill that lies elsewhere, that skill's home is opened instead.
    """
    home, is_repository = home_of(folder, typed[0] if typed else "")
    if is_repository:
        with open_worktree(home, notify, follows_link=False) as opened:
            workspace = _workspace(opened.worktree, opened.listing)
    else:
        worktree = PlainFolder.at(home)
        workspace = _workspace(worktree, start_listing(worktree))
    yield workspace
    workspace.save_caches()


def _workspace(worktree: Worktree, listing: Callable[[], str]) -> Workspace:
    has_settings = (worktree.root / layout.SETTINGS).exists()
    defaults = {layout.SETTINGS: f"name: {json.dumps(worktree.root.name or 'repository')}\n"}
    return Workspace(Repository(worktree, None if has_settings else defaults), listing)


def home_of(folder: Path, typed: str = "") -> tuple[Path, bool]:
    """The root that `open_skills` opens, and whether it is a git repository."""
    folder = folder.resolve()
    own, skill = checkout_link.project_root(str(folder)), _skill_folder(folder, typed)
    if skill is None:
        return (Path(own), True) if own else (_plugin_of(folder) or folder, False)
    holder = checkout_link.project_root(str(skill))
    if holder and not Worktree.containing(skill).ignored([relative(skill / "SKILL.md", holder)]):
        return Path(holder), True
    if not holder and skill.is_relative_to(folder) and folder not in (Path.home(), *Path.home().parents):
        return _plugin_of(folder) or folder, False
    return _plugin_of(skill) or skill, False


def _skill_folder(folder: Path, typed: str) -> Path | None:
    if not typed or "\0" in typed:
        return None
    path = Path(os.path.realpath(folder / os.path.expanduser(typed)))
    path = path.parent if path.name == "SKILL.md" else path
    return path if os.path.isfile(path / "SKILL.md") else None


def _plugin_of(folder: Path) -> Path | None:
    """A plugin holds its skills in `skills/NAME`, and may hold their cases beside that."""
    return next((it for it in (folder, *folder.parents)[:3] if (it / PLUGIN).is_file()), None)
