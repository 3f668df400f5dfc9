"""Every limit on size, nesting and counts. A test checks that docs/reference/limits.md states each."""

MEGABYTE = 1024 * 1024

TEXT_FILE_BYTES = 8 * MEGABYTE
# The first change record and the ledger grow with the repository.
RECORD_BYTES = 64 * MEGABYTE
INPUT_BYTES = 2 * MEGABYTE
EDIT_BYTES = 8 * MEGABYTE
YAML_DEPTH = 100
YAML_ALIASED_NODES = 100_000
# PyYAML takes about 500 bytes for each.
CASE_YAML_NODES = 1_500_000
# A repeated text counts as one more value for each this many characters.
ALIASED_TEXT_CHARACTERS = 1_000
TEMPLATE_STEPS = 100_000
# GitHub refuses a whole file that has more.
SARIF_RESULTS = 25_000
SYMLINK_HOPS = 16
LOCK_WAIT_SECONDS = 300
# For each of a command's two streams. The end is kept, because that is where results and errors are.
PROCESS_OUTPUT_BYTES = 8 * MEGABYTE
# Front matter, or an Apex YAML skill. Parsed YAML takes several hundred times its size in memory.
SKILL_YAML_BYTES = MEGABYTE // 4
# Links are checked in this much of a Markdown file.
LINKED_MARKDOWN_BYTES = 1 * MEGABYTE
LINT_FINDINGS_PER_RULE_AND_FILE = 100
# A scan serves several rules, and comments may silence some of its findings.
LINT_FINDINGS_PER_SCAN = 200
LINT_LINE_BYTES = 10_000
# The lines, links or mentions in one file that each quick scan hands on for a closer look.
LINT_SUSPECTS_PER_FILE = 10_000
# Of a JUnit report that becomes a proposal.
FAILED_TESTS = 20
TRACE_CHARACTERS = 4_000
VARIANTS = 5
ROUNDS = 1_000
CONCURRENCY = 256
REQUEST_RETRIES = 20
RETRY_AFTER_SECONDS = 120
COMMENT_CHARACTERS = 2_000
REPORT_CHARACTERS = 20_000_000
CASES_PER_SET = 100_000
# Prompts, checks and input files, once templates are filled in. A file counts for each case that has it.
CASE_SET_BYTES = 512 * MEGABYTE
DRAFTED_CASES = 100
# Parsed Markdown takes a few hundred times its size in memory.
ABLATED_FILE_BYTES = 1 * MEGABYTE
ABLATED_PASSAGES = 10_000
# With no outputs or checks, this many still fit in a record.
TRIALS_PER_EXPERIMENT = 200_000
# A case's input files, or the files that one trial writes.
TRIAL_FILE_BYTES = 32 * MEGABYTE
TRIAL_FILES = 5_000
MODEL_REPLY_BYTES = 8 * MEGABYTE
# What a stored trial keeps of an output. The transcript keeps all of it.
TRIAL_OUTPUT_CHARACTERS = 2_000
JUDGED_CHARACTERS = 200_000
# The judge is shown this much of one tool call's input or result, and of all calls together.
JUDGED_CALL_CHARACTERS = 4_000
JUDGED_CALLS_CHARACTERS = 100_000
JUDGED_INPUT_CHARACTERS = 50_000
JUDGED_IMAGES = 8
JUDGED_IMAGE_BYTES = 3 * MEGABYTE
WORD_LIST_BYTES = 16 * MEGABYTE
PATTERN_SECONDS = 2
SEARCH_TERMS = 64
REMEMBERED_CHARACTERS = 300
LESSON_CHARACTERS = 20_000
REMEMBERED_FAILURES = 500
# In a longer row of a transcript, each long text keeps only its two ends.
TRANSCRIPT_ROW_BYTES = 1 * MEGABYTE
# Far more than a quote or a private key, so no cut hides a quoted secret from the redactor.
TEXT_END_BYTES = 16 * 1024
TURN_CHARACTERS = 4_000
CAPTURES_PER_FILE = 2_000
QUOTE_CHARACTERS = 400
CAPTURED_PROMPT_CHARACTERS = 2_000
CAPTURED_LOG_BYTES = 2 * MEGABYTE
HOOK_PAYLOAD_BYTES = 32 * MEGABYTE
HOOK_TRANSCRIPT_BYTES = 16 * MEGABYTE
ATTEMPTS = 3
TASK_CHARACTERS = 200_000
# What a retry keeps of one attempt: its log, the agent's last words, and the files that it changed.
FAILURE_CHARACTERS = 4_000
ACCOUNT_CHARACTERS = 800
LISTED_FILES = 50
# What a retry watches: the files outside git, and each file that is read for weakened checks.
WATCHED_FILES = 50_000
WATCHED_FILE_BYTES = 1 * MEGABYTE
# Each gone skill is looked up in git's history, to see whether a new one is the same under another name.
RENAMED_AT_ONCE = 20
# A process's elements and flows together, and the tasks that one trial of it may run.
PROCESS_ELEMENTS = 300
PROCESS_STEPS = 100
# SpiffWorkflow recurses along a trial's path, and sees no task that lies more than 1,000 elements down it.
PROCESS_PATH_ELEMENTS = 500
PROCESS_BRANCHINGS = 1_000
PROCESS_VISITS = 20
PROCESS_VOTERS = 9
PROCESS_MOVES = 2_000
CONDITION_TOKENS = 100
EXPRESSION_CHARACTERS = 10_000
EXPRESSION_DEPTH = 100
EXPRESSION_WORK = 1_000_000
ANSWER_CHARACTERS = 20_000

DIRECTIVE_CHARACTERS = 400
# All of a refinement's directives together, or a quarter of the text if that is more.
REFINE_GROWTH_CHARACTERS = 800
REJECTED_DIRECTIVES_SHOWN = 20
NEIGHBOURS_SHOWN = 40
# Codex gives up on a call after 60 seconds.
TOOL_WAIT_SECONDS = 45
TOOL_CALL_CHARACTERS = 8_000_000
TOOL_RESULT_CHARACTERS = 24_000
TOOL_RESULTS_KEPT = 16
