"""Installs the pinned agents outside the checkout, and prints the folder that holds their launchers."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

PACKAGES = {
    "claude": "@anthropic-ai/claude-code@2.1.358",
    "codex": "@openai/codex@0.177.3",
    "pi": "@earendil-works/pi-coding-agent@1.10.0",
}
OLDEST_NODE = (22, 19)
NO_NODE = "The agents need Node 22.19 or later, with npm. Install that or micromamba, and run this again."
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "apex-agents")


def install():
    """New pins get a new folder, so a cached copy is never of another version."""
    prefix = CACHE / hashlib.sha256(repr(PACKAGES).encode()).hexdigest()[:12]
    if not (prefix / "installed").exists() or not _is_recent(prefix / "bin" / "node"):
        shutil.rmtree(prefix, ignore_errors=True)
        node = _node()
        _run(
            [
                _npm(node),
                "install",
                "--global",
                "--prefix",
                prefix,
                "--no-audit",
                "--no-fund",
                *PACKAGES.values(),
            ],
            node,
        )
        (prefix / "bin" / "node").symlink_to(node)
        (prefix / "installed").touch()
    return prefix / "bin"


def _node():
    """The machine's own if it is recent, and else conda-forge's."""
    own = shutil.which("node")
    if own and _is_recent(own):
        return Path(own).resolve()
    node = CACHE / "node" / "bin" / "node"
    if not _is_recent(node):
        conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        shutil.rmtree(CACHE / "node", ignore_errors=True)
        place = ["-p", CACHE / "node", "-c", "conda-forge"]
        _run([conda or sys.exit(NO_NODE), "create", "-q", "-y", *place, "nodejs>=22.19,<23"], node)
    return node


def _is_recent(node):
    try:
        said = subprocess.run([node, "--version"], capture_output=True, text=True, check=False).stdout
    except OSError:
        return False
    return tuple(map(int, re.findall(r"\d+", said))) >= OLDEST_NODE


def _npm(node):
    return shutil.which("npm", path=_path_with(node)) or sys.exit(NO_NODE)


def _path_with(node):
    return f"{node.parent}{os.pathsep}{os.environ['PATH']}"


def _run(argv, node):
    environment = os.environ | {"PATH": _path_with(node)}
    if subprocess.run(argv, env=environment, stdout=sys.stderr, check=False).returncode:
        sys.exit(f"`{Path(argv[0]).name}` failed, as shown above. Fix that, and run this again.")


if __name__ == "__main__":
    print(install())
