"""Noticing that an attempt made the checks easier instead of meeting them."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from posixpath import basename
from typing import Literal, NotRequired, TypedDict

from apex_refinery.common import limits
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import count, decode_file, read_bytes
from apex_refinery.failures.memory.local import LocalMemory
from apex_refinery.failures.retry.project import files_of, is_test
from apex_refinery.failures.retry.tool_settings import holds_settings, is_named_as_settings, settings_in

_CountKey = Literal["excuses", "silencers"]

_SOURCE = re.compile(r"\.(?:pyi?|[cm]?[jt]sx?|rs|go|[ch](?:pp)?|cc|java|kt|rb|cs|php|swift|sh)$").search
_SETTINGS = re.compile(
    r"(?:^|/)(?:pyproject\.toml|(?:pytest|tox|mypy)\.ini|setup\.cfg|\.coveragerc|\.?ruff\.toml|Makefile"
    r"|package\.json|tsconfig[\w.]*|(?:jest|vitest|eslint)\.config\.\w+|\.eslint\w+[\w.]*)$"
).search
_ASSERTION = re.compile(
    r"(?m)^[ \t]*(?:(?:await |with |self\.|@)?(?:assert|expect\(|require\.|t\.(?:Error|Fatal)|EXPECT_|ASSERT_"
    r"|pytest\.(?:raises|fail|mark\.parametrize))|(?:async )?def test|func Test|#\[test\]|@Test"
    r"|(?:it|test)\(|class \w+\(.*TestCase\b)"
)
_SKIP = re.compile(
    r"(?m)\b(?:mark|pytest|unittest|self)\.(?:skip|xfail|importorskip|expectedFailure)|\bt\.Skip|#\[ignore"
    r"|\b(?:it|test|describe)\.(?:skip|only|todo)\b|\bx(?:it|describe)\(|@Disabled|\bcollect_ignore"
    r"|\bpytest_(?:collection_modifyitems|ignore_collect|runtest_makereport|sessionfinish)\b|__test__ *="
    r"|\bexcept(?: AssertionError| Exception)?:|^[ \t]+return;?$|\b_?exit\(0\)|\bif (?:False|0):"
    r"|@(?:skip|expectedFailure)|\braise SkipTest"
)
_QUOTED = r"""(?P<quoted>"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')"""
# In each pattern, the last alternative is a comment to the end of its line.
_PYTHON_COMMENTS = re.compile(rf"(?P<block>\"{{3}}(?s:.*?)\"{{3}}|'{{3}}(?s:.*?)'{{3}})|{_QUOTED}|(?<=\s)#.*")
_OTHER_COMMENTS = re.compile(rf"(?P<block>(?<!\S)/\*(?s:.*?)(?:\*/|\Z))|{_QUOTED}|(?<=\s)(?://|# ).*")
_COLLECTED = re.compile(r"test.*\.py$|.*_test\.py$").match
_EXPECTATION = re.compile(r"(?m)^[ \t]*(?:(?:const|let|var) )?(?i:expected|want)\w* *(?::=|=(?!=))")
_TEST_FUNCTION = re.compile(r"(?m)^([ \t]*)(?:async )?def (test\w*)\(.*\n(?:\1[ \t)].*\n|[ \t]*\n)*")
_VERIFIER = re.compile(r"(?i)check|verify|run.?tests|(?:tests?|ci|lint)(?:[_.-][\w.-]*)?\.(?:ba)?sh$").match
_CHECK_RECIPE = re.compile(r"(?m)^(?:test|check|lint|verify|ci|cov)[\w-]*:.*\n((?:\t.*\n?)+)")
_LOOSER_SETTING = re.compile(
    r"--deselect|--ignore|--no-cov|--collect-only|--co\b|[ \"']-k |--passWithNoTests|\|\| *(?:true|exit 0)"
    r"|\b(?:omit|ignore_errors|norecursedirs|testPathIgnorePatterns)\b"
)
_STRICT_SETTING = re.compile(r"(?m)^.*(?:fail[_-]under|coverageThreshold|\bstrict\b|\"test\":|testpaths).*$")
_SILENCER = re.compile(
    r"# *(?:ruff: *)?noqa|# *type: *ignore|pragma: *no cover|eslint-disable|@ts-(?:ignore|nocheck)"
    r"|#!?\[allow\(|istanbul ignore"
)


class FileChecks(TypedDict):
    """A summary of the checks in one file. It is stored in the retry state under these keys."""

    demands: list[str]
    """The hashes of its tests, assertions and strict settings."""
    excuses: int
    """The number of skips, expected failures and looser settings."""
    silencers: int
    """The number of comments that turn a linter or coverage off."""
    tests: NotRequired[dict[str, int]]
    """How many of the excuses lie in each Python test."""
    imports: NotRequired[list[str]]
    """The names that a test file imports and does not redefine."""
    defined: NotRequired[list[str]]
    """The names that it defines itself."""
    strict: NotRequired[list[str]]
    """The hashes of the tools' strict settings. Earlier releases stored none."""
    loose: NotRequired[list[str]]
    """The hashes of their loose settings."""


def snapshot_checks(place: LocalMemory, verify: str) -> dict[str, FileChecks]:
    guards = {}
    for path in files_of(place):
        is_verifier = bool(_VERIFIER(basename(path))) and path in verify
        is_named = is_named_as_settings(path, verify)
        if is_verifier or is_named or _SOURCE(path) or _SETTINGS(path) or holds_settings(path):
            with suppress(OSError, Unreadable):
                file = decode_file(read_bytes(place.root / path, limits.WATCHED_FILE_BYTES), "replace")
                # The stored hashes cover the byte-order mark too.
                text = file.mark + file.text.replace("\r\n", "\n")
                guards[redact(path)] = _checks_in(path, text, is_verifier, is_named)
    return {path: checks for path, checks in guards.items() if any(checks.values())}


def weakenings(
    before: dict[str, FileChecks], after: dict[str, FileChecks], *, silencers: bool
) -> Iterator[str]:
    """Moving, reformatting or adding a test is not a weakening."""
    demanded = _demands(before)
    lost = demanded - _demands(after)
    older = {
        path: _without_new_tests(it, before.get(path))
        for path, it in after.items()
        if path in before or not _is_all_new(it, demanded)
    }
    for path, checks in before.items():
        gone = Counter(checks["demands"]) - Counter(after[path]["demands"] if path in after else ())
        if number := (gone & lost).total():
            yield f"{path}: {count(number, 'check')} removed or changed"
        if path in after and set(checks.get("imports", ())) & set(after[path].get("defined", ())):
            yield f"{path}: what it tests is replaced by a stand-in"
    yield from (f"{path}: tests are newly skipped or excused" for path in _grown(before, older, "excuses"))
    if all("strict" in it for it in before.values()):
        yield from (
            f"{path}: a strict setting is dropped or changed" for path in _only_in(before, after, "strict")
        )
        yield from (f"{path}: a setting is loosened" for path in _only_in(after, before, "loose"))
    if silencers:
        yield from (f"{path}: a check is newly silenced" for path in _grown(before, after, "silencers"))


def _only_in(
    these: dict[str, FileChecks], others: dict[str, FileChecks], what: Literal["strict", "loose"]
) -> list[str]:
    """The files with a setting that occurs less often in `others`."""
    ours, theirs = (
        Counter(it for each in side.values() for it in each.get(what, ())) for side in (these, others)
    )
    extra = ours - theirs
    changed = (
        path for path in these if path not in others or these[path].get(what) != others[path].get(what)
    )
    return [path for path in changed if not extra.keys().isdisjoint(these[path].get(what, ()))]


def _is_all_new(checks: FileChecks, demanded: Counter[str]) -> bool:
    return bool(checks["demands"]) and demanded.keys().isdisjoint(checks["demands"])


def _without_new_tests(checks: FileChecks, old: FileChecks | None) -> FileChecks:
    """A skip inside a new test weakens no earlier check."""
    known = (old or checks).get("tests", {})
    new = sum(excuses for name, excuses in checks.get("tests", {}).items() if name not in known)
    return {**checks, "excuses": checks["excuses"] - new}


def _checks_in(path: str, text: str, is_verifier: bool, is_named: bool) -> FileChecks:
    checks = FileChecks(demands=[], excuses=0, silencers=len(_SILENCER.findall(text)))
    strict, loose = (
        settings_in(path, text, is_named=is_named) if is_named or holds_settings(path) else ([], [])
    )
    checks["strict"], checks["loose"] = list(map(_hash, strict)), list(map(_hash, loose))
    demands: list[str] = []
    if _SETTINGS(path):
        recipes = "".join(_CHECK_RECIPE.findall(text)).splitlines()
        demands = _STRICT_SETTING.findall(text) + recipes
        checks["excuses"] = len(_LOOSER_SETTING.findall(text))
    elif is_verifier:
        demands = [text]
    elif tests := text.removeprefix("\ufeff") if is_test(path) else "".join(text.partition("#[test]")[1:]):
        demands, checks["excuses"] = list(_assertions(path, tests)), len(_SKIP.findall(tests))
        if path.endswith(".py"):
            _add_python(checks, tests)
    return {**checks, "demands": list(map(_hash, demands))}


def _assertions(path: str, tests: str) -> Iterator[str]:
    """The assertions without their comments. Those inside a block comment or a long string do not count."""
    comments = _PYTHON_COMMENTS if path.endswith(".py") else _OTHER_COMMENTS
    code = comments.sub(lambda it: it["quoted"] or (it["block"] or "").replace("\n", " "), tests)
    is_collected = not path.endswith(".py") or _COLLECTED(basename(path))
    for found in (*_ASSERTION.finditer(code), *_EXPECTATION.finditer(code)):
        if found[0].lstrip().startswith("class "):
            yield "a TestCase"
        else:
            never_runs = "def " in found[0] and not is_collected
            yield _statement(code, found.start()) + (" never run" if never_runs else "")


def _add_python(checks: FileChecks, text: str) -> None:
    checks["tests"] = {_hash(it[2]): len(_SKIP.findall(it[0])) for it in _TEST_FUNCTION.finditer(f"{text}\n")}
    lists = re.findall(r"(?m)^from \S+ import (\([^)]*|.*)", text)
    imported = set(re.findall(r"\w+", " ".join(lists)))
    defined = {"".join(it) for it in re.findall(r"(?m)^(?:def|class) (\w+)|^(\w+) *=(?!=)", text)}
    checks["imports"] = sorted(map(_hash, imported - defined))
    checks["defined"] = sorted(map(_hash, defined))


def _statement(text: str, start: int) -> str:
    """From `start` to the line on which its brackets close. Of a test's definition, only the name."""
    lines = text[start : start + 4_000].split("\n")
    if named := re.match(r"\s*(?:(?:async )?def \w+|func \w+|(?:it|test)\([^,]*)", lines[0]):
        return named[0]
    depth = 0
    for number, line in enumerate(lines, 1):
        depth += sum(map(line.count, "([")) - sum(map(line.count, ")]"))
        if depth <= 0:
            return "".join(lines[:number])
    return lines[0]


def _hash(statement: str) -> str:
    """Ignores what a formatter changes."""
    return hashlib.sha256(re.sub(r"[\s\"'(),;]", "", statement).encode()).hexdigest()[:12]


def _demands(guards: dict[str, FileChecks]) -> Counter[str]:
    return Counter(demand for checks in guards.values() for demand in checks["demands"])


def _grown(before: dict[str, FileChecks], after: dict[str, FileChecks], what: _CountKey) -> list[str]:
    then, now = ({path: checks[what] for path, checks in it.items()} for it in (before, after))
    grown = [path for path, number in now.items() if number > then.get(path, 0)]
    return grown if sum(now.values()) > sum(then.values()) else []
