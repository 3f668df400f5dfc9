"""The rules of `apex check`, by gate. docs/reference/check-rules.md is generated from this table."""

import shlex
from functools import partial

from apex_refinery.common.findings import Rule, Severity

BY_GATE: dict[str, list[Rule]] = {}
_SHORT_FORMS = {"drift": "skill-drift", "trace": "traceability"}
_INIT = "Run `apex init` to restore it."
_SYNC = "Run `apex sync --write`, and commit the result."
_RECORD = (
    "If the change is meant, accept it: `apex record SKILL --reason TEXT`, or `--all`. If not, restore it."
)
_RESTATE = "File it afresh: `apex improve-skill SKILL --supersedes PROPOSAL`."
_FROM_GIT = "`git restore --source COMMIT FILE`"
_RESTORE = f"Records must not be edited. Restore it with {_FROM_GIT}, or revert its whole change."


def restatement(path: str, proposal: str) -> str:
    return f"File it afresh: `apex improve-skill {shlex.quote(path)} --supersedes {proposal}`."


def _rule(severity: Severity, name: str, summary: str, remedy: str) -> Rule:
    """A rule's name starts with its gate's, or with a short form of that."""
    rule, prefix = Rule(name, severity, summary, remedy), name.partition("-")[0]
    BY_GATE.setdefault(_SHORT_FORMS.get(prefix, prefix), []).append(rule)
    return rule


_error, _warning = partial(_rule, "error"), partial(_rule, "warning")

STRUCTURE_MISSING = _error("structure-missing", "A required folder or file is missing.", _INIT)

SCHEMA_RECORD = _error("schema-record", "A record is damaged or fails its schema.", _RESTORE)
SCHEMA_NEWER = _error(
    "schema-newer-version", "A newer version of Apex wrote a record.", "Upgrade apex-refinery."
)
SCHEMA_DOCUMENT = _error("schema-document", "A file that people write fails its schema.", "Correct the file.")
SCHEMA_HAND_KEPT = _warning(
    "schema-hand-kept",
    "A file from before `apex init` fails a schema.",
    "Correct it when you next touch it. It is kept as it is.",
)
SCHEMA_INVALID = _error(
    "schema-invalid",
    "A schema is not a usable JSON Schema.",
    "Correct it. A `$ref` must stay inside its own file.",
)
SCHEMA_TEMPLATE = _error(
    "schema-template", "A template does not compile, or uses an unknown value.", "Correct it."
)

REGISTRY_BEHIND = _error(
    "registry-behind", "A view lags the records. Allowed under `views: default-branch`.", _SYNC
)
REGISTRY_MISSING = _error("registry-missing", "A registry or the ledger is missing.", _SYNC)
REGISTRY_EDITED = _error("registry-edited", "A view was edited, and no longer matches the records.", _SYNC)
REGISTRY_CONFLICTED = _error("registry-conflicted", "A view holds conflict markers.", _SYNC)
REGISTRY_UNREADABLE = _error(
    "registry-unreadable",
    "A view's hand-written part cannot be read, so a sync could lose it.",
    "Correct the file, then run `apex sync --write`.",
)
REGISTRY_BLOCKED = _error(
    "registry-blocked",
    "An unreadable record keeps the views from being checked.",
    "Repair the record first: `apex check schema` names it.",
)

DRIFT_ADDED = _error("drift-added", "A skill has no change record.", _RECORD)
DRIFT_EDITED = _error("drift-edited", "A skill differs from its accepted digest.", _RECORD)
DRIFT_MOVED = _error("drift-moved", "A skill moved with no change record.", _RECORD)
DRIFT_DELETED = _error("drift-deleted", "A skill was deleted with no change record.", _RECORD)
DRIFT_LINK = _error(
    "drift-link", "A link to a skill was removed, leads elsewhere, or tightens its policy.", _RECORD
)
DRIFT_PARENT = _error(
    "drift-missing-parent",
    "A skill's change record builds on one that is gone.",
    "Review the skill, then join its history: `apex record SKILL --reason TEXT`.",
)
DRIFT_LOCK_FILE = _warning(
    "drift-lock-file",
    "Only files under `skills.lock_files` changed, and no record accepts them yet.",
    "It may be merged. Later, accept it with `apex record SKILL --reason TEXT`.",
)
DRIFT_MERGED = _warning(
    "drift-merged",
    "Two branches each recorded an edit, and no record accepts their merge.",
    "Review the merged skill, then run `apex record SKILL --reason TEXT`.",
)
DRIFT_OUTSIDE = _warning(
    "drift-outside",
    "A skill's SKILL.md is a link that leaves the repository, so its text is not governed.",
    "Move the file into the repository, or list the skill under `skills.exclude` in apex.yaml.",
)

