"""From a log to the failure's type, its likely cause, and the files that it points at.

Each pattern is a line as a tool prints it, never the bare word "fail".
"""

import re
from enum import StrEnum

from apex_refinery.common import limits
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line, visible


class FailureType(StrEnum):
    TEST_FAILURE = "TEST_FAILURE"
    BUILD_ERROR = "BUILD_ERROR"
    LINT_ERROR = "LINT_ERROR"
    COVERAGE_FAILURE = "COVERAGE_FAILURE"
    AGENT_ERROR = "AGENT_ERROR"


class Cause(StrEnum):
    CODE_BUG = "code_bug"
    MISSING_DEPENDENCY = "missing_dependency"
    TYPE_ERROR = "type_error"
    ARCHITECTURE = "architecture_violation"
    TEST_INFRASTRUCTURE = "test_infrastructure"
    SCOPE = "scope"
    FLAKY_TEST = "flaky_test"
    MISSING_INFRASTRUCTURE = "missing_infrastructure"
    # These two are found by comparing files, never from a log.
    UNTOUCHED_CODE = "untouched_code"
    WEAKENED_CHECKS = "weakened_checks"


_TEST, _BUILD, _LINT, _COVERAGE, _AGENT = FailureType
_FILE = r"(?:[A-Za-z]:)?[^\s:()\"]{1,300}\.\w{1,6}"

# The first that matches decides. Build errors come before test failures, and so on.
_IN_TOOL_OUTPUT = (
    (_LINT, r"^error: .*(?=(?:\n.*){1,30}?\n *= note: `(?:-D |#\[deny\()clippy::)"),
    (_BUILD, rf"^(?:{_FILE}(?:\(\d+,\d+\):|:\d+:\d+ -) )?error TS\d+: .*"),
    (_BUILD, r"^error\[E\d+\]: .*|^error: .*(?=\n *--> \S+\.rs:)|^error: could not compile .*"),
    (_LINT, r"^\S+\.pyi?:\d+(?::\d+)?: error: .*"),
    (_BUILD, rf"^{_FILE}:\d+(?::\d+)?: (?:fatal )?error: .*|^\S+: undefined reference to .*"),
    (_BUILD, r"^(?:E +)?(?:Syntax|Indentation|Tab)Error: .*|^\S+\.go:\d+:\d+: .*"),
    (_TEST, r"^FAILED \S+\.py\b.*|^(?:FAIL|ERROR): \w+ \([\w.]+\).*|^test \S+ \.\.\. FAILED$"),
    (_TEST, r"^E +(?:[\w.]*(?:Error|Exception)\b|fixture '|assert ).*|^ERROR \S+\.py\b.*"),
    (_TEST, r"^ *--- FAIL: .*|^ *FAIL +\S+\.\w+.*|^not ok \d.*|^test result: FAILED\..*"),
    (_TEST, r"^[= ]*(?:[1-9]\d* (?:failed|errors?)\b.*|no tests ran) in \d[\d.]*s\b.*"),
    (_LINT, rf"^{_FILE}:\d+:\d+: (?:[A-Z]{{1,5}}\d{{3,4}}|[a-z]+(?:-[a-z]+)+):? .*"),
    (_LINT, rf"^(?:[A-Z]{{1,5}}\d{{3,4}} |(?!warning|note|help)[a-z-]+: ).*(?=\n *--> {_FILE}:\d)"),
    (_LINT, r"^ +\d+:\d+ +error +\S.*|^Would reformat: .*|^Found [1-9]\d* errors?\.$"),
    (_LINT, r"^\S+ is not allowed to import .*|^Contracts: \d+ kept, [1-9]\d* broken.*"),
    (_COVERAGE, r"^(?:ERROR: )?Coverage failure: .*|^FAIL Required test coverage .*"),
    (_COVERAGE, r"^.{0,20}\bcoverage .{0,60}(?:not met|does not meet .{0,30}threshold).*"),
)

