"""Every rule that looks at one skill alone."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from apex_refinery.base import limits
from apex_refinery.base.errors import Unreadable
from apex_refinery.base.findings import Finding
from apex_refinery.base.text import read_bytes
from apex_refinery.checks.lint import rules, silencing
from apex_refinery.checks.lint.config import Settings
from apex_refinery.checks.lint.destructive import check_commands
from apex_refinery.checks.lint.discovery import Target
from apex_refinery.checks.lint.fields import check_fields
from apex_refinery.checks.lint.folders import ENTRY, Listing, unchecked
from apex_refinery.checks.lint.header import Header, read_header
from apex_refinery.checks.lint.ignored import Ignored
from apex_refinery.checks.lint.links import check_links
from apex_refinery.checks.lint.mentions import check_mentions
from apex_refinery.checks.lint.pages import Page, page_of, quoted
from apex_refinery.checks.lint.profiles import Level
from apex_refinery.checks.lint.reading import Source, read_source
from apex_refinery.checks.lint.secrets import check_secrets
from apex_refinery.checks.lint.similarity import words

_BYTES_PER_TOKEN = 4
_MARKDOWN = (".md", ".mdx", ".markdown")
_BINARY = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico", ".pdf", ".ttf", ".otf", ".woff2", ".zip", ".gz")


class Card(NamedTuple):
    """What the rules that compare skills need. `words` is sorted and joined, to travel cheaply."""

    path: str
    name: str
    name_line: int
    words: str
    description_line: int


class Result(NamedTuple):
    findings: list[Finding]
    levels: Mapping[str, Level]
    card: Card | None
    nested: list[str]


def lint_skill(target: Target, ignored: Ignored, *, run_tests: bool = False) -> Result:
    listing = Listing(posixpath.dirname(target.entry))
    if target.kind == "folder":
        # Whoever names an ignored skill means all of it.
        is_ignored = target.real_prefix + target.entry[len(listing.prefix) :] in ignored
        listing.fill(target.real_prefix, () if is_ignored else ignored)
    source = read_source(_as_spelt(target.entry, listing))
    header, findings = _header(target, source)
    own_name = _own_name(target)
    name = str(header.values.get("name") or own_name)
    settings = target.config.settings_for(target.entry, (name, own_name))

    if target.kind == "folder":
        findings += _skill_file(source, header, listing, own_name, settings)
        others = _other_files(listing, source.page.path)
    elif target.kind == "apex":
        findings, others = _apex_skill(source, listing, settings)
    else:
        findings += _instructions(source, header.body_start, listing, settings, is_entry=False)
        others = []
    if run_tests:
        from apex_refinery.checks.lint.skill_tests import run_skill_tests

        others += run_skill_tests(listing, settings.test_timeout)

    comments = list(silencing.comments_in(source.page))
    if comments:
        findings = silencing.unsilenced(source.page, findings, comments)
    levels = silencing.levels_for(settings, comments)
    findings += others
    card = _card(header, name) if target.kind == "folder" else None
    return Result(list(silencing.graded(findings, levels)) if findings else [], levels, card, listing.nested)


def _as_spelt(entry: str, listing: Listing) -> str:
    """Where case does not count, `SKILL.md` opens `skill.md` too. Only the listing tells them apart."""
    if not listing.files or entry[len(listing.prefix) :] in listing.files:
        return entry
    return listing.prefix + (listing.other_case(ENTRY) or posixpath.basename(entry))


def _own_name(target: Target) -> str:
    if target.kind != "folder":
        return posixpath.splitext(posixpath.basename(target.entry))[0]
    name = target.entry.rpartition("/")[0].rpartition("/")[2]
    return name if name not in ("", ".", "..") else os.path.basename(target.real_prefix.rstrip("/"))


def _header(target: Target, source: Source) -> tuple[Header, list[Finding]]:
    if source.text is None or target.kind == "apex":
        return Header(source.page.path, {}), list(source.findings)
    header, findings = read_header(source.page.path, source.text, required=target.kind == "folder")
    # With no front matter to hide, a byte-order mark does no harm.
    harmless = rules.BYTE_ORDER_MARK.name if target.kind == "file" and not header.yaml else None
    return header, [found for found in source.findings if found.rule != harmless] + findings


def _skill_file(
    source: Source, header: Header, listing: Listing, folder_name: str, settings: Settings
) -> Iterator[Finding]:
    if not source.page.path.endswith(ENTRY):
        message = f"The file is called {quoted(posixpath.basename(source.page.path))}, not `SKILL.md`."
        yield rules.FILE_NAME_CASE.at(source.page.path, message, 1)
    yield from check_fields(header, folder_name, settings.profile)
    yield from _instructions(source, header.body_start, listing, settings, is_entry=True)
    yield from _capped(check_mentions(source.page, listing))


def _apex_skill(source: Source, listing: Listing, settings: Settings) -> tuple[list[Finding], list[Finding]]:
    """The findings in the definition, and those in the playbook. Apex reads both in any Unicode form."""
    from apex_refinery.checks.lint.playbooks import find_playbook

    if source.text is None:
        return source.findings, []
    path, findings = find_playbook(source.page.path, source.text)
    findings += [*_capped(check_secrets(source.page)), *_undecodable(source)]
    if path is None:
        return findings, []
    playbook = read_source(path)
    beside = listing if posixpath.dirname(path) + "/" == listing.prefix else Listing(posixpath.dirname(path))
    in_playbook = [*_undecodable(playbook), *_instructions(playbook, 0, beside, settings, is_entry=False)]
    return findings, _unsilenced(playbook.page, in_playbook)


def _undecodable(source: Source) -> list[Finding]:
    return source.findings if source.text is None or "\ufffd" in source.text else []


def _instructions(
    source: Source, body_start: int, listing: Listing, settings: Settings, *, is_entry: bool
) -> Iterator[Finding]:
    if source.text is None:
        return
    page = source.page
    lines, tokens = page.data.count(b"\n"), len(page.data) // _BYTES_PER_TOKEN
    if lines > settings.max_lines:
        yield rules.LONG_SKILL.at(
            page.path, f"It has {lines:,} lines, against {settings.max_lines:,} advised.", 1
        )
    elif tokens > settings.max_tokens:
        message = f"It has about {round(tokens, -2):,} tokens, against {settings.max_tokens:,} advised."
        yield rules.LONG_SKILL.at(page.path, message, 1)
    elif (body_start or not is_entry) and not source.text[body_start:].strip():
        yield rules.EMPTY_BODY.at(page.path, "There are no instructions in it.", max(lines, 1))
    yield from _text_rules(page, listing, is_entry=is_entry)


def _text_rules(page: Page, listing: Listing, *, is_entry: bool) -> list[Finding]:
    links = check_links(page, listing, is_entry=is_entry)
    return [*_capped(links), *_capped(check_commands(page)), *_capped(check_secrets(page))]


def _capped(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Stop the work too, not only the report: each finding costs a count of lines."""
    return islice(findings, 2 * limits.LINT_FINDINGS_PER_RULE_AND_FILE)


