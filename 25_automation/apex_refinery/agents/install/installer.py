"""`apex install`: set an agent up for one project or for all, or undo that."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from apex_refinery.agents.install.content import content_of
from apex_refinery.agents.install.reconciliation import InstallPlan, has_receipt, reconcile
from apex_refinery.agents.interface import AGENTS, AgentSetup, InstallSite
from apex_refinery.common import checkout_link as link
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import replace_file, write_atomically
from apex_refinery.common.structs import Struct
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.session import Notify


class InstallOptions(Struct):
    user: bool = False
    undo: bool = False
    dry_run: bool = False


class InstallResult(Struct):
    agent: str
    written: list[str]
    removed: list[str]
    kept: list[str]
    """Files and entries that the user changed, or had first."""
    link: str | None
    """The linked checkout afterwards."""
    dry_run: bool


def install(folder: Path, agent: str, options: InstallOptions, notify: Notify) -> InstallResult:
    site = _site(folder, agent, options.user)
    checkout = None if options.undo else _checkout(folder)
    plan = plan_for(site, checkout) if checkout else reconcile(site, AgentSetup({}, []))
    linked = _plan_link(site, checkout, plan, notify) if options.user else link.linked_root()
    _require_writable(plan)
    if not options.dry_run:
        _apply(site, plan)
    if checkout:
        _advise(site, plan, notify)
    written = [_shown(site, str(path)) for path, data in plan.writes.items() if data is not None]
    removed = [_shown(site, str(path)) for path, data in plan.writes.items() if data is None]
    kept = [_shown(site, it) for it in plan.kept]
    return InstallResult(agent, written, removed, kept, linked, options.dry_run)


def plan_for(site: InstallSite, checkout: Path | None) -> InstallPlan:
    return reconcile(site, site.agent.installer().setup(content_of(checkout), site))


def _site(folder: Path, agent: str, for_user: bool) -> InstallSite:
    if for_user:
        return InstallSite(AGENTS[agent], None)
    if link.project_root(str(folder)) is None:
        raise ApexError(f"{folder} is not inside a git working tree.", "Change to one, or pass --user.")
    return InstallSite(AGENTS[agent], Worktree.containing(folder).root)


def _checkout(folder: Path) -> Path:
    if root := link.governed_root(str(folder)):
        return Path(root)
    raise ApexError(
        "This project is not governed, and no governed checkout is linked.",
        "Run `apex init` first, or run this with --user in the repository that holds your skills.",
    )


def _plan_link(site: InstallSite, checkout: Path | None, plan: InstallPlan, notify: Notify) -> str | None:
    """All agents share the link, so it is removed with the last of them."""
    before, others = link.linked_root(), (InstallSite(it, None) for it in AGENTS.values() if it != site.agent)
    after = str(checkout) if checkout else before if any(map(has_receipt, others)) else None
    if after != before:
        plan.writes[Path(link.link_file())] = os.fsencode(after) + b"\n" if after else None
    if before and after not in (None, before):
        notify(f"The link moves from {before} to {after}, for every agent.")
    return after


def _require_writable(plan: InstallPlan) -> None:
    """Renaming would overwrite a read-only file, and a read-only folder would stop the work halfway."""
    for real in (Path(os.path.realpath(path)) for path in plan.writes):
        folder = next(it for it in real.parents if it.exists())
        for place in (real, folder) if real.exists() else (folder,):
            # The superuser passes os.access anywhere.
            if not (os.access(place, os.W_OK) and place.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP)):
                remedy = "Make it writable, then rerun."
                raise ApexError(f"{place} is read-only. Nothing was changed.", remedy)


def _apply(site: InstallSite, plan: InstallPlan) -> None:
    # An agent may later keep a key in its settings in the home.
    new_mode = None if site.project else 0o600
    for path, data in plan.writes.items():
        # Through a link, because many keep their settings in a repository of dotfiles.
        real = Path(os.path.realpath(path))
        if data is None:
            real.unlink()
            with suppress(OSError):  # The first folder that is not empty ends this.
                for folder in path.parents:
                    if (site.project or Path.home()) in folder.parents:
                        folder.rmdir()
        elif real.exists():
            _replace(real, data)
        else:
            write_atomically(real, data, durable=True, mode=new_mode)


def _replace(path: Path, data: bytes) -> None:
    # The settings may hold keys, and the new file gets its mode only once it is written.
    usual = os.umask(0o077)
    try:
        replace_file(path, data)
    finally:
        os.umask(usual)


def _advise(site: InstallSite, plan: InstallPlan, notify: Notify) -> None:
    if shutil.which("apex") is None:
        notify("`apex` is not on PATH, where the agent looks for it. `apex doctor` says how to fix that.")
    installer = site.agent.installer()
    for caveat in (*installer.caveats, *(installer.project_caveats if site.project else ())):
        notify(caveat)
    if site.project and plan.writes:
        paths = [path.relative_to(site.project).as_posix() for path in plan.writes]
        if Worktree.containing(site.project).ignored(paths):
            notify(f"git ignores some of these files, so each teammate runs `{site.install_command}`.")


def _shown(site: InstallSite, text: str) -> str:
    return text.replace(f"{site.project}{os.sep}", "").replace(os.sep, "/") if site.project else text
