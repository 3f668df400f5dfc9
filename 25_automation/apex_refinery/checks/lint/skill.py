"""Linting one skill: its main file, its playbook, the files beside them, and its case files."""

import os
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pkgutil import resolve_name

from apex_refinery.agents.interface import Level
from apex_refinery.checks.lint import rules, suppressions
from apex_refinery.checks.lint.case_files import check_own_case_files
from apex_refinery.checks.lint.config import LintSettings
from apex_refinery.checks.lint.discovery import LintTarget, linked_skill_file
from apex_refinery.checks.lint.folders import ENTRY, FolderContents, IgnoredPaths, unchecked
from apex_refinery.checks.lint.front_matter import FrontMatter, check_fields, read_front_matter, yaml_finding
from apex_refinery.checks.lint.hazards import check_hazards
from apex_refinery.checks.lint.links import check_links
from apex_refinery.checks.lint.mentions import check_mentions
from apex_refinery.checks.lint.scanned_file import (
    MainFile,
    ScannedFile,
    quoted,
    read_main_file,
    read_other_file,
)
from apex_refinery.checks.lint.script_calls import check_script_calls
from apex_refinery.checks.lint.substitutions import check_substitutions
from apex_refinery.common import limits, yaml_io
from apex_refinery.common.errors import OverLimit, Unreadable
from apex_refinery.common.findings import Finding
from apex_refinery.common.paths import ancestors
from apex_refinery.common.similarity import words
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import Utf32Text
from apex_refinery.repository.subjects.skill_kinds import PLAYBOOK_SUFFIX

_BYTES_PER_TOKEN = 4
_MARKDOWN = (".md", ".mdx", ".markdown")
_BINARY = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico", ".pdf", ".ttf", ".otf", ".woff2", ".zip", ".gz")


class SkillSummary(Struct):
    """What the rules that compare skills need. `words` is sorted and joined, so that it pickles quickly."""

    path: str
    name: str
    name_line: int
    words: str
    description_line: int


class SkillResult(Struct):
    findings: list[Finding]
    levels: Mapping[str, Level]
    summary: SkillSummary | None = None
    nested: Sequence[str] = ()


# Its last argument says whether to run the subject's own tests.
Linter = Callable[[LintTarget, IgnoredPaths, bool], SkillResult]
_linter: Callable[[str], Linter] = cache(resolve_name)


def lint_skill(target: LintTarget, ignored: IgnoredPaths, *, run_tests: bool = False) -> SkillResult:
    return _linter(target.linter)(target, ignored, run_tests)


def lint_skill_folder(target: LintTarget, ignored: IgnoredPaths, run_tests: bool) -> SkillResult:
    listing = FolderContents(posixpath.dirname(target.entry))
    # If the user names an ignored skill, all of its files are linted.
    is_ignored = target.real_prefix + target.entry[len(listing.prefix) :] in ignored
    listing.fill(target.real_prefix, () if is_ignored else ignored)
    source = read_main_file(_name_on_disk(target.entry, listing))
    header, findings = _front_matter(source, required=True)
    folder_name = _folder_name(target)
    name = _stated_name(header) or folder_name
    settings = target.config.settings_for(target.entry, (name, folder_name))
    findings += _skill_file(source, header, listing, folder_name, settings)
    others = [*_check_other_files(listing, source.page.path), *check_own_case_files(listing)]
    if run_tests:
        from apex_refinery.checks.lint.skill_tests import run_skill_tests

        others += run_skill_tests(listing, settings.test_timeout)
    graded, levels = _graded(source, settings, findings, others)
    if any(it.rule == rules.NAME_FORMAT.name for it in graded):
        # Its remedy covers the folder's name too, so a second warning would add nothing.
        graded = [it for it in graded if (it.rule, it.severity) != (rules.NAME_MISMATCH.name, "warning")]
    return SkillResult(graded, levels, _summary(header, name), listing.nested)


def lint_instruction_file(target: LintTarget, ignored: IgnoredPaths, run_tests: bool) -> SkillResult:
    source, stem = read_main_file(target.entry), _stem(target.entry)
    header, findings = _front_matter(source, required=False)
    settings = target.config.settings_for(target.entry, (_stated_name(header) or stem, stem))
    beside = FolderContents(posixpath.dirname(target.entry))
    findings += _check_instructions(source, header.body_start, beside, settings, is_entry=False)
    return SkillResult(*_graded(source, settings, findings, []))