def _other_files(listing: Listing, entry: str) -> list[Finding]:
    findings = [problem for problem in listing.problems if problem.path != entry]
    for file in listing.files:
        if listing.prefix + file != entry and not file.endswith(_BINARY):
            findings += _other_file(listing.prefix + file, listing)
    return findings


def _other_file(path: str, listing: Listing) -> list[Finding]:
    is_markdown = path.endswith(_MARKDOWN)
    try:
        page = page_of(path, read_bytes(path))
    except OSError as error:
        return [unchecked(path, error)]
    except Unreadable as error:
        return [rules.UNCHECKED_PATH.at(path, f"It was not checked: {error.reason}.")] if is_markdown else []
    if is_markdown:
        return _unsilenced(page, _text_rules(page, listing, is_entry=False))
    return [] if b"\0" in page.data[:1024] else _unsilenced(page, list(_capped(check_secrets(page))))


def _unsilenced(page: Page, findings: list[Finding]) -> list[Finding]:
    return silencing.unsilenced(page, findings, list(silencing.comments_in(page))) if findings else []


def _card(header: Header, name: str) -> Card:
    description = header.values.get("description")
    content = " ".join(sorted(words(description))) if isinstance(description, str) else ""
    return Card(header.path, name, header.line_of("name"), content, header.line_of("description"))
