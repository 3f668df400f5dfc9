"""Lint profiles: one for each agent, one for the Agent Skills specification, and the default."""

from apex_refinery.agents.interface import AGENTS, SPEC_KEYS, LintProfile, levels

DEFAULT = "all"
KNOWN_KEYS = SPEC_KEYS.union(*(agent.lint_profile.keys for agent in AGENTS.values()))
PROFILES = {
    DEFAULT: LintProfile(KNOWN_KEYS, levels(off="unknown-key dashes-in-value")),
    "spec": LintProfile(
        SPEC_KEYS,
        levels(
            error="missing-name name-format name-mismatch field-value",
            warning="argument-hint-list",
            off="dashes-in-value",
        ),
    ),
    **{name: agent.lint_profile for name, agent in AGENTS.items()},
}
