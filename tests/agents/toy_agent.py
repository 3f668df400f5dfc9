"""An agent that Apex does not ship. Run as a script, this is `apex` with one more row in the table."""

import json

from apex_refinery.agents.events import AgentReply, SkillLoaded, UserPrompt
from apex_refinery.agents.install.content import MCP_SERVER
from apex_refinery.agents.interface import (
    SPEC_KEYS,
    Agent,
    AgentSetup,
    Installer,
    LintProfile,
    SettingsEntry,
    TranscriptFormat,
    levels,
)
from apex_refinery.agents.runner.driver import AgentRunner
from apex_refinery.agents.runner.interface import AgentReport, Invocation
from apex_refinery.agents.runner.options import AgentOptions, ModelService
from apex_refinery.common.agent_table import AGENTS

# The program answers with the last line of the skill that is installed in its home.
_SCRIPT = """
line=$(find "$HOME/.toy/lore" -name SKILL.md -exec tail -n 1 {} +)
echo "{\\"type\\": \\"answer\\", \\"text\\": \\"$line\\"}"
"""
_EVENTS = {"human": UserPrompt, "toy": AgentReply, "lore": SkillLoaded}


class ToyRunner(AgentRunner):
    PROGRAM, PACKAGE = "sh", "toy"
    SKILLS = PLUGINS = ".toy/lore"
    OPTIONS = AgentOptions

    def service(self):
        return ModelService("http://127.0.0.1:9")

    def invocation(self, trial):
        return Invocation(["-c", _SCRIPT], [], {}, {})

    def report(self, turns, installed):
        return AgentReport(turns[-1].of_type("answer")[-1]["text"])


def _setup(content, site):
    files = {"commands.json": json.dumps(sorted(content.commands))}
    return AgentSetup(files, [SettingsEntry("toy.json", ("servers", "apex"), MCP_SERVER)])


def _why_ignored(site):
    return ("but the toy is off", "Switch it on.") if (site.folder / "off").exists() else None


class Toy(Agent):
    name = "toy"
    project_folder = home_folder = ".toy"
    home_variable = "TOY_HOME"
    project_skills = home_skills = (".toy/lore",)
    lint_profile = LintProfile(SPEC_KEYS | {"colour"}, levels(error="unknown-key"))

    def runner(self):
        return ToyRunner

    def installer(self):
        return Installer("sh", _setup, "toy improve_skill", why_ignored=_why_ignored)

    def transcripts(self):
        return TranscriptFormat(
            glob=lambda project: "talks/*.jsonl",
            recognises=lambda row: row.get("who") in _EVENTS,
            events_of=lambda row: [_EVENTS[row["who"]](row["what"])],
        )


AGENT = Toy()

if __name__ == "__main__":
    AGENTS.rows["toy"] = "__main__:AGENT"

    from apex_refinery.cli.main import main

    main()
