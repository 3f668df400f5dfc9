"""`apex doctor`: what is installed, what is missing, and how to fix it. It only reads."""

import os
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from typing import Literal

from apex_refinery.agents.install.content import USUAL_KEYS, named_keys
from apex_refinery.agents.install.installer import plan_for
from apex_refinery.agents.install.reconciliation import has_receipt
from apex_refinery.agents.interface import AGENTS, Agent, InstallSite
from apex_refinery.common import checkout_link
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.engine.sandbox.policy import probe
from apex_refinery.repository.git import Worktree, supported_version
from apex_refinery.repository.installed import stale_copies
from apex_refinery.repository.originals import read_originals
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.workspace import Workspace


class HealthCheck(Struct):
    name: str
    state: Literal["ok", "missing", "broken"]
    """What is missing limits some commands. What is broken needs fixing."""
    detail: str
    remedy: str | None = None


def examine(folder: Path) -> list[HealthCheck]:
    root, project = checkout_link.governed_root(str(folder)), checkout_link.project_root(str(folder))
    repository = _repository(folder, root)
    checkout = Path(root) if root and repository.state == "ok" else None
    found = [_git(folder, root), repository, *(_copies(checkout) if checkout else ()), *_link(), _on_path()]
    found += _skill_copies(checkout, Path(project or folder)) if checkout else ()
    for agent in AGENTS.values():
        found += _agent(agent, Path(project) if project else None, checkout)
    remedy = "Install OpenSSH to sign and verify approvals."
    return [*found, _sandbox(), _program("ssh-keygen", "ssh-keygen", "not on PATH", remedy), _keys(checkout)]


def _program(name: str, program: str, if_missing: str, remedy: str) -> HealthCheck:
    path = shutil.which(program)
    return HealthCheck(name, "ok", path) if path else HealthCheck(name, "missing", if_missing, remedy)


def _git(folder: Path, root: str | None) -> HealthCheck:
    try:
        version = supported_version(folder)
        if root:
            Worktree.containing(Path(root)).require_ready_to_commit()
    except ApexError as error:
        return HealthCheck("git", "broken", error.message, error.remedy)
    return HealthCheck("git", "ok", version)


def _repository(folder: Path, root: str | None) -> HealthCheck:
    if root is None:
        remedy = (
            "Run `apex init` here, or `apex install AGENT --user` in the repository that holds your skills."
        )
        return HealthCheck("repository", "broken", "this folder is neither governed nor linked", remedy)
    try:
        worktree = Worktree.containing(Path(root))
        name, _ = Repository(worktree).settings.name, worktree.state_dir  # Either may be too new.
    except ApexError as error:
        return HealthCheck("repository", "broken", error.message, error.remedy)
    how = "governed" if checkout_link.own_root(str(folder)) else "through the link"
    return HealthCheck("repository", "ok", f"{name}, {how}, at {root}")


def _copies(checkout: Path) -> Iterator[HealthCheck]:
    try:
        originals = read_originals(Repository(Worktree.containing(checkout)))
    except ApexError as error:
        yield HealthCheck("copies", "broken", error.message, error.remedy)
        return
    if originals and (originals.are_behind or originals.are_newer):
        detail = f"schemas and templates are from Apex {one_line(originals.apex, 40)}, and differ from these"
        remedy = "Upgrade apex-refinery." if originals.are_newer else "Run `apex init --upgrade`."
        yield HealthCheck("copies", "missing", detail, remedy)


def _skill_copies(checkout: Path, project: Path) -> Iterator[HealthCheck]:
    with suppress(ApexError):  # `apex check` reports records that cannot be read.
        for copy in stale_copies(Workspace(Repository(Worktree.containing(checkout))), project):
            remedy = f"Update its plugin, or replace it with {copy.source}."
            if copy.state == "edited":
                remedy = (
                    f"To keep the edit, make it in {copy.source}. Then install the skill again from there."
                )
            yield HealthCheck("installed skill", "missing", one_line(str(copy)), remedy)


def _link() -> Iterator[HealthCheck]:
    if (linked := checkout_link.linked_root()) and checkout_link.is_governed(linked):
        yield HealthCheck("link", "ok", linked)
    elif linked:
        link = checkout_link.link_file()
        remedy = f"Run `apex install AGENT --user` in the governed checkout, or delete {link}."
        yield HealthCheck("link", "broken", f"{linked} is gone or no longer governed", remedy)


def _on_path() -> HealthCheck:
    if absent := [name for name in ("apex", "apex-hook") if shutil.which(name) is None]:
        remedy = f"Add {sysconfig.get_path('scripts')} to PATH, or install Apex with pipx or `uv tool`."
        return HealthCheck("apex", "missing", f"agents will not find `{absent[0]}` on PATH", remedy)
    return HealthCheck("apex", "ok", str(shutil.which("apex")))


def _agent(agent: Agent, project: Path | None, checkout: Path | None) -> Iterator[HealthCheck]:
    """Only reads the agent's files, and never starts it."""
    installer, name = agent.installer(), f"{agent.name} wiring"
    absent = f"no `{installer.program}` on PATH"
    yield (program := _program(agent.name, installer.program, absent, "Install it, if you use it."))
    sites = [*([InstallSite(agent, project)] if project else []), InstallSite(agent, None)]
    try:
        if installed := [_installation(name, site, checkout) for site in sites if has_receipt(site)]:
            yield from installed
        elif program.state == "ok":
            has_plugin = any(map(installer.has_plugin, sites))
            detail = "only the plugin, which cannot carry the ask rules" if has_plugin else "not wired up"
            remedy = f"Run `apex install {agent.name}`, with --user for every project."
            yield HealthCheck(name, "missing", detail, remedy)
    except ApexError as error:
        yield HealthCheck(name, "broken", error.message, error.remedy)


def _installation(name: str, site: InstallSite, checkout: Path | None) -> HealthCheck:
    where, plan = "for this project" if site.project else "for every project", plan_for(site, checkout)
    if plan.writes:
        detail = f"{where}, but incomplete or out of date in {count(len(plan.writes), 'file')}"
        return HealthCheck(name, "broken", detail, f"Run `{site.install_command}`.")
    if ignored := site.agent.installer().why_ignored(site):
        reason, remedy = ignored
        return HealthCheck(name, "broken", f"{where}, {reason}", remedy)
    return HealthCheck(name, "ok", where + "".join(f"; you changed {it}" for it in plan.kept))


def _sandbox() -> HealthCheck:
    found = probe()
    if found.sandbox != "none":
        return HealthCheck("sandbox", "ok", found.sandbox)
    remedy = f"{found.remedy} Otherwise a run of commands needs --accept-no-sandbox once."
    return HealthCheck("sandbox", "missing", found.why_not, remedy)


def _keys(checkout: Path | None) -> HealthCheck:
    named = named_keys(checkout)
    for it in filterfalse(os.environ.get, named):
        return HealthCheck("runner keys", "missing", f"apex.yaml names {it}, which is unset", f"Set {it}.")
    if names := [name for name in dict.fromkeys([*named, *USUAL_KEYS]) if os.environ.get(name)]:
        return HealthCheck("runner keys", "ok", f"set: {', '.join(names)}")
    remedy = f"For a hosted model, set one of {', '.join(USUAL_KEYS)}. A local one needs none."
    return HealthCheck("runner keys", "missing", "none of the usual ones is set", remedy)
