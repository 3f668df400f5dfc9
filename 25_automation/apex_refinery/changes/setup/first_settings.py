"""The `apex.yaml` that `init` starts a repository with."""

import os
import re
from pathlib import Path

from apex_refinery.common import layout
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.repository import templates
from apex_refinery.repository.git import Worktree, nul_split


class InitOptions(Struct):
    dir: str | None = None
    name: str | None = None
    policy: str | None = None
    views: str | None = None
    workflow: bool = True
    install_from: str | None = None
    commit: bool | None = None
    dry_run: bool = False
    light: bool = False


def first_settings(worktree: Worktree, cwd: Path, options: InitOptions) -> str:
    remotes = worktree.git("remote").split()
    remote = "origin" if "origin" in remotes else next(iter(remotes), None)
    folder = _hand_kept_folder(worktree) if options.dir is None else chosen_folder(worktree, cwd, options.dir)
    if options.light:
        folder = _light_folder(worktree, folder, options)
    values = {
        "light": options.light,
        "name": one_line(options.name or "") or _name(worktree, remote),
        "dir": folder,
        "policy": options.policy or "record",
        "views": options.views or ("default-branch" if remote else "everywhere"),
        "default_branch": _default_branch(worktree, remote),
        "workflow": options.workflow,
    }
    return templates.render_shipped("apex.yaml.j2", values)


def _light_folder(worktree: Worktree, folder: str, options: InitOptions) -> str:
    if (worktree.root / folder / "13_skills").is_dir():
        raise ApexError(
            f"{folder or 'This repository'} holds a hand-kept Apex tree, whose lists --light would not keep.",
            "Leave out --light to adopt it.",
        )
    if options.views:
        raise ApexError("A light repository keeps no views.", "Leave out --views, or --light.")
    return layout.LIGHT_FOLDER if options.dir is None else folder


def chosen_folder(worktree: Worktree, cwd: Path, typed: str) -> str:
    real = Path(os.path.realpath(cwd / typed))
    if not real.is_relative_to(worktree.root) or ".git" in real.relative_to(worktree.root).parts:
        raise ApexError(
            f"--dir {typed} is not inside the working tree.", "Give a folder such as `--dir governance`."
        )
    return "/".join(real.relative_to(worktree.root).parts)


def _hand_kept_folder(worktree: Worktree) -> str:
    if (worktree.root / "13_skills").is_dir():
        return ""
    listed = nul_split(worktree.git("ls-files", "-z", "-co", "--exclude-standard", "--", "*/13_skills/*"))
    trees = sorted({path.partition("/13_skills/")[0] for path in listed})
    if trees[1:] or any("/" in tree for tree in trees):
        raise ApexError(
            f"There may be an Apex tree in {' and in '.join(trees)}.",
            f"Adopt one with `--dir {trees[0]}`, or start afresh at the root with `--dir .`.",
        )
    return trees[0] if trees else ""


def _name(worktree: Worktree, remote: str | None) -> str:
    """The remote's name for it, which every clone shares, or else the main working tree's."""
    url = (remote and worktree.ask("remote", "get-url", remote)) or ""
    named = re.search(r"[/:\\]([\w.-]+?)(?:\.git)?/*\Z", url.partition("?")[0])
    common = (worktree.root / worktree.git("rev-parse", "--git-common-dir").strip()).resolve()
    local = common.parent.name if common.name == ".git" else worktree.root.name
    return named[1] if named and named[1] != ".git" else one_line(local) or "repository"


def _default_branch(worktree: Worktree, remote: str | None) -> str:
    if head := remote and worktree.ask("symbolic-ref", "--quiet", f"refs/remotes/{remote}/HEAD"):
        return head.removeprefix(f"refs/remotes/{remote}/")
    current = worktree.branch()
    usual = [name for name in (current, "main", "master") if name in ("main", "master")]
    existing = (name for name in usual if worktree.ask("rev-parse", "-q", "--verify", f"refs/heads/{name}"))
    return next(existing, None) or current or "main"
