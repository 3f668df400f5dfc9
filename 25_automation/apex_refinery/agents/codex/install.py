"""Codex: commands as skills, prefix rules and the MCP server."""

import json

from apex_refinery.agents.install import ask_rules
from apex_refinery.agents.install.content import MCP_SERVER
from apex_refinery.agents.install.settings_file import SettingsFile
from apex_refinery.agents.interface import AgentSetup, InstallContent, Installer, InstallSite, SettingsEntry
from apex_refinery.common import frontmatter

_SERVER = MCP_SERVER | {
    # A headless run can call no tool without this. It is safe: no tool makes a person's decision.
    "default_tools_approval_mode": "approve",
}
# Codex hands a server only the variables that are named. Beside the runners' keys, these find the link to
# the checkout, reach a model through a proxy, and sign commits.
_PROXIES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")
_VARIABLES = ("XDG_STATE_HOME", *_PROXIES, *map(str.lower, _PROXIES), "SSL_CERT_FILE", "SSH_AUTH_SOCK")


def _rules() -> str:
    guarded = (*ask_rules.COMMANDS, *ask_rules.COMMANDS_WITH_FLAGS, "-C", "--")
    patterns = [[["apex", "apex.exe"], *words.split()] for words in guarded]
    patterns.append([["python", "python3", "py"], "-m", "apex_refinery"])
    rest = f'decision = "prompt", justification = {json.dumps(ask_rules.REASON)}'
    lines = (f"prefix_rule(pattern = {json.dumps(pattern)}, {rest})\n" for pattern in patterns)
    return "# Written by `apex install codex`.\n" + "".join(lines)


def _command_as_skill(name: str, content: InstallContent) -> str:
    """Codex has no custom commands, but it loads a skill when the prompt says `$apex:NAME`."""
    page = content.commands[name]
    header = f"name: {json.dumps(f'apex:{name}')}\ndescription: {json.dumps(page.description)}\n"
    header += "# apex-lint: disable name-format, name-mismatch\n"
    body = frontmatter.body(page.text).replace("$ARGUMENTS", "the rest of their message.")
    return f"---\n{header}---\n\n{body.lstrip()}"


def _setup(content: InstallContent, site: InstallSite) -> AgentSetup:
    skills = {f"skills/{name}": page.text for name, page in content.skills.items()}
    skills |= {f"commands/{name}": _command_as_skill(name, content) for name in content.commands}
    files = {f"skills/apex-refinery/{folder}/SKILL.md": text for folder, text in skills.items()}
    variables = list(dict.fromkeys([*_VARIABLES, *content.key_variables]))
    server = SettingsEntry("config.toml", ("mcp_servers", "apex"), _SERVER | {"env_vars": variables})
    return AgentSetup(files | {"rules/apex.rules": _rules()}, [server])


def _why_ignored(site: InstallSite) -> tuple[str, str] | None:
    keys = ("projects", str(site.project), "trust_level")
    if site.project and SettingsFile(site.agent.home() / "config.toml").get(keys) != "trusted":
        reason = "which Codex does not trust, so it ignores the rules and the MCP server"
        return reason, "Start `codex` here, and trust the project."
    return None


INSTALLER = Installer(
    program="codex",
    setup=_setup,
    first_command="$apex:improve_skill",
    caveats=(
        "Codex's rules see only how a command starts, so it asks before every `apex experiment run`, "
        "and cannot ask before an edit of apex.yaml.",
    ),
    project_caveats=("Codex loads the rules and the MCP server only once you trust this project.",),
    why_ignored=_why_ignored,
)