def lint_apex_skill(target: LintTarget, ignored: IgnoredPaths, run_tests: bool) -> SkillResult:
    source = read_main_file(target.entry)
    settings = target.config.settings_for(target.entry, (_stem(target.entry),))
    return SkillResult(*_graded(source, settings, *_apex_skill(source, settings)))


def _graded(
    source: MainFile, settings: LintSettings, own: list[Finding], others: list[Finding]
) -> tuple[list[Finding], Mapping[str, Level]]:
    """Applies the settings, and the comments in the main file, to its `own` findings and the `others`."""
    comments = list(suppressions.comments_in(source.page))
    levels = suppressions.levels_for(settings, comments)
    findings = suppressions.without_silenced(source.page, own, comments) + others
    return list(suppressions.apply_levels(findings, levels)), levels


def _name_on_disk(entry: str, listing: FolderContents) -> str:
    """The name on disk: on a case-insensitive file system, `SKILL.md` opens `skill.md` too."""
    if not listing.files or entry[len(listing.prefix) :] in listing.files:
        return entry
    return listing.prefix + (listing.other_case(ENTRY) or posixpath.basename(entry))


def _stem(file: str) -> str:
    return posixpath.splitext(posixpath.basename(file))[0]


def _stated_name(header: FrontMatter) -> str | None:
    return name if isinstance(name := header.values.get("name"), str) else None


def _folder_name(target: LintTarget) -> str:
    name = target.entry.rpartition("/")[0].rpartition("/")[2]
    return name if name not in ("", ".", "..") else os.path.basename(target.real_prefix.rstrip("/"))


def _front_matter(source: MainFile, *, required: bool) -> tuple[FrontMatter, list[Finding]]:
    if source.text is None:
        return FrontMatter(source.page.path, {}), list(source.findings)
    header, findings = read_front_matter(source.page.path, source.text, required=required)
    # With no front matter to hide, a byte-order mark does no harm.
    harmless = rules.BYTE_ORDER_MARK.name if not (required or header.yaml) else None
    return header, [found for found in source.findings if found.rule != harmless] + findings


def _skill_file(
    source: MainFile, header: FrontMatter, listing: FolderContents, folder_name: str, settings: LintSettings
) -> Iterator[Finding]:
    if not source.page.path.endswith(ENTRY):
        message = f"The file is called {quoted(posixpath.basename(source.page.path))}, not `SKILL.md`."
        yield rules.FILE_NAME_CASE.at(source.page.path, message, 1)
    if ENTRY in listing.links:
        yield from linked_skill_file(source.page.path)
    yield from check_fields(header, folder_name, settings.profile)
    if settings.profile == "spec":
        from apex_refinery.checks.lint.spec_validator import check_against_validator

        yield from check_against_validator(header)
    yield from _check_instructions(source, header.body_start, listing, settings, is_entry=True)
    yield from source.page.capped(check_mentions(source.page, listing))
    yield from source.page.capped(check_substitutions(source.page, header))
    yield from source.page.capped(check_script_calls(source.page, listing))


def _apex_skill(source: MainFile, settings: LintSettings) -> tuple[list[Finding], list[Finding]]:
    """The findings in the definition, and those in the playbook. Apex reads both in any Unicode form."""
    if source.text is None:
        return source.findings, []
    path, findings = _find_playbook(source.page.path, source.text)
    findings += [*check_hazards(source.page, is_prose=False), *_undecodable(source)]
    if path is None:
        return findings, []
    playbook = read_main_file(path)
    beside = FolderContents(posixpath.dirname(path))
    in_playbook = _check_instructions(playbook, 0, beside, settings, is_entry=False)
    return findings, _apply_comments(playbook.page, [*_undecodable(playbook), *in_playbook])


def _undecodable(source: MainFile) -> list[Finding]:
    return source.findings if source.text is None or "\ufffd" in source.text else []


def _summary(header: FrontMatter, name: str) -> SkillSummary:
    description = header.values.get("description")
    content = " ".join(sorted(words(description))) if isinstance(description, str) else ""
    return SkillSummary(header.path, name, header.line_of("name"), content, header.line_of("description"))