_NOT_DENIED = r"(?<!\bno )(?<!\b0 )(?<!\bzero )(?<!\bif )(?<!\bif the )(?<!\bnone of the )(?<!\bwhen the )"
_FAILS = r"(?:(?:has|have|is|are|still|keeps?) ){0,2}(?:failed|failing|fails|fail)\b"
# How people and agents say it.
_IN_PROSE = (
    (_BUILD, rf"(?i){_NOT_DENIED}\b(?:build|compilation) {_FAILS}|\b(?:failed to|does not) compile\b"),
    (_COVERAGE, r"(?i)\bcoverage\b.{0,40}\b(?:is below|below the|less than|too low)\b"),
    (_TEST, rf"(?i){_NOT_DENIED}\b(?:tests?|test_\w+|test suite) {_FAILS}|^FAIL(?:ED)?: .*\btest"),
    (_TEST, r"(?i)(?<![\w.])[1-9]\d* (?:failed|failing)(?: tests?\b|(?! \w))|^AssertionError\b"),
    (_LINT, rf"(?i){_NOT_DENIED}\b(?:lint|linter|linting|eslint|ruff|mypy) {_FAILS}"),
    (
        _AGENT,
        r"(?i)\bI(?: was| am|'m)? (?:unable to|could not|couldn't|cannot|failed to) (?:complete|finish)\b",
    ),
    (
        _AGENT,
        r"(?i)^(?:API Error|Agent error|Error|ESCALATION):|^(?:task|agent|status:) (?:failed|timed out)\b",
    ),
    (_AGENT, r"^Traceback \(most recent call last\):"),
)
# Text that shows that an earlier failure was fixed.
_ALL_CLEAR = (
    r"(?im)^(?!.*\b[1-9]\d* (?:failed|failing|errors?)\b).*"
    r"(?:\b[1-9]\d* passed\b|(?<!not )\ball (?:\d+ |the )?(?:tests|checks) (?:now |are )?pass"
    r"|\bnow (?:pass|succeed|build|compile|green|clean)|\bpass(?:es)? now\b|\bno issues found\b"
    r"|\bbuild succe|\bI(?: have|'ve)? fixed (?:it|them|that|this|both|all)\b"
    r"|(?<!until the )(?<!once the )\b(?:suite|tests|build) (?:is|are) (?:green|passing))"
    r"|\b(?:after|now):? 0 (?:failed|failing|failures)\b"
)
_CLAUSE = r"(?:(?![.;!?] |,? (?:but|however|yet)\b).)+"
_NOT_CURRENT = (
    r"(?i)\b(?:as (?:expected|intended)|on purpose|if|unless|whenever|would|might|previously|used to"
    r"|before (?:the|my|this) (?:fix|change)|without (?:the|my|this) (?:fix|change)|fails? when|so that"
    r"|fixed|repaired|resolved|(?:added|wrote) (?:\w+ ){0,2}failing)\b"
)
_ADMISSION = r"(?i)\b(?:still|remains?|remaining|unable|cannot|error|\w*(?:not|n't))\b"

# The lines of a log that state an error. Quoted source and compared values are not among them.
_STATEMENT = (
    r"^(?:E +)?(?:[\w.]*(?:Error|Exception)\b|fixture ').*|^.{0,80}: (?:command )?not found$"
    r"|^[#\s]{0,20}(?:error: ['\"]?)?(?:Error(?: \[\w+\])?: )?Cannot find (?:module|package) '.*"
)
_COMPARISON = r"\bAssertionError\b|(?:^E +| - )assert |^E +[-+?] "

# The first that matches decides, and the default is CODE_BUG.
_CAUSES = (
    (
        Cause.MISSING_INFRASTRUCTURE,
        r"(?i)connection ?refused|ECONNREFUSED|could not connect to|cannot connect to the docker"
        r"|could not resolve host|name or service not known|failure in name resolution|ENOTFOUND\b"
        r"|no space left on device|: command not found|command not found: |^\S*sh: \d+: .*: not found$"
        r"|is not recognized as an internal|linker `\S+` not found|No module named pytest$"
        r"|\b(?:database|docker|redis|postgres\w*|service|daemon) is (?:not running|down|unavailable)"
        r"|invalid api key|not logged in",
    ),
    (
        Cause.ARCHITECTURE,
        r"(?i)is not allowed to import|circular (?:import|dependency)|import cycle|no-restricted-imports"
        r"|\bTID251\b|architecture violation|Contracts: \d+ kept",
    ),
    (
        Cause.MISSING_DEPENDENCY,
        r"ModuleNotFoundError|ImportError|NameError|No module named"
        r"|Cannot find (?:module|package|name|implementation)"
        r"|\[(?:import-\w+|name-defined)\]|\bE043[23]\b|\bF821\b|[Uu]ndefined[ -]name|no-undef\b"
        r"|undefined reference|\.h(?:pp)?: No such file|implicit declaration",
    ),
    (
        Cause.TEST_INFRASTRUCTURE,
        r"fixture '.*' not found|no tests ran|ScopeMismatch|unrecognized arguments|No tests found",
    ),
    (
        Cause.TYPE_ERROR,
        r"\bTypeError\b|error TS[27]\d+|\.pyi?:[\d:]+ error: (?!.*\[syntax\])|\bE0(?:308|277|599|061)\b"
        r"|(?:incompatible|conflicting) (?:pointer )?type",
    ),
    (Cause.FLAKY_TEST, r"(?i)TimeoutError|\bTimeout >|address already in use|\bflaky\b|\bintermittent"),
    (Cause.SCOPE, r"(?i)\b(?:out of|outside the|change of) scope\b|max(?:imum)?[ _]turns|prompt is too long"),
)

