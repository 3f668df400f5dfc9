"""Codex's row in the table of agents."""

from collections.abc import Callable

from apex_refinery.agents.interface import SPEC_KEYS, Agent, Installer, LintProfile, TranscriptFormat, levels


class Codex(Agent):
    name = "codex"
    project_folder = home_folder = ".codex"
    home_variable = "CODEX_HOME"
    project_skills = home_skills = (".agents/skills", ".codex/skills")
    apex_skills = ".codex/skills/apex-refinery"
    lint_profile = LintProfile(
        SPEC_KEYS, levels(warning="argument-hint-list duplicate-name", off="dashes-in-value")
    )

    def runner(self) -> Callable[..., object]:
        from apex_refinery.agents.codex.runner import CodexRunner

        return CodexRunner

    def installer(self) -> Installer:
        from apex_refinery.agents.codex.install import INSTALLER

        return INSTALLER

    def transcripts(self) -> TranscriptFormat:
        from apex_refinery.agents.codex.transcript import FORMAT

        return FORMAT


AGENT = Codex()
