"""Codex's row in the table of agents."""

from apex_refinery.agents.interface import SPEC_KEYS, Agent, LintProfile, levels


class Codex(Agent):
    name = "codex"
    project_folder = home_folder = ".codex"
    home_variable = "CODEX_HOME"
    project_skills = home_skills = (".agents/skills", ".codex/skills")
    apex_skills = ".codex/skills/apex-refinery"
    lint_profile = LintProfile(
        SPEC_KEYS, levels(warning="argument-hint-list duplicate-name", off="dashes-in-value")
    )


AGENT = Codex()
