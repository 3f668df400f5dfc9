"""Pi's row in the table of agents."""

from apex_refinery.agents.interface import CLAUDE_RULES, SPEC_KEYS, Agent, LintProfile, levels


class Pi(Agent):
    name = "pi"
    project_folder, home_folder = ".pi", ".pi/agent"
    home_variable = "PI_CODING_AGENT_DIR"
    project_skills = (".pi/skills", ".agents/skills")
    home_skills = (".pi/agent/skills", ".agents/skills")
    lint_profile = LintProfile(
        SPEC_KEYS | {"disable-model-invocation"},
        levels(
            warning="argument-hint-list description-too-long name-too-long file-name-case",
            off=f"{CLAUDE_RULES} angle-brackets linked-skill-file",
        ),
        reads_metadata=False,
    )


AGENT = Pi()
