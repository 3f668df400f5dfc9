"""The rules of `apex check`, by gate. docs/reference/check-rules.md is generated from this table."""

from apex_refinery.common.findings import Rule, Severity

BY_GATE: dict[str, list[Rule]] = {}
_INIT = "Run `apex init` to restore it."
_SYNC = "Run `apex sync --write`, and commit the result."
_RECORD = (
    "If the change is meant, accept it: `apex record SKILL --reason TEXT`, or `--all`. If not, restore it."
)
_RESTATE = "File it afresh: `apex improve-skill SKILL --supersedes PROPOSAL`."
_RESTORE = "Records are never edited. Restore the file from git, or undo its whole change with `git revert`."


def _rule(gate: str, name: str, severity: Severity, summary: str, remedy: str) -> Rule:
    rule = Rule(name, severity, summary, remedy)
    BY_GATE.setdefault(gate, []).append(rule)
    return rule


STRUCTURE_MISSING = _rule(
    "structure", "structure-missing", "error", "A required folder or file is missing.", _INIT
)

SCHEMA_RECORD = _rule(
    "schema", "schema-record", "error", "A record is damaged or fails its schema.", _RESTORE
)
SCHEMA_NEWER = _rule(
    "schema",
    "schema-newer-version",
    "error",
    "A newer version of Apex wrote a record.",
    "Upgrade apex-refinery.",
)
SCHEMA_DOCUMENT = _rule(
    "schema", "schema-document", "error", "A file that people write fails its schema.", "Correct the file."
)
SCHEMA_HAND_KEPT = _rule(
    "schema",
    "schema-hand-kept",
    "warning",
    "A file from before `apex init` fails a schema.",
    "Correct it when you next touch it. It is kept as it is.",
)
SCHEMA_INVALID = _rule(
    "schema",
    "schema-invalid",
    "error",
    "A schema is not a usable JSON Schema.",
    "Correct it. A `$ref` must stay inside its own file.",
)
SCHEMA_TEMPLATE = _rule(
    "schema",
    "schema-template",
    "error",
    "A template does not compile, or uses an unknown value.",
    "Correct it.",
)

REGISTRY_BEHIND = _rule(
    "registry",
    "registry-behind",
    "error",
    "A view lags the records. Allowed under `views: default-branch`.",
    _SYNC,
)
REGISTRY_MISSING = _rule(
    "registry", "registry-missing", "error", "A registry or the ledger is missing.", _SYNC
)
REGISTRY_EDITED = _rule("registry", "registry-edited", "error", "A view says what no record does.", _SYNC)
REGISTRY_CONFLICTED = _rule(
    "registry", "registry-conflicted", "error", "A view holds conflict markers.", _SYNC
)
REGISTRY_UNREADABLE = _rule(
    "registry",
    "registry-unreadable",
    "error",
    "A view's hand-written part cannot be read, so a sync could lose it.",
    "Correct the file, then run `apex sync --write`.",
)
REGISTRY_BLOCKED = _rule(
    "registry",
    "registry-blocked",
    "error",
    "An unreadable record keeps the views from being checked.",
    "Repair the record first: `apex check schema` names it.",
)

DRIFT_ADDED = _rule("skill-drift", "drift-added", "error", "A skill has no change record.", _RECORD)
DRIFT_EDITED = _rule(
    "skill-drift", "drift-edited", "error", "A skill differs from its accepted digest.", _RECORD
)
DRIFT_MOVED = _rule("skill-drift", "drift-moved", "error", "A skill moved with no change record.", _RECORD)
DRIFT_DELETED = _rule("skill-drift", "drift-deleted", "error", "A skill went with no change record.", _RECORD)
DRIFT_LINK = _rule(
    "skill-drift", "drift-link", "error", "A link to a skill was removed, or leads elsewhere.", _RECORD
)
DRIFT_PARENT = _rule(
    "skill-drift",
    "drift-missing-parent",
    "error",
    "A skill's change record builds on one that is gone.",
    "Review the skill, then join its history: `apex record SKILL --reason TEXT`.",
)
DRIFT_MERGED = _rule(
    "skill-drift",
    "drift-merged",
    "warning",
    "Two branches each recorded an edit, and no record accepts their merge.",
    "Review the merged skill, then run `apex record SKILL --reason TEXT`.",
)
DRIFT_OUTSIDE = _rule(
    "skill-drift",
    "drift-outside",
    "warning",
    "A skill's SKILL.md is a link that leaves the repository, so its text is not governed.",
    "Move the file into the repository, or list the skill under `skills.exclude` in apex.yaml.",
)

