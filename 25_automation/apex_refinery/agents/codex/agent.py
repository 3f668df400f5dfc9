"""Codex's row in the table of agents."""

from apex_refinery.agents.interface import CLAUDE_RULES, SPEC_KEYS, Agent, LintProfile, levels


class Codex(Agent):
    name = "codex"
    project_folder = home_folder = ".codex"
    home_variable = "CODEX_HOME"
    project_skills = home_skills = (".agents/skills", ".codex/skills")
    apex_skills = ".codex/skills/apex-refinery"
    lint_profile = LintProfile(
        SPEC_KEYS,
        levels(error="linked-skill-file", warning="argument-hint-list duplicate-name", off=CLAUDE_RULES),
    )


AGENT = Codex()
