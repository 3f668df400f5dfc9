"""Whether each agent is there, and wired up. No agent is started: only its files are read."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from apex_refinery.agents.claude_code import install as claude_code
from apex_refinery.agents.codex import install as codex
from apex_refinery.agents.install.diagnosis import HealthCheck
from apex_refinery.agents.install.installer import plan_for
from apex_refinery.agents.install.receipt import has_receipt
from apex_refinery.agents.install.settings_file import SettingsFile
from apex_refinery.agents.install.setup import Agent, InstallSite
from apex_refinery.agents.install.sites import home_site, project_site
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import count


def examine_agent(agent: Agent, project: Path | None, checkout: Path | None) -> Iterator[HealthCheck]:
    sites = [*([project_site(agent, project)] if project else []), home_site(agent)]
    if program := shutil.which(agent.program):
        yield HealthCheck(agent.name, "ok", program)
    else:
        yield HealthCheck(
            agent.name, "missing", f"no `{agent.program}` on PATH", "Install it, if you use it."
        )
    try:
        wired = [_wiring(site, checkout) for site in sites if has_receipt(site)]
        yield from wired or ([_unwired(agent, sites)] if program else [])
    except ApexError as error:
        yield HealthCheck(f"{agent.name} wiring", "broken", error.message, error.remedy)


def _wiring(site: InstallSite, checkout: Path | None) -> HealthCheck:
    name, where = f"{site.agent.name} wiring", "for this project" if site.project else "for every project"
    plan = plan_for(site, checkout)
    if plan.writes:
        detail = f"{where}, but incomplete or out of date in {count(len(plan.writes), 'file')}"
        return HealthCheck(name, "broken", detail, f"Run `{site.install_command}`.")
    if site.agent == codex.AGENT and site.project and not _codex_trusts(site.project):
        detail = f"{where}, which Codex does not trust, so it ignores the rules and the MCP server"
        return HealthCheck(name, "broken", detail, "Start `codex` here, and trust the project.")
    return HealthCheck(name, "ok", where + "".join(f"; you changed {it}" for it in plan.kept))


def _unwired(agent: Agent, sites: list[InstallSite]) -> HealthCheck:
    has_plugin = agent == claude_code.AGENT and any(map(_enables_the_plugin, sites))
    detail = "only the plugin, which cannot carry the ask rules" if has_plugin else "not wired up"
    remedy = f"Run `apex install {agent.name}`, with --user for every project."
    return HealthCheck(f"{agent.name} wiring", "missing", detail, remedy)


def _enables_the_plugin(site: InstallSite) -> bool:
    plugins = SettingsFile(site.folder / "settings.json").get(("enabledPlugins",))
    return isinstance(plugins, dict) and any(on and name.startswith("apex@") for name, on in plugins.items())


def _codex_trusts(project: Path) -> bool:
    settings = SettingsFile(home_site(codex.AGENT).folder / "config.toml")
    return bool(settings.get(("projects", str(project), "trust_level")) == "trusted")
