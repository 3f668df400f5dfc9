"""Where a skill's cases lie: in the skill, in its plugin, in a parallel tree, or where a setting points."""

import glob
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from apex_refinery.common import limits
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.globs import glob_matcher
from apex_refinery.common.text import read_bytes, read_text

CASE_FOLDER_FILES = ("case.yaml", "prompt.md")
_IN_SKILL = (
    "cases.y*ml",
    "evals.json",
    "promptfooconfig.y*ml",
    "promptfooconfig.json",
    "eval.y*ml",
    "trigger_tests.y*ml",
)
_IN_TESTS = (*_IN_SKILL, "routing.json")
_IN_EVALS = (*_IN_TESTS, "*trigger*.json", "eval_set.json", "eval_queries.json", "cases.csv", "tests.csv")
_IN_EVALS_TOO = ("evals.jsonl", "evals.y*ml", "*.eval.y*ml")
_DATA = ("*.json", "*.jsonl", "*.yaml", "*.yml", "*.csv", "*.tsv")
# What these hold is input or output, even if it looks like cases.
_NO_GROUPS = re.compile(r"\..*|files|fixtures?|mocks?|mock-.*|.*results?|outputs?|.*workspace|node_modules")
_GROUP_DEPTH = 5
_NAMES_A_SKILL = re.compile(r"(?m)^[\s-]*(?:input_match|tags):.*|^/\S+")


def is_case_material(name: str) -> bool:
    """Whether a file of a skill holds checks or answers, which the subject must never be given."""
    folder, _, file = name.rpartition("/")
    return name.startswith("evals/") or _matches(file, {"": _IN_SKILL, "tests": _IN_TESTS}.get(folder, ()))


def case_material(names: Iterable[str]) -> set[str]:
    """Like `is_case_material`, and also the tasks and graders that go with an `eval.yaml`."""
    names = set(names)
    specs = [folder for folder in ("", "tests/") if {f"{folder}eval.yaml", f"{folder}eval.yml"} & names]
    beside = tuple(f"{folder}{part}/" for folder in specs for part in ("tasks", "graders"))
    return {name for name in names if is_case_material(name) or name.startswith(beside)}


def is_named_for_cases(name: str) -> bool:
    """If such a file cannot be read, that is reported. Any other may simply be no case file."""
    return _matches(name, (*_IN_EVALS, *_IN_EVALS_TOO, "*[-_.]evals.json")) and "result" not in name


def is_case_folder(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in CASE_FOLDER_FILES)


def own_case_files(skill_folder: Path) -> list[Path]:
    """The files and case folders inside the skill."""
    beside = _named(skill_folder, _IN_SKILL) + _named(skill_folder / "tests", _IN_TESTS)
    return beside + suite_in(skill_folder / "evals")


def case_files(root: Path, prefix: str, name: str) -> list[Path]:
    """All that serve the skill at `root / prefix`, which calls itself `name`."""
    found = own_case_files(root / prefix)
    if plugin := _plugin_of(root, prefix):
        found += _share_of(plugin_evals(plugin), {name.rpartition(":")[2], (root / prefix).name}, plugin)
    folders = parallel_folders(prefix, lambda tree: os.path.isdir(os.path.join(root, tree)))
    found += (it for folder in folders for it in parallel_suite(root, folder))
    return list(dict.fromkeys(found))


def parallel_suite(root: Path, folder: str) -> list[Path]:
    """A folder of tests holds much else, so there a file's name must say that it holds cases."""
    is_tests = "evals" not in folder.split("/")
    return [
        it for it in suite_in(root / folder) if not is_tests or it.is_dir() or is_named_for_cases(it.name)
    ]


def parallel_folders(prefix: str, has_tree: Callable[[str], bool] | None = None) -> list[str]:
    """Such as `tests/PLUGIN/SKILL/` and `evals/SKILL/`, in any folder above the skill.

    `has_tree` says whether a `tests/` or `evals/` exists. Without it, all are taken to.
    """
    *above, skill = prefix.rstrip("/").split("/")
    plugin = [above[-2]] if len(above) > 1 and above[-1] == "skills" else above[-1:]
    tails = dict.fromkeys("/".join((*middle, skill)) for middle in (plugin, [], ["skills"]))
    tops = ["".join(f"{part}/" for part in above[:end]) for end in range(len(above) + 1)]
    trees = filter(has_tree, (top + tree for top in tops for tree in ("tests/", "evals/")))
    folders = (f"{tree}{tail}/" for tree in trees for tail in tails)
    return [folder for folder in folders if skill and folder != prefix]


def suite_folders(prefix: str) -> list[str]:
    """The folders that discovery looks into, unless a manifest or a setting names another."""
    parts = prefix.split("/")[:-1]
    tops = ["".join(f"{part}/" for part in parts[:end]) for end in range(len(parts))]
    return [
        prefix,
        *(top + name for top in tops for name in ("evals/", ".claude-plugin/")),
        *parallel_folders(prefix),
    ]