TRACE_DANGLING = _error(
    "trace-dangling",
    "A record or row refers to something that is missing.",
    f"Restore the missing file with {_FROM_GIT}. "
    "If it was reverted, run `apex sync --write` in a full clone.",
)
TRACE_UNLINKED = _error(
    "trace-unlinked",
    "No change record names a record.",
    f"Restore its change record with {_FROM_GIT}. If you wrote it by hand, use `apex improve-skill` instead.",
)
TRACE_ROW = _error("trace-row-missing", "A listed item has no traceability row.", _SYNC)
TRACE_REVERTED = _warning(
    "trace-reverted",
    "A record refers to one that was reverted.",
    "Undo this record too with `git revert COMMIT`, or file the other again.",
)

EVIDENCE_MISMATCH = _error("evidence-mismatch", "A file no longer matches its evidence packet.", _RESTORE)
EVIDENCE_VERDICT = _error(
    "evidence-verdict", "An experiment's verdict does not follow from its trials.", _RESTORE
)
EVIDENCE_STALE = _warning(
    "evidence-stale-proposal", "A skill has changed since its open proposal was filed.", _RESTATE
)
EVIDENCE_LOST_FIX = _warning(
    "evidence-lost-fix",
    "A skill no longer holds the text of a fix that was promoted or proven.",
    "Restate it: `apex improve-skill SKILL --supersedes PROPOSAL`. "
    "If the loss is meant: `apex approve PROPOSAL --retire --reason TEXT`.",
)

CHAIN_BROKEN = _error(
    "chain-broken",
    "A promotion or rollback does not fit its approval, its evidence or what came before it.",
    "Undo that change with `git revert COMMIT` and `apex sync --write`. Then make it again with "
    "`apex approve PROPOSAL` and `apex promote PROPOSAL`.",
)
CHAIN_SIGNATURE = _error("chain-signature", "An approval was altered after it was signed.", _RESTORE)

TRUTH_COMMAND = _error(
    "truth-command-missing",
    "The command registry lists a command that has no file.",
    "Add the file under slash_commands/, or remove the row.",
)
TRUTH_ADR = _error("truth-superseded-adr", "An open proposal cites an inactive ADR.", _RESTATE)
TRUTH_ADR_STATUS = _warning(
    "truth-adr-status",
    "An ADR calls itself active, and a later one supersedes it.",
    "Set the older ADR's status to Superseded.",
)
TRUTH_COPY = _warning(
    "truth-command-copy",
    "An agent's copy of a slash command differs from its source.",
    "Put your edits in the source, delete the copy, and run `apex init`.",
)

HISTORY_ALTERED = _error("history-altered", "A record differs from the base's.", _RESTORE)
HISTORY_REMOVED = _error("history-partial-removal", "Part of a change is gone, and part remains.", _RESTORE)
HISTORY_LEDGER = _error(
    "history-ledger-row",
    "The ledger has lost the row of a change that is gone.",
    f"Restore the base's ledger with {_FROM_GIT}, then run `apex sync --write`.",
)
HISTORY_DROPPED = _warning(
    "history-dropped",
    "The branch removes the first change record, a hand-kept record or a hand-written ledger row.",
    "Make sure that this is meant. A new `init` accepts every skill as it stands.",
)

POLICY_UNMATCHED = _warning(
    "policy-unmatched",
    "An entry of `policies` names a skill or a locked section that is not there, and so guards nothing.",
    "Correct it. A skill goes by its folder's name or its path, not by the name in its header.",
)
POLICY_UNAPPROVED = _error(
    "policy-unapproved",
    "A change lacks the approval, signature, evidence or override that the base's policy demands.",
    "Undo it with `git revert`. Then have it approved under that policy, and make it again.",
)
POLICY_REMOVAL = _error(
    "policy-removal",
    "A rejection, a protected case or, under a policy that needs approval, any change is removed.",
    "Restore it, or have its removal approved: `apex approve CHANGE --removal --reason TEXT`.",
)
POLICY_LOOSENED = _error(
    "policy-loosened",
    "The branch lowers a policy, adds an approver, changes a schema or a named runner, weakens a case, "
    "or stops governing a skill.",
    "Undo that, or have one of the base's approvers run `apex approve apex.yaml`.",
)
POLICY_PLUGIN = _warning(
    "policy-plugin-version",
    "A promotion or rollback leaves its plugin at the base's version, so its users get no update.",
    "Raise the version once more, by hand.",
)

DEBRIS_COPY = _error(
    "debris-conflicted-copy",
    "A sync client left a conflicted copy.",
    "Carry over any edit that you need, then delete the copy.",
)
DEBRIS_SUSPECT = _warning(
    "debris-suspected-copy",
    "A file is named like a sync client's copy of its neighbour.",
    "If it is one, carry over any edit that you need, then delete it.",
)

RULES = {rule.name: rule for rules in BY_GATE.values() for rule in rules}
