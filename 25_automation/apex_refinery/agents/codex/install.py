"""Codex: commands as skills, prefix rules and the MCP server."""

import json

from apex_refinery.agents.install import ask_rules
from apex_refinery.agents.install.content import CommandPage, InstallContent
from apex_refinery.agents.install.setup import MCP_SERVER, RUNNER_KEYS, Agent, SettingsEntry, Wiring
from apex_refinery.common import frontmatter, layout

_SKILLS = layout.CODEX_SKILLS.removeprefix(".codex/")
_SERVER = MCP_SERVER | {
    # No tool decides anything for a person, and a headless run could call none without this.
    "default_tools_approval_mode": "approve",
}


def _rules() -> str:
    guarded = (*ask_rules.COMMANDS, *ask_rules.TAKE_THOSE_FLAGS, "-C", "--")
    patterns = [[["apex", "apex.exe"], *words.split()] for words in guarded]
    patterns.append([["python", "python3", "py"], "-m", "apex_refinery"])
    rest = f'decision = "prompt", justification = {json.dumps(ask_rules.REASON)}'
    lines = (f"prefix_rule(pattern = {json.dumps(pattern)}, {rest})\n" for pattern in patterns)
    return "# Written by `apex install codex`.\n" + "".join(lines)


def _command_as_skill(name: str, page: CommandPage) -> str:
    """Codex has no commands of the user's own. It puts a skill in the prompt that says `$apex:NAME`."""
    header = f"name: {json.dumps(f'apex:{name}')}\ndescription: {json.dumps(page.description)}\n"
    header += "# apex-lint: disable name-format, name-mismatch\n"
    body = frontmatter.body(page.text).replace("$ARGUMENTS", "the rest of their message.")
    return f"---\n{header}---\n\n{body.lstrip()}"


def _wiring(content: InstallContent, for_user: bool) -> Wiring:
    skills = {f"skills/{name}": page.text for name, page in content.skills.items()}
    skills |= {f"commands/{name}": _command_as_skill(name, page) for name, page in content.commands.items()}
    files = {f"{_SKILLS}/{folder}/SKILL.md": text for folder, text in skills.items()}
    # Codex hands a server only the variables that it names: here the link's place and the runners' keys.
    variables = list(dict.fromkeys(["XDG_STATE_HOME", *RUNNER_KEYS, *content.keys]))
    server = SettingsEntry("config.toml", ("mcp_servers", "apex"), _SERVER | {"env_vars": variables})
    return Wiring(files | {"rules/apex.rules": _rules()}, [server])


AGENT = Agent(
    name="codex",
    program="codex",
    project_folder=".codex",
    home_folder=".codex",
    home_variable="CODEX_HOME",
    wiring=_wiring,
    first_command="$apex:improve_skill",
    caveats=(
        "Codex's rules see only how a command starts, so it asks before every `apex experiment run`, "
        "and cannot ask before an edit of apex.yaml.",
    ),
    project_caveat="Codex loads the rules and the MCP server only once you trust this project.",
)
