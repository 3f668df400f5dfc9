"""Install the pinned peers outside the checkout: `python benchmarks/peers.py [--cache FOLDER]`.

Installing needs PyPI and npm. The peers call home by default, so run them with no network.
"""

import argparse
import subprocess
import tempfile
import venv
from pathlib import Path

FROM_PYPI = {"agnix": "0.59.3", "skills-ref": "0.1.1"}
FROM_NPM = {"skill-check": "1.2.0"}
VERSIONS = FROM_PYPI | FROM_NPM
DEFAULT_CACHE = Path(tempfile.gettempdir()) / "apex-benchmark-peers"

# Its command takes one skill, and a process for each would only measure Python's start-up.
_SKILLS_REF_LOOP = """
from pathlib import Path
from skills_ref import validate
for entry in Path().glob("copy-*/**/SKILL.md"):
    print(entry, validate(entry.parent))
"""


def install(cache: Path) -> None:
    if is_installed(cache):
        return
    venv.create(cache / "python", with_pip=True)
    pins = [f"{name}=={version}" for name, version in FROM_PYPI.items()]
    subprocess.run([cache / "python/bin/python", "-m", "pip", "install", "--quiet", *pins], check=True)
    pins = [f"{name}@{version}" for name, version in FROM_NPM.items()]
    subprocess.run(["npm", "install", "--silent", "--prefix", cache / "node", *pins], check=True)
    (cache / "installed").write_text(repr(VERSIONS))


def is_installed(cache: Path) -> bool:
    stamp = cache / "installed"
    return stamp.exists() and stamp.read_text() == repr(VERSIONS)


def commands(cache: Path) -> dict[str, list[str]]:
    """Each peer's command line, to run in a folder that `corpus.replicate` filled."""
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
    cache = parser.parse_args().cache.resolve()
    install(cache)
    print(f"Installed in {cache}: " + ", ".join(f"{name} {version}" for name, version in VERSIONS.items()))


if __name__ == "__main__":
    main()