TRACE_DANGLING = _rule(
    "traceability",
    "trace-dangling",
    "error",
    "A link leads to nothing.",
    "Restore what it names from git. If that was reverted, run `apex sync --write` in a full clone.",
)
TRACE_UNLINKED = _rule(
    "traceability",
    "trace-unlinked",
    "error",
    "No change record names a record.",
    "Restore its change record from git, or remove the file and file it with `apex improve-skill`.",
)
TRACE_ROW = _rule(
    "traceability", "trace-row-missing", "error", "A listed item has no traceability row.", _SYNC
)
TRACE_REVERTED = _rule(
    "traceability",
    "trace-reverted",
    "warning",
    "A link leads to a reverted record.",
    "Revert what rests on it too, or file it again.",
)

EVIDENCE_MISMATCH = _rule(
    "evidence", "evidence-mismatch", "error", "A file no longer matches its evidence packet.", _RESTORE
)
EVIDENCE_VERDICT = _rule(
    "evidence",
    "evidence-verdict",
    "error",
    "An experiment's verdict does not follow from its trials.",
    _RESTORE,
)
EVIDENCE_STALE = _rule(
    "evidence", "evidence-stale-proposal", "warning", "An open proposal's skill has moved on.", _RESTATE
)

CHAIN_BROKEN = _rule(
    "chain",
    "chain-broken",
    "error",
    "A promotion or rollback does not fit its approval, its evidence or what came before it.",
    "Undo that change with `git revert`, then make it with `apex approve` and `apex promote`.",
)
CHAIN_SIGNATURE = _rule(
    "chain", "chain-signature", "error", "An approval was altered after it was signed.", _RESTORE
)

TRUTH_COMMAND = _rule(
    "truth",
    "truth-command-missing",
    "error",
    "The command registry lists a command that has no file.",
    "Add the file under slash_commands/, or remove the row.",
)
TRUTH_ADR = _rule(
    "truth", "truth-superseded-adr", "error", "An open proposal cites an inactive ADR.", _RESTATE
)
TRUTH_ADR_STATUS = _rule(
    "truth",
    "truth-adr-status",
    "warning",
    "An ADR calls itself active, and a later one supersedes it.",
    "Set the older ADR's status to Superseded.",
)
TRUTH_COPY = _rule(
    "truth",
    "truth-command-copy",
    "warning",
    "An agent's copy of a slash command differs from its source.",
    "Put your edits in the source, delete the copy, and run `apex init`.",
)

HISTORY_ALTERED = _rule("history", "history-altered", "error", "A record differs from the base's.", _RESTORE)
HISTORY_REMOVED = _rule(
    "history", "history-partial-removal", "error", "Part of a change is gone, and part remains.", _RESTORE
)

HISTORY_LEDGER = _rule(
    "history",
    "history-ledger-row",
    "error",
    "The ledger has lost the row of a change that is gone.",
    "Run `apex sync --write`, or restore the ledger from the base first.",
)
HISTORY_DROPPED = _rule(
    "history",
    "history-dropped",
    "warning",
    "The branch removes the first change record, a hand-kept record or a hand-written ledger row.",
    "Make sure that this is meant. A new `init` accepts every skill as it stands.",
)

POLICY_UNMATCHED = _rule(
    "policy",
    "policy-unmatched",
    "warning",
    "An entry of `policies` names a skill or a locked section that is not there, and so guards nothing.",
    "Correct it. A skill goes by its folder's name or its path, not by the name in its header.",
)
POLICY_UNAPPROVED = _rule(
    "policy",
    "policy-unapproved",
    "error",
    "A change lacks the approval, signature, evidence or override that the base's policy demands.",
    "Undo it with `git revert`. Then have it approved under that policy, and make it again.",
)
POLICY_REMOVAL = _rule(
    "policy",
    "policy-removal",
    "error",
    "A rejection, a protected case or, under a policy that needs approval, any change is removed.",
    "Restore it, or have its removal approved: `apex approve CHANGE --removal`.",
)
POLICY_LOOSENED = _rule(
    "policy",
    "policy-loosened",
    "error",
    "The branch lowers a policy, adds an approver, changes a schema or stops governing a skill.",
    "Undo that, or have one of the base's approvers run `apex approve apex.yaml`.",
)

POLICY_PLUGIN = _rule(
    "policy",
    "policy-plugin-version",
    "warning",
    "A promotion or rollback leaves its plugin at the base's version, so its users get no update.",
    "Raise the version once more, by hand.",
)

DEBRIS_COPY = _rule(
    "debris",
    "debris-conflicted-copy",
    "error",
    "A sync client left a conflicted copy.",
    "Carry over any edit that you need, then delete the copy.",
)
DEBRIS_SUSPECT = _rule(
    "debris",
    "debris-suspected-copy",
    "warning",
    "A file is named like a sync client's copy of its neighbour.",
    "If it is one, carry over any edit that you need, then delete it.",
)

RULES = {rule.name: rule for rules in BY_GATE.values() for rule in rules}