def _find_playbook(entry: str, text: str) -> tuple[str | None, list[Finding]]:
    """The playbook's path, and what is wrong with the definition in `text`."""
    beside = posixpath.splitext(entry)[0] + PLAYBOOK_SUFFIX
    usual = beside if os.path.lexists(beside) else None
    if len(text) > limits.SKILL_YAML_BYTES:
        message = f"The YAML passes the limit of {limits.SKILL_YAML_BYTES:,} characters."
        return usual, [rules.OVER_LIMIT.at(entry, message, 1)]
    try:
        definition = yaml_io.load(text)
    except Unreadable as error:
        return usual, [yaml_finding(entry, error)]
    if not isinstance(definition, dict):
        return usual, [rules.INVALID_YAML.at(entry, "The file is not `key: value` lines.", 1)]
    named = definition.get("playbook")
    if isinstance(named, str) and named.strip() and "\n" not in named:
        if found := _resolve_playbook(entry, named.replace("\\", "/")):
            return found, []
        message = f"The playbook {quoted(posixpath.basename(named))} is not there."
        return usual, [rules.MISSING_PLAYBOOK.at(entry, message, yaml_io.line_of(text, ["playbook"]))]
    # Some trees write the steps in the YAML itself.
    if usual or named or definition.get("steps"):
        return usual, []
    return None, [rules.MISSING_PLAYBOOK.at(entry, "It names no playbook, and none lies beside it.", 1)]


def _resolve_playbook(entry: str, named: str) -> str | None:
    """The path is relative to the root of the Apex tree, which may lie anywhere above or have moved."""
    folder = posixpath.dirname(entry)
    candidates = [posixpath.join(folder, posixpath.basename(named))]
    if not os.path.isabs(named) and ".." not in named.split("/"):
        levels = range(len(list(ancestors(folder or "."))))
        candidates += [posixpath.normpath(posixpath.join(folder, "../" * up, named)) for up in levels]
    return next(filter(os.path.isfile, candidates), None)


def _check_instructions(
    source: MainFile, body_start: int, listing: FolderContents, settings: LintSettings, *, is_entry: bool
) -> Iterator[Finding]:
    if source.text is None:
        return
    page = source.page
    lines, tokens = page.data.count(b"\n"), len(page.data) // _BYTES_PER_TOKEN
    # Rounded before it is compared, or the message could give the same number twice.
    tokens = round(tokens, -2) if tokens > 1000 else tokens
    if lines > settings.max_lines:
        message = f"It has {lines:,} lines, against {settings.max_lines:,} advised."
        yield rules.LONG_SKILL.at(page.path, message, 1)
    elif tokens > settings.max_tokens:
        message = f"It has about {tokens:,} tokens, against {settings.max_tokens:,} advised."
        yield rules.LONG_SKILL.at(page.path, message, 1)
    elif (body_start or not is_entry) and not source.text[body_start:].strip():
        yield rules.EMPTY_BODY.at(page.path, "There are no instructions in it.", max(lines, 1))
    yield from _text_rules(page, listing, is_entry=is_entry)


def _text_rules(page: ScannedFile, listing: FolderContents, *, is_entry: bool) -> list[Finding]:
    links = check_links(page, listing, is_entry=is_entry)
    return [*page.capped(links), *check_hazards(page, is_prose=True)]


def _check_other_files(listing: FolderContents, entry: str) -> list[Finding]:
    findings = [problem for problem in listing.problems if problem.path != entry]
    for file in listing.files:
        if listing.prefix + file != entry and not file.endswith(_BINARY):
            findings += _other_file(listing.prefix + file, listing)
    return findings


def _other_file(path: str, listing: FolderContents) -> list[Finding]:
    is_markdown = path.endswith(_MARKDOWN)
    try:
        page = read_other_file(path)
    except OSError as error:
        return [unchecked(path, error)]
    except Unreadable as error:
        is_large_text = isinstance(error, OverLimit) and _opens_as_text(path)
        is_text = is_markdown or is_large_text or isinstance(error, Utf32Text)
        return [rules.UNCHECKED_PATH.at(path, f"It was not checked: {error.reason}.")] if is_text else []
    if is_markdown:
        return _apply_comments(page, _text_rules(page, listing, is_entry=False))
    return [] if b"\0" in page.data[:1024] else _apply_comments(page, check_hazards(page, is_prose=False))


def _opens_as_text(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return b"\0" not in file.read(1024)
    return True


def _apply_comments(page: ScannedFile, findings: list[Finding]) -> list[Finding]:
    if not findings and not page.limits_reached:
        return []
    return suppressions.without_silenced(page, findings, list(suppressions.comments_in(page)))
