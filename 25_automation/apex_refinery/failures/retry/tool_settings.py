"""The settings of compilers, linters and test runners, sorted into strict and loose ones."""

import configparser
import re
import tomllib
from collections.abc import Iterator
from posixpath import basename

from apex_refinery.common import yaml_io
from apex_refinery.common.errors import Unreadable

_TOOLS = (
    r"mypy|pyright|ruff|flake8|pylint|pycodestyle|pytest|coverage|import-?linter|bandit|eslint|tsconfig|biome"
    r"|jest|vitest|golangci|clippy|lints|rubocop|phpstan|clang-tidy"
)
# In a tool's own file, every setting counts. In a shared file, only those in a tool's section do.
_OWN_FILE = re.compile(
    rf"\.?(?:{_TOOLS})(?:rc|config)?(?:\.[\w.]*(?:ini|toml|jsonc?|ya?ml|[cm]?[jt]s))?"
).fullmatch
_SHARED_FILE = re.compile(r"pyproject\.toml|Cargo\.toml|setup\.cfg|tox\.ini|package\.json").fullmatch
_BUILD_FILE = re.compile(
    r"(?:GNU)?[Mm]akefile|.*\.(?:mk|cmake|gradle|kts|csproj)|CMakeLists\.txt|meson\.build|[Jj]ustfile"
    r"|pom\.xml|config\.toml|(?:lib|main)\.rs|build\.sh"
).fullmatch
_IGNORE_FILE = re.compile(rf"\.(?:{_TOOLS}|prettier|stylelint|markdownlint|semgrep)ignore").fullmatch
_NAMED_FILE = re.compile(
    r"""(?<!\S)(?:@|(?:-[cp]|--(?:config[\w-]*|project|rcfile))[ =]+)["']?([^\s"';&|]+)"""
)
_STRICT_FLAG = re.compile(
    r"(?<![\w-])(?:-W ?(?!no-|ignore|[lap],)[a-z][\w=+-]*|-pedantic[\w-]*|-fsanitize=[\w,]+|/W[X4]|-Xlint\S*"
    r"|-D ?(?:warnings|clippy::\w+)|--(?:strict|disallow|warn)[\w-]*|--max-warnings[ =]\d+"
    r"|(?i:werror\W{1,3}true|WarningsAsErrors\W{1,4}true|WARNING_AS_ERROR ON))|#!\[(?:deny|forbid)\(.*"
)
_LOOSE_FLAG = re.compile(
    r"(?<![\w-])(?:-Wno-[\w=+-]+|-W ?ignore|-fpermissive|-A ?(?:warnings|clippy::\w+)|--exit-zero)"
    r"|(?m:FLAGS.* -w(?!\S))"
)
_LOOSE_KEY = re.compile(r"(?i)ignore|exclude|skip|disable|omit|suppress|(?<!dis)allow").search
_SWITCHED_OFF = re.compile(r"(?i)off|false|0|none|allow|warn|skip|silent|ignore(?::.*)?").fullmatch
# A maximum counts as loose, because it replaces the tool's default, which is usually stricter.
_MAXIMUM = re.compile(r"(?i)max|length|complexity").search
# These say where things are, or how to print them. Repairing a project's set-up has to change them.
_SET_UP = re.compile(
    r"(?i)path|dir$|url|plugins|markers|mapper|alias|setup|environment|transform|preset|module|target|version"
    r"|^(?:lib|types|jsx|src|addopts|asyncio.*|log.*|.*map|declaration|no-?emit|verbose|globals|parser.*)$"
).search
_PAIR = re.compile(r"""([\w@/-]+)["']?\s*:\s*(\[[^\]{]*|[^,\n{}]+)""")


def is_named_as_settings(path: str, command: str) -> bool:
    """Whether the command passes this file as its settings, as in `mypy --config-file types.ini`."""
    return basename(path) in command and basename(path) in map(basename, _NAMED_FILE.findall(command))


def holds_settings(path: str) -> bool:
    name = basename(path)
    return bool(_OWN_FILE(name) or _SHARED_FILE(name) or _BUILD_FILE(name) or _IGNORE_FILE(name))


def settings_in(path: str, text: str, *, is_named: bool) -> tuple[list[str], list[str]]:
    """The strict settings, which must stay, and the loose ones, of which none may be added."""
    name = basename(path)
    text = re.sub(r"(?m)(?:^|\s)(?:#(?!!)|//).*", "", text.removeprefix("\ufeff"))
    if _IGNORE_FILE(name):
        return [], [f"{name} {pattern}" for pattern in text.split() if not pattern.startswith("!")]
    is_own = _OWN_FILE(name) or (is_named and not _SHARED_FILE(name))
    strict, loose = _STRICT_FLAG.findall(text), _LOOSE_FLAG.findall(text)
    for keys, value in _pairs(name, text) if is_own or _SHARED_FILE(name) else ():
        setting, has_loose_key = f"{'.'.join(keys)}={value}", any(map(_LOOSE_KEY, keys[-2:]))
        if keys[0] == "scripts" and re.match(r"lint|(?:type-?)?check|verify", keys[-1]):
            strict.append(setting)
        if not (is_own or re.search(_TOOLS, ".".join(keys[:2]))) or _is_not_a_setting(keys):
            continue
        if not has_loose_key and _SET_UP(keys[-1]):
            continue
        # `ignore_errors = false` is strict, and `strict = false` is loose.
        if has_loose_key != bool(_SWITCHED_OFF(value)) or _MAXIMUM(keys[-1]):
            loose.append(setting)
        else:
            strict.append(setting)
    return strict, loose


def _is_not_a_setting(keys: tuple[str, ...]) -> bool:
    """A tool's name also occurs among dependencies and scripts."""
    return keys[0] == "scripts" or "dependenc" in keys[0].lower()


def _pairs(name: str, text: str) -> Iterator[tuple[tuple[str, ...], str]]:
    """A list gives one pair for each item, so that its order and layout do not count."""
    try:
        yield from _flattened((), _parsed(name, text))
    except (ValueError, configparser.Error, Unreadable, RecursionError):
        return


def _parsed(name: str, text: str) -> object:
    if name.endswith(".toml"):
        return tomllib.loads(text)
    if name.endswith((".yaml", ".yml", "package.json", "clang-tidy")):
        return yaml_io.load(text.expandtabs(2))
    if re.search(r"\.(?:jsonc?|[cm]?[jt]s)$|eslintrc$", name):  # These may hold code, or trailing commas.
        return [{key: re.findall(r"[^\s\[,\"']+", value)} for key, value in _PAIR.findall(text)]
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return {it: {key: re.findall(r"[^\s,]+", value) for key, value in parser[it].items()} for it in parser}


def _flattened(keys: tuple[str, ...], value: object) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened((*keys, str(key)), item)
    elif isinstance(value, list):
        for item in value:
            yield from _flattened(keys, item)
    elif keys:
        yield keys, str(value).lower()