# A diagnostic's place, or a frame of a traceback.
_PLACE = (
    rf"^(?:E )? *File \"([^\"\n]+)\", line \d|^ *--> ({_FILE}):\d|\bpanicked at ({_FILE}):\d"
    rf"|^({_FILE})(?::\d+[: ]|\(\d+,\d+\))(?!\d*:? ?(?:warning|note)\b)"
    r"|^(\S.*\.\w+)(?=\n +\d+:\d+ +(?:err|warn))"
)


_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_LINE_WIDTH, _HEADLINE_WIDTH = 500, 200
_Sign = tuple[FailureType, re.Match[str]]


class Diagnosis(Struct):
    """Its texts are redacted."""

    type: FailureType
    cause: Cause
    headline: str
    excerpt: str
    files: tuple[str, ...] = ()


def diagnose(log: str) -> Diagnosis | None:
    """The failure that a log shows, if it shows one."""
    text = cleaned(log)
    sign = _first(_IN_TOOL_OUTPUT, text) or _first(_IN_PROSE, text, _all_clear(text))
    return _diagnosis(text, *sign) if sign else None


def diagnose_reply(reply: str) -> Diagnosis | None:
    """Like `diagnose`, for an agent's last reply, which may quote a failure that it then fixed."""
    text = cleaned(reply)
    start = _all_clear(text)
    sign = _first(_IN_TOOL_OUTPUT, text, start) or _first(_IN_PROSE, _current_failures_only(text), start)
    return _diagnosis(text, *sign) if sign else None


def diagnose_failed(log: str, otherwise: FailureType = FailureType.AGENT_ERROR) -> Diagnosis:
    """For a run that is known to have failed, from its exit code or a report."""
    text = cleaned(log)
    sign = _first((*_IN_TOOL_OUTPUT, *_IN_PROSE), text)
    if sign and sign[0] != FailureType.AGENT_ERROR:
        return _diagnosis(text, *sign)
    last = (re.findall(_STATEMENT, text, re.M) or text.split("\n"))[-1]
    return _described(text, otherwise, last or "It failed, and said nothing.", text)


def reads_as_a_pass(log: str) -> bool:
    return diagnose(log) is None and _all_clear(cleaned(log)) > 0


def cleaned(log: str) -> str:
    """Without secrets, colours, redrawn lines and very long ones."""
    lines = redact(_COLOUR.sub("", log)).split("\n")
    return visible("\n".join(it.rstrip().rpartition("\r")[2][:_LINE_WIDTH] for it in lines)).strip("\n")


def _first(table: tuple[tuple[FailureType, str], ...], text: str, start: int = 0) -> _Sign | None:
    matches = ((type, re.compile(pattern, re.M).search(text, start)) for type, pattern in table)
    return next(((type, found) for type, found in matches if found), None)


def _current_failures_only(reply: str) -> str:
    """Blanks out each clause about a failure that is intended, hypothetical or already fixed."""

    def kept(clause: re.Match[str]) -> str:
        is_other = re.search(_NOT_CURRENT, clause[0]) and not re.search(_ADMISSION, clause[0])
        return " " * len(clause[0]) if is_other else clause[0]

    return re.sub(_CLAUSE, kept, reply)


def _all_clear(text: str) -> int:
    return max((found.end() for found in re.finditer(_ALL_CLEAR, text)), default=0)


def _diagnosis(text: str, type: FailureType, found: re.Match[str]) -> Diagnosis:
    line = text[text.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0]
    if (type, found.re.pattern) in _IN_PROSE:
        stated = re.findall(_STATEMENT, text, re.M) if line.startswith("Traceback") else []
        return _described(text, type, (stated or [line])[-1], text)
    return _described(text, type, line, "\n".join([line, *re.findall(_STATEMENT, text, re.M)]))


def _described(text: str, type: FailureType, headline: str, evidence: str) -> Diagnosis:
    stated = "\n".join(line for line in evidence.split("\n") if not re.search(_COMPARISON, line))
    cause = next((cause for cause, it in _CAUSES if re.search(it, stated, re.M)), Cause.CODE_BUG)
    files = dict.fromkeys("".join(groups) for groups in re.findall(_PLACE, text, re.M))
    shown = one_line(re.sub(r"^E +", "", headline), _HEADLINE_WIDTH)
    return Diagnosis(type, cause, shown, _excerpt(text, max(text.find(headline), 0)), tuple(files))


def _excerpt(text: str, at: int) -> str:
    """The text around the headline, and the log's end, where tools print their summary."""
    half = limits.FAILURE_CHARACTERS // 2
    start = max(at - half // 2, 0)
    if len(text) - start <= 2 * half:
        return ("[…]\n" if len(text) > 2 * half else "") + text[-2 * half :]
    return ("[…]\n" if start else "") + f"{text[start : start + half]}\n[…]\n{text[-half:]}"
