"""The rule table. docs/reference/lint-rules.md is generated from it.

A rule is an error only if an agent would fail to load the skill or would misread it.
"""

from functools import partial

from apex_refinery.common.findings import Rule, Severity

RULES: dict[str, Rule] = {}


def _rule(severity: Severity, name: str, summary: str, remedy: str) -> Rule:
    return RULES.setdefault(name, Rule(name, severity, summary, remedy))


_error, _warning = partial(_rule, "error"), partial(_rule, "warning")

UNREADABLE_FILE = _error(
    "unreadable-file",
    "The skill's file cannot be opened, or is not a regular file.",
    "Make it a readable file, or a symbolic link that leads to one.",
)
OVER_LIMIT = _error(
    "over-limit",
    "The skill exceeds a limit on size, YAML nesting or YAML aliases, so it is not read.",
    "Move the bulk into files that the skill links to, and keep its YAML small and flat.",
)
ENCODING = _error(
    "encoding",
    "The file is UTF-16, or is otherwise not UTF-8 text with LF or CRLF line ends.",
    "Save it as UTF-8. `apex lint --fix` does so for UTF-16 with a byte-order mark.",
)
BYTE_ORDER_MARK = _error(
    "byte-order-mark",
    "A UTF-8 byte-order mark hides the opening `---` from some agents.",
    "Save it as UTF-8 without a mark, or run `apex lint --fix`.",
)
FILE_NAME_CASE = _error(
    "file-name-case",
    "The file is `skill.md` or the like, which is not found where file names are case-sensitive.",
    "Rename it to `SKILL.md` with `git mv`.",
)
MISSING_FRONT_MATTER = _error(
    "missing-front-matter",
    "The file has no front matter.",
    "Start it with a `---` line, then `name:` and `description:` lines, then another `---` line.",
)
TEXT_ABOVE_FRONT_MATTER = _error(
    "text-above-front-matter",
    "A comment, a heading or a blank line above the front matter makes agents overlook it.",
    "Make `---` the first line, and move the rest below the front matter.",
)
UNCLOSED_FRONT_MATTER = _error(
    "unclosed-front-matter",
    "The front matter has no closing line.",
    "End it with a line that holds only `---`.",
)
INVALID_YAML = _error(
    "invalid-yaml",
    "The YAML does not parse, repeats a key, or is not a mapping.",
    "Write each key once, as `key: value`. Indent with spaces, and quote a value that starts with a symbol.",
)
UNQUOTED_COLON = _error(
    "unquoted-colon",
    "An unquoted value holds a colon and a space, which is not valid YAML.",
    "Put the whole value in quotes, or run `apex lint --fix`.",
)
UNQUOTED_HASH = _error(
    "unquoted-hash",
    "In an unquoted description a space and `#` start a comment, so the rest is lost.",
    "Put the whole value in quotes. If it is a comment, give it a line of its own.",
)
STRAY_QUOTE = _error(
    "stray-quote",
    "A quoted value holds its own kind of quote, has text after its closing quote, or is never closed.",
    "Write `>-` after the key and the text indented below it, where quotes need no escaping.",
)
CONTROL_CHARACTER = _error(
    "control-character",
    "The front matter holds a character that YAML forbids.",
    "Delete the character. It is invisible in most editors, so retyping the line is quickest.",
)
ARGUMENT_HINT_LIST = _error(
    "argument-hint-list",
    "`argument-hint: [x]` is a YAML list rather than the text `[x]`.",
    "Put the whole hint in quotes, or run `apex lint --fix`.",
)
DASHES_IN_VALUE = _warning(
    "dashes-in-value",
    "A value holds `---`. That is valid, but Claude Code 2.1 takes it for the end of the front matter.",
    "Use a dash or other punctuation instead.",
)
MISSING_DESCRIPTION = _error(
    "missing-description",
    "There is no description, which is what an agent chooses a skill by.",
    "Add a `description` that says what the skill does and when to use it.",
)
DESCRIPTION_TOO_LONG = _error(
    "description-too-long",
    "The description exceeds 1,024 characters, where Codex cuts it off.",
    "Keep what the skill does and when to use it, and move the rest into the body.",
)
LISTING_TOO_LONG = _error(
    "listing-too-long",
    "`description` and `when_to_use` together exceed 1,536 characters, where Claude Code cuts them off.",
    "Shorten them, and put the most important uses first.",
)
ANGLE_BRACKETS = _warning(
    "angle-brackets",
    "The description holds something like `<name>`. Agents load it, but uploads are reported to refuse it.",
    "Write the placeholder in plain words or in capitals.",
)
RESERVED_NAME = _warning(
    "reserved-name",
    "The name holds `claude` or `anthropic`. Agents load it, but uploads are reported to refuse it.",
    "Rename the skill if it is to be uploaded. Otherwise turn this rule off.",
)
SPEC_VALIDATOR = _error(
    "spec-validator",
    "With `--profile spec`: the specification's validator, skills-ref, refuses a form that agents load.",
    "Write lists and mappings as indented lines, and keep values to plain text within the limits.",
)
LINKED_SKILL_FILE = _warning(
    "linked-skill-file",
    "`SKILL.md` is a symbolic link, so Codex skips the skill.",
    "Link the skill's folder instead, or make the file a copy.",
)
ARGUMENT_PLACEHOLDER = _warning(
    "argument-placeholder",
    "A price, or a script's own `$1`, is replaced when Claude Code calls the skill with arguments.",
    "Put a backslash before each such `$`, or move the text into a file that the skill links to.",
)
BANG_BEFORE_BACKTICK = _warning(
    "bang-before-backtick",
    "Claude Code may take a `!` before a backtick for a command to run, and then fail to load the skill.",
    "Reword it so that no backtick comes right after the `!`.",
)
MISSING_NAME = _warning(
    "missing-name",
    "There is no name, so agents fall back on the folder's.",
    "Add a `name` equal to the folder's.",
)
NAME_TOO_LONG = _error(
    "name-too-long", "The name exceeds 64 characters.", "Shorten the name, and the folder's with it."
)
NAME_FORMAT = _warning(
    "name-format",
    "The name is not lower-case letters and digits joined by single hyphens.",
    "Spell it like `pdf-tools`, and name the folder the same.",
)
NAME_MISMATCH = _warning(
    "name-mismatch",
    "The name differs from the folder's, so agents disagree on what the skill is called.",
    "Change one to match the other.",
)
FIELD_TYPE = _error(
    "field-type",
    "`name` or `description` is not text, or `metadata` is not a mapping.",
    "Quote a value that is meant as text. Under `metadata`, write indented `key: value` lines.",
)
FIELD_VALUE = _warning(
    "field-value",
    "An optional key has a value that agents do not expect.",
    "Give it the kind of value that the message names.",
)
MISSPELT_KEY = _warning(
    "misspelt-key",
    "A key looks like a misspelling of one that agents read, so they ignore it.",
    "Spell the key as the message does.",
)
UNKNOWN_KEY = _warning(
    "unknown-key",
    "The profile's agent ignores this key. Uploads and the specification's validator refuse it.",
    "Move it under `metadata`, unless another agent needs it.",
)
MISSING_PLAYBOOK = _error(
    "missing-playbook",
    "An Apex YAML skill has no playbook.",
    "Put `<ID>.playbook.md` beside it, or correct its `playbook` key.",
)
EMPTY_BODY = _warning(
    "empty-body",
    "The skill holds no instructions.",
    "Write what the agent should do once it has chosen the skill.",
)
LONG_SKILL = _warning(
    "long-skill",
    "The instructions exceed the advised 500 lines or 5,000 tokens (estimated at four bytes a token).",
    "Move detail into files that the skill links to, which an agent reads only when it needs them.",
)
BROKEN_LINK = _error(
    "broken-link",
    "`SKILL.md` links to a file of the skill's own that is not there, so that part cannot be loaded.",
    "Add the file, or correct or remove the link.",
)
BROKEN_OUTSIDE_LINK = _warning(
    "broken-outside-link",
    "A link leads to nothing, and its target may belong to the project, not to the skill.",
    "Correct or remove the link. If it is only an example, put it in a code block.",
)
BROKEN_REFERENCE_LINK = _warning(
    "broken-reference-link",
    "A link in one of the skill's other Markdown files leads to nothing.",
    "Correct or remove the link. If it is only an example, put it in a code block.",
)
MISSING_FILE = _warning(
    "missing-file",
    "`SKILL.md` mentions a path such as `references/api.md` that is not in the skill.",
    "Add the file, or correct or remove the mention.",
)
NOT_EXECUTABLE = _warning(
    "not-executable",
    "`SKILL.md` runs one of its scripts directly, and the script is not executable.",
    "Run `chmod +x` on it and commit that, or put its interpreter, such as `bash`, before the call.",
)
HIDDEN_TEXT = _warning(
    "hidden-text",
    "A file holds invisible characters that can carry instructions, or that reorder what a reviewer sees.",
    "Retype the line. If you did not put them there, find out who did.",
)
PIPED_DOWNLOAD = _warning(
    "piped-download",
    "A download is piped into a shell, so whoever controls the server runs code as the user.",
    "Use a package manager, or download a fixed version and verify its checksum before running it.",
)
SECRET = _warning(
    "secret",
    "A file of the skill holds what looks like a real credential.",
    "Revoke it, and have the skill read it from the environment.",
)
DESTRUCTIVE_COMMAND = _warning(
    "destructive-command",
    "A command that destroys work or data has no confirmation or prohibition near it.",
    "Tell the agent, next to the command, to ask the user first.",
)
DUPLICATE_NAME = _error(
    "duplicate-name", "Two skills in one folder share a name, so one hides the other.", "Rename one of them."
)
REPEATED_NAME = _warning(
    "repeated-name",
    "Skills in different collections share a name, and clash if they are installed together.",
    "Rename one of them, or keep one copy and link to it.",
)
SIMILAR_DESCRIPTION = _warning(
    "similar-description",
    "Two descriptions are so alike that an agent cannot tell which skill to choose.",
    "Say in each when to use it and not the other, or merge the skills.",
)
TEST_FAILED = _error(
    "test-failed",
    "With `--run-tests`: the skill's own tests failed, or ran out of time.",
    "Run the command in the skill's folder to see the whole output.",
)
TEST_NOT_RUN = _warning(
    "test-not-run",
    "With `--run-tests`: the skill has tests that could not be run.",
    "Install the program that runs them, and check that it finds them.",
)
BAD_CASE_FILE = _warning(
    "bad-case-file",
    "A case or routing file is malformed.",
    "Correct it. Until then, runs leave its cases out.",
)
UNSUPPORTED_CHECK = _warning(
    "unsupported-check",
    "A case file holds a check that Apex does not support.",
    "Use another type of check, or keep the file for the tool that it was written for.",
)
_error(
    "process-malformed",
    "A process's BPMN or bindings file cannot be read, or is inconsistent.",
    "Correct the file. docs/reference/processes.md describes both.",
)
_error(
    "process-unreachable",
    "An element of a process is not on any path from its start to an end.",
    "Connect it, or delete it.",
)
_error(
    "process-unbound",
    "A task has no binding, a binding has no task, or a prompt or condition uses data that no task produces.",
    "Bind each task by its id in the bindings file. `apex process bind` drafts one.",
)
_error(
    "process-unsupported",
    "A process holds an element, a condition or an XML entity that Apex cannot run.",
    "docs/reference/processes.md lists what plays, and what the bindings can stand in for.",
)
_error(
    "process-unbounded",
    "A loop of a process could go on for ever.",
    "Give one task in the loop `max_visits` in the bindings file.",
)
_error(
    "process-credential",
    "A process's BPMN or bindings file holds a credential.",
    "Remove it, and rotate it. A runner takes its key from an environment variable.",
)
_error(
    "process-above-ceiling",
    "An agent task is given a tool, skill, model or token limit that its ceiling does not allow.",
    "Remove it from the task, or allow it in `ceiling`.",
)
UNCHECKED_PATH = _warning(
    "unchecked-path",
    "A folder, symbolic link or supporting file could not be checked.",
    "Repair or remove it, or have git ignore it.",
)
PARTLY_CHECKED = _warning(
    "partly-checked",
    "A file exceeds a limit on what lint examines or reports, so it may have more findings than are shown.",
    "Fix the findings that are shown and lint again, or split the file.",
)
UNKNOWN_RULE = _warning(
    "unknown-rule",
    "An `apex-lint:` comment names a rule that does not exist.",
    "Use the name that lint prints above the finding.",
)
