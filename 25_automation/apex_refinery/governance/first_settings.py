"""The `apex.yaml` that `init` starts a repository with."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from apex_refinery.base.errors import ApexError
from apex_refinery.base.text import one_line
from apex_refinery.store import layout, templates
from apex_refinery.store.git import Worktree


class InitOptions(NamedTuple):
    dir: str | None = None
    name: str | None = None
    policy: str | None = None
    views: str | None = None
    workflow: bool = True
    install_from: str | None = None
    commit: bool | None = None
    dry_run: bool = False


def first_settings(worktree: Worktree, cwd: Path, options: InitOptions) -> str:
    remotes = worktree.git("remote").split()
    remote = "origin" if "origin" in remotes else next(iter(remotes), None)
    values = {
        "name": one_line(options.name or "") or _name(worktree, remote),
        "dir": _hand_kept_folder(worktree.root)
        if options.dir is None
        else chosen_folder(worktree, cwd, options.dir),
        "policy": options.policy or "record",
        "views": options.views or ("default-branch" if remote else "everywhere"),
        "default_branch": _default_branch(worktree, remote),
        "workflow": options.workflow,
    }
    return render_setup_template("apex.yaml.j2", values)


def render_setup_template(name: str, values: dict[str, object]) -> str:
    path = f"{layout.SETUP_TEMPLATES}/{name}"
    return templates.render(path, layout.shipped_text(path), values)


def chosen_folder(worktree: Worktree, cwd: Path, typed: str) -> str:
    real = Path(os.path.realpath(cwd / typed))
    if not real.is_relative_to(worktree.root) or ".git" in real.relative_to(worktree.root).parts:
        raise ApexError(
            f"--dir {typed} is not inside the working tree.", "Give a folder such as `--dir governance`."
        )
    return "/".join(real.relative_to(worktree.root).parts)


def _hand_kept_folder(root: Path) -> str:
    trees = sorted(path.parents[1].name for path in root.glob("*/13_skills/active"))
    if (root / "13_skills").is_dir() or not trees:
        return ""
    if trees[1:]:
        raise ApexError(f"There are Apex trees in {' and '.join(trees)}.", "Choose one with --dir.")
    return trees[0]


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
