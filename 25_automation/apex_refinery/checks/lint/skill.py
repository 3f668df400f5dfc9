"""Every rule that looks at one skill alone."""

import os
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pkgutil import resolve_name

from apex_refinery.agents.interface import Level
from apex_refinery.checks.lint import rules, suppressions
from apex_refinery.checks.lint.case_files import check_case_files
from apex_refinery.checks.lint.config import LintSettings
from apex_refinery.checks.lint.content import apply_comments, capped, check_instructions, check_other_files
from apex_refinery.checks.lint.discovery import LintTarget
from apex_refinery.checks.lint.fields import check_fields
from apex_refinery.checks.lint.folders import ENTRY, FolderContents
from apex_refinery.checks.lint.front_matter import FrontMatter, read_front_matter
from apex_refinery.checks.lint.ignored import IgnoredPaths
from apex_refinery.checks.lint.links import check_mentions
from apex_refinery.checks.lint.scanned_file import MainFile, quoted, read_main_file
from apex_refinery.checks.lint.secrets import check_secrets
from apex_refinery.common.findings import Finding
from apex_refinery.common.similarity import words
from apex_refinery.common.structs import Struct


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
    others = [*check_other_files(listing, source.page.path), *check_case_files(listing)]
    if run_tests:
        from apex_refinery.checks.lint.skill_tests import run_skill_tests

        others += run_skill_tests(listing, settings.test_timeout)
    return SkillResult(*_graded(source, settings, findings, others), _summary(header, name), listing.nested)


def lint_instruction_file(target: LintTarget, ignored: IgnoredPaths, run_tests: bool) -> SkillResult:
    source, stem = read_main_file(target.entry), _stem(target.entry)
    header, findings = _front_matter(source, required=False)
    settings = target.config.settings_for(target.entry, (_stated_name(header) or stem, stem))
    beside = FolderContents(posixpath.dirname(target.entry))
    findings += check_instructions(source, header.body_start, beside, settings, is_entry=False)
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
    yield from check_fields(header, folder_name, settings.profile)
    yield from check_instructions(source, header.body_start, listing, settings, is_entry=True)
    yield from capped(source.page, check_mentions(source.page, listing))


def _apex_skill(source: MainFile, settings: LintSettings) -> tuple[list[Finding], list[Finding]]:
    """The findings in the definition, and those in the playbook. Apex reads both in any Unicode form."""
    from apex_refinery.checks.lint.playbooks import find_playbook

    if source.text is None:
        return source.findings, []
    path, findings = find_playbook(source.page.path, source.text)
    findings += [*capped(source.page, check_secrets(source.page)), *_undecodable(source)]
    if path is None:
        return findings, []
    playbook = read_main_file(path)
    beside = FolderContents(posixpath.dirname(path))
    in_playbook = [
        *_undecodable(playbook),
        *check_instructions(playbook, 0, beside, settings, is_entry=False),
    ]
    return findings, apply_comments(playbook.page, in_playbook)


def _undecodable(source: MainFile) -> list[Finding]:
    return source.findings if source.text is None or "\ufffd" in source.text else []


def _summary(header: FrontMatter, name: str) -> SkillSummary:
    description = header.values.get("description")
    content = " ".join(sorted(words(description))) if isinstance(description, str) else ""
    return SkillSummary(header.path, name, header.line_of("name"), content, header.line_of("description"))
