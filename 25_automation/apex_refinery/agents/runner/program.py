"""Finding an agent's program, and all that it needs in order to start in a sandbox."""

import os
import shutil
from pathlib import Path

from apex_refinery.agents.runner.options import AgentOptions
from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import ValidationError
from apex_refinery.engine.runners.interface import RunnerContext
from apex_refinery.engine.sandbox.confinement import needed_by


class Program(Struct):
    path: Path
    readable: list[Path]


def find_program(options: AgentOptions, context: RunnerContext, name: str, package: str) -> Program:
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
    return Program(path, [*packages, *needed_by([link, *([Path(os.path.abspath(node))] if node else [])])])
