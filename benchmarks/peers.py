"""Install the pinned peers outside the checkout: `python benchmarks/peers.py [--evals] [--cache FOLDER]`.

Installing needs PyPI and npm, and for `--evals` Node 22.22 or later.
The peers call home by default, so run them with no network.
"""

import argparse
import subprocess
import tempfile
import venv
from pathlib import Path
from typing import NamedTuple


class Peers(NamedTuple):
    """A group that is installed together."""

    name: str
    from_pypi: dict[str, str]
    from_npm: dict[str, str]

    def install(self, cache: Path) -> None:
        if self.is_installed(cache):
            return
        venv.create(cache / "python", with_pip=True)
        pins = [f"{name}=={version}" for name, version in self.from_pypi.items()]
        subprocess.run([cache / "python/bin/python", "-m", "pip", "install", "--quiet", *pins], check=True)
        pins = [f"{name}@{version}" for name, version in self.from_npm.items()]
        subprocess.run(["npm", "install", "--silent", "--prefix", cache / "node", *pins], check=True)
        (cache / self.name).write_text(repr(self))

    def is_installed(self, cache: Path) -> bool:
        stamp = cache / self.name
        return stamp.exists() and stamp.read_text() == repr(self)


LINTERS = Peers("linters", {"agnix": "0.59.3", "skills-ref": "0.1.1"}, {"skill-check": "1.2.0"})
EVALS = Peers("evals", {"inspect-ai": "0.3.298", "openai": "3.76.1"}, {"promptfoo": "0.126.0"})
VERSIONS = {**LINTERS.from_pypi, **LINTERS.from_npm, **EVALS.from_pypi, **EVALS.from_npm}
DEFAULT_CACHE = Path(tempfile.gettempdir()) / "apex-benchmark-peers"

# Its command takes one skill, and a process for each would only measure Python's start-up.
_SKILLS_REF_LOOP = """
from pathlib import Path
from skills_ref import validate
for entry in Path().glob("copy-*/**/SKILL.md"):
    print(entry, validate(entry.parent))
"""


def commands(cache: Path) -> dict[str, list[str]]:
    """Each linter's command line, to run in a folder that `corpus.replicate` filled."""
    skill_check = str(cache / "node/node_modules/.bin/skill-check")
    return {
        # By default it refuses a tree of more than 10,000 files.
        "agnix": [str(cache / "python/bin/agnix"), "--format", "json", "--max-files", "0", "."],
        "skill-check": [skill_check, "check", ".", "--no-security-scan", "--format", "json"],
        "skills-ref": [str(cache / "python/bin/python"), "-c", _SKILLS_REF_LOOP],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=DEFAULT_CACHE)
    parser.add_argument("--evals", action="store_true", help="the eval runners, and not the linters")
    arguments = parser.parse_args()
    (EVALS if arguments.evals else LINTERS).install(arguments.cache.resolve())
    print(f"Installed in {arguments.cache}")


if __name__ == "__main__":
    main()
