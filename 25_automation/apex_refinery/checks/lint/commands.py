"""Commands that can do harm: destructive ones with no request to confirm, and downloads run as scripts."""

import re
from collections.abc import Iterator

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.scanned_file import CodeBlock, ScannedFile, quoted
from apex_refinery.common import limits
from apex_refinery.common.findings import Finding

# How far from a command, within its section, a request to confirm still counts.
_LINES_BEFORE, _LINES_AFTER = 20, 3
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
# Every command above matches this quicker pattern, so only the lines that match it are read closely.
DESTRUCTIVE_HINT = (
    r"\b(?:rm|git (?:push|reset|clean|branch)|aws s3|prune)\b[^\n]* -|(?:terraform|tofu|pulumi|cdk) destroy"
    r"|(?:kubectl|repo|group|projects) delete|DROP (?:TABLE|DATABASE|SCHEMA)|TRUNCATE TABLE|DELETE FROM"
    r"|of=/dev/|mkfs"
)
_HINT_BYTES = 40
_DOWNLOAD = r"(?i:curl|wget|iwr|irm|invoke-(?:webrequest|restmethod))"
_SHELL = r"(?:/usr)?(?:/bin/)?(?:ba|z|da|k|fi)?sh"
RUNS_A_DOWNLOAD = (
    rf"\b{_DOWNLOAD} [^|`\n]*[/$][^|`\n]*\| *(?:sudo (?:-\w+ )*)?(?:env )?(?:\w+=\S+ )*"
    rf"(?:{_SHELL}|(?i:iex|invoke-expression))(?:[ `\"')]|\n|$)"
    rf"""|\b(?:{_SHELL}|source|eval|(?i:iex)) (?:-\w+ )*["']?[<$]?\({_DOWNLOAD} [^)\n]*\)"""
)
# A recursive `rm` matters if its target is outside the project, or is the whole project or its sources.
_VALUABLE = (
    r"[/~]|\$\{?HOME\b|\.\.|\$\{?\w+\}?/\*?$|(?:\./?|(?:\./)?\.?\*)$"
    r"|(?:\./)?(?:\.git|src|data|docs)/?\*?$"
)
_DISPOSABLE = (
    r"(?i)te?mp|test|cache|scratch|work_?dir|node_modules|venv|cov|egg-info"
    r"|\b(?:dist|build|out|target|next|turbo|apt/lists)\b"
)
_CONFIRMATION = (
    r"(?i)confirm|\bask(?:s|ed|ing)?\b|(?<!auto-)approv|permission|consent|are you sure|dry.run|read -r?p"
    r"|check with|go-ahead|reflog|backup.branch"
)
_PROHIBITION = (
    r"(?i)\b(?:never|do not|don.t|must not|avoid|den(?:y|ied)|forbid\w*|block(?:s|ed)"
    r"|refuse|instead of|(?-i:WRONG|BAD))\b|\u274c"
)
# The command prompts by itself, cleans up after a script, or is only being described.
_HARMLESS = r"\brm -[rRf]*[iI]|\btrap ['\"]|` (?:will|would|is|can)\b"
# In any other language a block is a program to write, not a command to run.
_RUNNABLE = ("", "sh", "bash", "zsh", "shell", "console", "fish", "powershell", "text", "sql", "psql")


def check_commands(page: ScannedFile) -> Iterator[Finding]:
    for start, end in page.lines_with(DESTRUCTIVE_HINT):
        read_to = min(end, start + limits.LINT_LINE_BYTES)
        if read_to < end and page.holds(DESTRUCTIVE_HINT, read_to - _HINT_BYTES, end):
            page.limits_reached.add(
                f"Commands are looked for in the first {limits.LINT_LINE_BYTES:,} bytes of a line only."
            )
        command = _destructive_command(page.text(start, read_to))
        if not command or _deletes_own_branch(page, start, end):
            continue
        block = page.code_block_at(end - 1)
        if (block is None or block.language in _RUNNABLE) and not _is_guarded(page, start, end, block):
            message = f"{quoted(command)} has no confirmation near it."
            yield rules.DESTRUCTIVE_COMMAND.at(page.path, message, page.line_number(start))


def check_downloads(page: ScannedFile) -> Iterator[Finding]:
    for start, end in page.lines_with(RUNS_A_DOWNLOAD):
        introduction = _introduction(_text_before(page, start, 4))
        if not re.search(_PROHIBITION, introduction + _text_before(page, start, 1) + page.text(start, end)):
            message = "A download is run as a script, whatever the server sends."
            yield rules.PIPED_DOWNLOAD.at(page.path, message, page.line_number(start))


def _destructive_command(line: str) -> str | None:
    for found in re.finditer(_COMMAND, line):
        if not found["targets"] or any(map(_is_valuable, found["targets"].split())):
            return None if re.search(_HARMLESS, line) else found[0].strip()
    return None


def _is_valuable(target: str) -> bool:
    return bool(re.match(_VALUABLE, re.sub(r"[\"']", "", target))) and not re.search(_DISPOSABLE, target)


def _deletes_own_branch(page: ScannedFile, start: int, end: int) -> bool:
    """Whether the line deletes a scratch branch, or one that the lines above it create."""
    deleted = re.search(r"git branch -D ([^\s`;&|]+)", page.text(start, end))
    if not deleted:
        return False
    created = re.findall(r"(?:switch -[cC]|checkout -[bB]| -b) ([^\s`;&|]+)", _text_before(page, end, 40))
    return deleted[1] in created or bool(re.search(_DISPOSABLE, deleted[1]))


def _is_guarded(page: ScannedFile, start: int, end: int, block: CodeBlock | None) -> bool:
    # The words that introduce a code block cover all of it.
    prose_end = block.start if block else start
    section = re.split(r"\n(?=#{2,6} )", _text_before(page, prose_end, _LINES_BEFORE))[-1]
    beside = _text_before(page, start, 2) + page.text(start, end)
    after = "\n".join(page.text(end, end + 1000).split("\n")[: _LINES_AFTER + 1]).partition("\n##")[0]
    in_block = page.text(max(prose_end, start - 2000), start)
    confirmed = re.search(_CONFIRMATION, section + in_block + page.text(start, end) + after)
    return bool(confirmed or re.search(_PROHIBITION, _introduction(section) + beside))


def _text_before(page: ScannedFile, offset: int, lines: int) -> str:
    return "\n".join(page.text(max(offset - 4000, 0), offset).split("\n")[-lines - 1 :])


def _introduction(section: str) -> str:
    """The heading, and the last line that ends in a colon: both apply to the list or block below."""
    heading = section.partition("\n")[0] if section.startswith("#") else ""
    return "\n".join([heading, *re.findall(r"(?m)^.*:\**$", section)[-1:], ""])
