"""Lint profiles: one for each agent, one for the Agent Skills specification, and the default."""

from apex_refinery.agents.interface import AGENTS, CLAUDE_RULES, SPEC_KEYS, LintProfile, levels

DEFAULT = "all"
KNOWN_KEYS = SPEC_KEYS.union(*(agent.lint_profile.keys for agent in AGENTS.values()))
PROFILES = {
    DEFAULT: LintProfile(KNOWN_KEYS, levels(off="unknown-key dashes-in-value")),
    # Its errors are those of the specification's own validator.
    "spec": LintProfile(
        SPEC_KEYS,
        levels(
            error="missing-name name-format name-mismatch unknown-key misspelt-key",
            warning="argument-hint-list broken-link duplicate-name file-name-case unquoted-hash",
            off=f"{CLAUDE_RULES} angle-brackets linked-skill-file",
        ),
        reads_metadata=False,
    ),
    **{name: agent.lint_profile for name, agent in AGENTS.items()},
}
