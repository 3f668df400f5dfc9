"""Commands that destroy work or data, with nothing near them that tells the agent to ask first."""

import re
from collections.abc import Iterator

from apex_refinery.base.findings import Finding
from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.markdown import CodeBlock, outline_of
from apex_refinery.checks.lint.pages import Page, quoted

_NEAR_LINES = 6
_ARGUMENTS = r"(?: [^\s`|;&]+){0,6}?"
_COMMANDS = (
    r"rm(?: -[\w-]+){0,3}? (?:-[a-zA-Z]{0,3}[rR][a-zA-Z]{0,3}|--recursive)(?: -[\w-]+)*+"
    r" (?P<targets>[^`|;&#]+)",
    rf"git push{_ARGUMENTS} (?:--force|-f|--mirror)(?![\w-])",
    r"git reset --hard",
    r"git clean -[dxX]*f[dxXf]*\b",
    r"git branch -D",
    r"(?:terraform|tofu|pulumi|cdk) destroy",
    r"kubectl delete (?:namespaces?|ns|pvc?|[\w,]+ --all)\b",
    r"(?:gh repo|az group|gcloud projects) delete",
    rf"aws s3 (?:rm|rb){_ARGUMENTS} --(?:recursive|force)",
    rf"docker (?:system|volume) prune{_ARGUMENTS} (?:-a?f|--force)",
    r"DROP (?:TABLE|DATABASE|SCHEMA)(?= [\w\"$<{])",
    r"TRUNCATE TABLE",
    r"DELETE FROM [\w.]+;",
    rf"dd{_ARGUMENTS} of=/dev/(?:sd|hd|vd|nvme|r?disk)\w*",
    r"mkfs(?:\.\w+)?(?= .*/dev/)",
)
_COMMAND = rf"(?<![\w-])(?<!git )(?:{'|'.join(_COMMANDS)})"
# Every command above holds one of these. Each starts with a literal, which makes it quick to find.
_HINTS = (
    re.compile(rb"-(?<= -)(?:[a-zA-Z]{0,3}[rRfD][a-zA-Z]{0,3}\b|-(?:hard|force|recursive|mirror))"),
    re.compile(rb"de(?:stroy|lete\b|v/(?:[shv]d|nvme|r?disk))"),
    re.compile(rb"E(?:(?<=TABLE)|(?<=BASE)|(?<=SCHE)| FROM)"),
)
_DISPOSABLE = (
    r"(?i)te?mp|test|cache|scratch|work_?dir|node_modules|venv|cov|egg-info"
    r"|\b(?:dist|build|out|target|next|turbo|apt/lists)\b"
)
_SAFEGUARD = (
    r"(?i)confirm|\bask(?:s|ed|ing)?\b|(?<!auto-)approv|permission|consent|are you sure|dry.run|read -r?p"
    r"|\bnever\b|\bdo not\b|\bdon.t\b|must not|\bavoid|\bden(?:y|ied)\b|forbid|\bblock(?:s|ed)\b|refuse"
    r"|explicitly|check with|go-ahead"
)
# In any other language a block is a program to write, not a command to run.
_RUNNABLE = ("", "sh", "bash", "zsh", "shell", "console", "fish", "powershell", "text", "sql", "psql")


def check_commands(page: Page) -> Iterator[Finding]:
    outline = None
    for start, end in _suspect_lines(page):
        command = _destructive_command(page.text(start, end))
        if not command or _is_guarded(page, start, end):
            continue
        outline = outline or outline_of(page)
        if _is_an_order(page, outline.code_block_at(max(end - 1, start))):
            message = f"{quoted(command)} has no confirmation near it."
            yield rules.DESTRUCTIVE_COMMAND.at(page.path, message, page.line_number(start))


def _suspect_lines(page: Page) -> list[tuple[int, int]]:
    lines = set()
    for hint in _HINTS:
        position = 0
        while found := hint.search(page.data, position):
            line = page.line_span(found.start())
            lines.add(line)
            position = line[1]
    return sorted(lines)


def _destructive_command(line: str) -> str | None:
    for found in re.finditer(_COMMAND, line):
        targets = (found["targets"] or "").split()
        if not targets or not all(
            re.search(_DISPOSABLE, target) for target in targets if ">" not in target[:2]
        ):
            return found[0].strip()
    return None


def _is_an_order(page: Page, block: CodeBlock | None) -> bool:
    # The sentence that introduces a block covers all of it.
    return block is None or (block.language in _RUNNABLE and not _is_guarded(page, block.start, block.start))


def _is_guarded(page: Page, start: int, end: int) -> bool:
    before = page.text(max(start - 2000, 0), start).split("\n")[-_NEAR_LINES - 1 :]
    after = page.text(start, end + 2000).split("\n")[: _NEAR_LINES // 2 + 1]
    return re.search(_SAFEGUARD, "\n".join(before + after)) is not None