def places_for(
    setting: Mapping[str, str | list[str]], name: str, path: str, own_name: str
) -> dict[str, bool]:
    """The paths and globs that `skills.cases` gives one skill, each with whether it must exist.

    `own_name` is that of the skill's folder or file. It fills in `{skill}`, and such a place need not exist.
    """
    places = {}
    for skills, written in setting.items():
        if any(map(glob_matcher([skills]).match, (name, path))):
            for place in [written] if isinstance(written, str) else written:
                places[place.replace("{skill}", own_name)] = "{skill}" not in place
    return places


def files_in_places(root: Path, places: Mapping[str, bool]) -> list[Path]:
    """What the places name. One that must exist is listed even if it does not, so that it gets reported."""
    return [
        path
        for place, must_exist in places.items()
        for path in configured_files(root, place) or ([root / place] if must_exist else [])
    ]


def configured_files(root: Path, pattern: str) -> list[Path]:
    """What a path or glob from `root` names. A folder stands for the suite in it."""
    is_glob = re.search(r"[*?[]", pattern) and not os.path.isabs(pattern)
    paths = (
        [root / it for it in sorted(glob.glob(pattern, root_dir=root, recursive=True))]
        if is_glob
        else [root / pattern]
    )
    return [
        it for path in paths if os.path.lexists(path) for it in (suite_in(path) if path.is_dir() else [path])
    ]


def suite_in(folder: Path, depth: int = 0) -> list[Path]:
    """The files that may hold cases, and the case folders, in a folder and its group folders."""
    if is_case_folder(folder):
        return [folder]
    found = [it for it in _named(folder, _DATA) if not it.is_dir() and not it.name.startswith(".")]
    # A configuration reads the files beside it itself, and deeper folders hold fixtures too.
    has_configuration = any(it.name.startswith("promptfooconfig.") for it in found)
    if depth or has_configuration:
        found = [
            it
            for it in found
            if is_named_for_cases(it.name) and not (has_configuration and it.suffix == ".csv")
        ]
    for inner in _named(folder, ("*",)) if depth < _GROUP_DEPTH else ():
        is_group = inner.is_dir() and not (
            _NO_GROUPS.fullmatch(inner.name) or os.path.exists(inner / "SKILL.md")
        )
        if is_group or (is_case_folder(inner) and not inner.name.startswith(".")):
            found += suite_in(inner, depth + 1)
    return found


def plugin_evals(plugin: Path) -> Path:
    with suppress(OSError, Unreadable):
        return plugin / evals_folder(
            read_bytes(plugin / ".claude-plugin/plugin.json", limits.TEXT_FILE_BYTES)
        )
    return plugin / "evals"


def evals_folder(manifest: bytes) -> str:
    """As Claude Code does, it falls back on `evals` if the manifest names no usable folder."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        named = json.loads(manifest)["experimental"]["evals"]
        if named.strip("./") and not os.path.isabs(named) and ".." not in named.split("/"):
            return str(named).removeprefix("./")
    return "evals"


def _plugin_of(root: Path, prefix: str) -> Path | None:
    """The nearest folder with a plugin's manifest, or else the one that holds `skills/`."""
    above = [root / folder for folder in Path(prefix).parents]
    with_manifest = (
        it for it in (root / prefix, *above) if os.path.isfile(it / ".claude-plugin/plugin.json")
    )
    holder = above[1] if len(above) > 1 and above[0].name == "skills" else None
    return holder or next(with_manifest, None)


def _share_of(evals: Path, own: set[str], plugin: Path) -> Iterator[Path]:
    """A plugin's case serves the skills that it names, and every skill if it names none."""
    if not os.path.isdir(evals):
        return
    skills = own | {it.name for it in _named(plugin / "skills", ("*",)) if os.path.isfile(it / "SKILL.md")}
    for path in suite_in(evals):
        parts = [part.partition(".")[0] for part in path.relative_to(evals).parts]
        named = (
            skills.intersection(parts) or _skills_in(_naming_lines(path), skills) or _by_start(parts, skills)
        )
        # Another suite's folder, such as that of a skill which lies elsewhere, serves no skill here.
        if named & own or not (named or (len(parts) > 1 and not path.is_dir())):
            yield path


def _naming_lines(case: Path) -> str:
    lines: list[str] = []
    for file in (*_named(case, CASE_FOLDER_FILES), *_named(case / "graders", ("*.md",))):
        with suppress(OSError, Unreadable):
            lines += _NAMES_A_SKILL.findall(read_text(file))
    return "\n".join(lines)


def _skills_in(text: str, skills: set[str]) -> set[str]:
    # In `plugin:skill`, the plugin may bear a skill's name.
    return skills.intersection(re.findall(r"(?<![\w-])[\w-]++(?!:)", re.sub(r"\\[bsw]", " ", text)))


def _by_start(parts: Sequence[str], skills: set[str]) -> set[str]:
    """The longest name with which a folder's own begins, as in `review-empty-diff`."""
    starts = [skill for skill in skills for part in parts if part.startswith((f"{skill}-", f"{skill}_"))]
    return {max(starts, key=len)} if starts else set()


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _named(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return []
    return [folder / name for name in names if _matches(name, patterns)]
