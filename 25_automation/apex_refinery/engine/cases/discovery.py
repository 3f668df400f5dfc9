"""Where a skill keeps its own cases."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

_IN_SKILL = ("cases.yaml", "cases.yml", "evals.json", "promptfooconfig.y*ml")
_IN_TESTS = ("routing.json", "cases.yaml", "cases.yml")
_IN_EVALS = (*_IN_SKILL, "routing.json", "*trigger*.json", "eval_set.json", "cases.csv", "tests.csv")
CASE_FOLDER_FILES = ("case.yaml", "prompt.md")


def is_case_material(name: str) -> bool:
    """Whether a file of a skill holds checks or answers, which the subject must never be given."""
    folder, _, file = name.rpartition("/")
    patterns = {"": _IN_SKILL, "tests": _IN_TESTS}.get(folder, ())
    return name.startswith("evals/") or any(fnmatchcase(file, pattern) for pattern in patterns)


def own_case_files(skill_folder: Path) -> list[Path]:
    """Files and folders for `read_all`: the skill's own, and its plugin's `evals/evals.json`."""
    evals = skill_folder / "evals"
    found = (
        _named(skill_folder, _IN_SKILL) + _named(skill_folder / "tests", _IN_TESTS) + _named(evals, _IN_EVALS)
    )
    if any(path.match("promptfooconfig.*") for path in found):
        # The configuration reads its own CSV files, with the prompt that they need.
        found = [path for path in found if path.suffix != ".csv"]
    found += [folder for folder in _named(evals, ("*",)) if _named(folder, CASE_FOLDER_FILES)]
    plugin = Path(os.path.abspath(skill_folder)).parent
    return found + (_named(plugin.parent / "evals", ("evals.json",)) if plugin.name == "skills" else [])


def suite_folders(skill_prefix: str) -> list[str]:
    """The folders in which a skill's cases may lie. Like `skill_prefix`, each is empty or ends in a slash."""
    plugin, found, _ = f"/{skill_prefix}".rpartition("/skills/")
    return [skill_prefix, *([f"{plugin}/evals/"[1:]] if found else [])]


def _named(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return []
    return [folder / name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]
