"""Claude Code's row in the table of agents."""

from apex_refinery.agents.interface import SPEC_KEYS, Agent, LintProfile, levels

_OWN_KEYS = {
    *("when_to_use", "argument-hint", "arguments", "disable-model-invocation", "user-invocable"),
    *("disallowed-tools", "model", "effort", "context", "agent", "background", "hooks", "paths", "shell"),
}


class ClaudeCode(Agent):
    name = "claude-code"
    project_folder = home_folder = ".claude"
    home_variable = "CLAUDE_CONFIG_DIR"
    project_skills = home_skills = (".claude/skills",)
    plugin_skills = (".claude/plugins/cache/*/*/*/skills",)
    command_copies = ".claude/commands/apex"
    takes_tool_list = True
    lint_profile = LintProfile(
        SPEC_KEYS | _OWN_KEYS,
        levels(
            warning="missing-front-matter missing-description description-too-long name-too-long"
            " duplicate-name",
            off="missing-name linked-skill-file",
        ),
        reads_metadata=False,
    )


AGENT = ClaudeCode()
