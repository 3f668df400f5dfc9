"""Finding an agent's program, and what the sandbox must show it and hide from it."""

import os
import shutil
from pathlib import Path

from apex_refinery.agents.runner.options import AgentOptions, Login
from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.validation import ValidationError
from apex_refinery.engine.runners.interface import RunnerContext
from apex_refinery.engine.runners.options import read_existing_path
from apex_refinery.engine.sandbox.confinement import needed_by
from apex_refinery.engine.sandbox.launcher import Launch

_SECONDS = 600


def _program(
    name: str, package: str, options: AgentOptions, context: RunnerContext
) -> tuple[Path, list[Path]]:
    """The program's path, and the paths that it must read to start in a sandbox."""
    search = context.environment.get("PATH", os.defpath)
    wanted = os.path.expanduser(name if options.program is None else options.program)
    found = shutil.which(context.base / wanted if os.path.dirname(wanted) else wanted, path=search)
    if not found:
        raise ValidationError(
            ("kind" if options.program is None else "program",),
            f"`{wanted}` is not installed, or not on PATH",
            f"Install it with `npm install --global {package}`, or give its path as `program`.",
        )
    link = Path(os.path.abspath(found))
    # A version manager's shim goes by the name under which it is called.
    path = link if link.parent.name == "shims" else link.resolve()
    packages = [folder for folder in path.parents if folder.name == "node_modules"][-1:]
    node = shutil.which("node", path=search)
    return path, [*packages, *needed_by([link, *([Path(os.path.abspath(node))] if node else [])])]


def basic_launch(
    name: str, package: str, options: AgentOptions, context: RunnerContext, login: Login
) -> Launch:
    program, needed = _program(name, package, options, context)
    needed += [read_existing_path(it, context.base, "readable", n) for n, it in enumerate(options.readable)]
    # The home is always hidden, but these variables can move an agent's settings and logins out of it.
    moved = (context.environment.get(agent.home_variable) for agent in AGENTS.values())
    hidden = [Path(folder).resolve() for folder in moved if folder]
    hidden += [login.file] if login.file else []
    return Launch([str(program)], options.timeout or _SECONDS, readable=needed, hidden=hidden)
