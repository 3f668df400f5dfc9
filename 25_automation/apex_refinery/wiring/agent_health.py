"""Whether each agent is there, and wired up. No agent is started: only its files are read."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from apex_refinery.base.errors import ApexError
from apex_refinery.base.text import count
from apex_refinery.wiring import claude_code, codex
from apex_refinery.wiring.diagnosis import Diagnosis
from apex_refinery.wiring.installing import plan_for
from apex_refinery.wiring.pieces import Agent, Site
from apex_refinery.wiring.receipt import has_receipt
from apex_refinery.wiring.settings_file import SettingsFile
from apex_refinery.wiring.sites import home_site, project_site


def examine_agent(agent: Agent, project: Path | None, checkout: Path | None) -> Iterator[Diagnosis]:
    sites = [*([project_site(agent, project)] if project else []), home_site(agent)]
    if program := shutil.which(agent.program):
        yield Diagnosis(agent.name, "ok", program)
    else:
        yield Diagnosis(agent.name, "missing", f"no `{agent.program}` on PATH", "Install it, if you use it.")
    try:
        wired = [_wiring(site, checkout) for site in sites if has_receipt(site)]
        yield from wired or ([_unwired(agent, sites)] if program else [])
    except ApexError as error:
        yield Diagnosis(f"{agent.name} wiring", "broken", error.message, error.remedy)


def _wiring(site: Site, checkout: Path | None) -> Diagnosis:
    name, where = f"{site.agent.name} wiring", "for this project" if site.project else "for every project"
    plan = plan_for(site, checkout)
    if plan.writes:
        detail = f"{where}, but incomplete or out of date in {count(len(plan.writes), 'file')}"
        return Diagnosis(name, "broken", detail, f"Run `{site.install_command}`.")
    if site.agent == codex.AGENT and site.project and not _codex_trusts(site.project):
        detail = f"{where}, which Codex does not trust, so it ignores the rules and the MCP server"
        return Diagnosis(name, "broken", detail, "Start `codex` here, and trust the project.")
    return Diagnosis(name, "ok", where + "".join(f"; you changed {it}" for it in plan.kept))


def _unwired(agent: Agent, sites: list[Site]) -> Diagnosis:
    has_plugin = agent == claude_code.AGENT and any(map(_enables_the_plugin, sites))
    detail = "only the plugin, which cannot carry the ask rules" if has_plugin else "not wired up"
    remedy = f"Run `apex install {agent.name}`, with --user for every project."
    return Diagnosis(f"{agent.name} wiring", "missing", detail, remedy)


def _enables_the_plugin(site: Site) -> bool:
    plugins = SettingsFile(site.folder / "settings.json").get(("enabledPlugins",))
    return isinstance(plugins, dict) and any(on and name.startswith("apex@") for name, on in plugins.items())


def _codex_trusts(project: Path) -> bool:
    settings = SettingsFile(home_site(codex.AGENT).folder / "config.toml")
    return bool(settings.get(("projects", str(project), "trust_level")) == "trusted")
