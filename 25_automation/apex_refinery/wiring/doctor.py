"""`apex doctor`: what is installed, what is missing, and how to fix it. It only reads."""

import os
import shutil
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from apex_refinery.base import link
from apex_refinery.base.errors import ApexError
from apex_refinery.base.text import one_line
from apex_refinery.store.git import Worktree, supported_version
from apex_refinery.store.originals import read_originals
from apex_refinery.store.repository import Repository
from apex_refinery.trials.sandbox.policy import probe
from apex_refinery.wiring.agent_health import examine_agent
from apex_refinery.wiring.diagnosis import Diagnosis
from apex_refinery.wiring.pieces import RUNNER_KEYS
from apex_refinery.wiring.runner_keys import named_keys
from apex_refinery.wiring.sites import AGENTS


def examine(folder: Path) -> list[Diagnosis]:
    project, repository = link.project_root(str(folder)), _repository(folder)
    checkout = link.governed_root(str(folder)) if repository.state == "ok" else None
    found = [_git(folder), repository, *_copies(checkout), *_link(), _on_path()]
    for agent in AGENTS.values():
        found += examine_agent(
            agent, Path(project) if project else None, Path(checkout) if checkout else None
        )
    return [*found, _sandbox(), _ssh_keygen(), _keys(checkout)]


def _git(folder: Path) -> Diagnosis:
    try:
        version = supported_version(folder)
        if root := link.governed_root(str(folder)):
            Worktree.containing(Path(root)).require_ready_to_commit()
    except ApexError as error:
        return Diagnosis("git", "broken", error.message, error.remedy)
    return Diagnosis("git", "ok", version)


def _repository(folder: Path) -> Diagnosis:
    root = link.governed_root(str(folder))
    if root is None:
        remedy = (
            "Run `apex init` here, or `apex install AGENT --user` in the repository that holds your skills."
        )
        return Diagnosis("repository", "broken", "this folder is neither governed nor linked", remedy)
    try:
        worktree = Worktree.containing(Path(root))
        name, _ = Repository(worktree).settings.name, worktree.state_dir  # Either may be too new.
    except ApexError as error:
        return Diagnosis("repository", "broken", error.message, error.remedy)
    how = "governed" if link.own_root(str(folder)) else "through the link"
    return Diagnosis("repository", "ok", f"{name}, {how}, at {root}")


def _copies(checkout: str | None) -> Iterator[Diagnosis]:
    try:
        originals = read_originals(Repository(Worktree.containing(Path(checkout)))) if checkout else None
    except ApexError as error:
        yield Diagnosis("copies", "broken", error.message, error.remedy)
        return
    if originals and (originals.are_behind or originals.are_newer):
        detail = f"schemas and templates are from Apex {one_line(originals.apex, 40)}, and differ from these"
        remedy = "Upgrade apex-refinery." if originals.are_newer else "Run `apex init --upgrade`."
        yield Diagnosis("copies", "missing", detail, remedy)


def _link() -> Iterator[Diagnosis]:
    if (linked := link.linked_root()) and link.is_governed(linked):
        yield Diagnosis("link", "ok", linked)
    elif linked:
        remedy = f"Run `apex install AGENT --user` in the governed checkout, or delete {link.link_file()}."
        yield Diagnosis("link", "broken", f"{linked} is gone or no longer governed", remedy)


def _on_path() -> Diagnosis:
    if absent := [name for name in ("apex", "apex-hook") if shutil.which(name) is None]:
        remedy = f"Add {sysconfig.get_path('scripts')} to PATH, or install Apex with pipx or `uv tool`."
        return Diagnosis("apex", "missing", f"agents will not find `{absent[0]}` on PATH", remedy)
    return Diagnosis("apex", "ok", str(shutil.which("apex")))


def _sandbox() -> Diagnosis:
    found = probe()
    if found.sandbox != "none":
        return Diagnosis("sandbox", "ok", found.sandbox)
    remedy = "On Linux, install bubblewrap. Otherwise a run of commands needs --accept-no-sandbox once."
    return Diagnosis("sandbox", "missing", found.why_not, remedy)


def _ssh_keygen() -> Diagnosis:
    if program := shutil.which("ssh-keygen"):
        return Diagnosis("ssh-keygen", "ok", program)
    return Diagnosis("ssh-keygen", "missing", "not on PATH", "Install OpenSSH to sign and verify approvals.")


def _keys(checkout: str | None) -> Diagnosis:
    named = named_keys(Path(checkout) if checkout else None)
    for name in (it for it in named if not os.environ.get(it)):
        return Diagnosis("runner keys", "missing", f"apex.yaml names {name}, which is unset", f"Set {name}.")
    if names := [name for name in dict.fromkeys([*named, *RUNNER_KEYS]) if os.environ.get(name)]:
        return Diagnosis("runner keys", "ok", f"set: {', '.join(names)}")
    remedy = f"For a hosted model, set one of {', '.join(RUNNER_KEYS)}. A local one needs none."
    return Diagnosis("runner keys", "missing", "none of the usual ones is set", remedy)
