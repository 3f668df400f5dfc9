"""What a case needs that a runner lacks."""

from collections.abc import Iterator, Mapping, Set
from typing import Any

from apex_refinery.common.agent_table import AGENTS
from apex_refinery.engine.cases.case import DEFAULTS, PLAYER, Case, Check
from apex_refinery.engine.check_types.table import type_of
from apex_refinery.engine.runners.abilities import AGENT_ABILITIES, CHAT_ABILITIES, COMMAND_ABILITIES
from apex_refinery.engine.values import text_or_none

_CHAT_KINDS = ("openai", "anthropic")
# Limits on an agent. Other runners cannot exceed them, so they may ignore them.
_AGENT_LIMITS = ("max_turns", "timeout_seconds", "allowed_tools", "add_dirs")
_REMEDIES = {
    "skills": "Use a runner that sees which skill is picked (`claude-code`, `codex`, `pi`, or a `command` "
    "with `reports: [skills]`).",
    "tools": "Use a runner that sees tool calls, such as an agent, or a `command` with `reports: [tools]`.",
    "files": "Use a runner with a working folder, such as `command`.",
    "mocks": "Use an agent as the runner: `claude-code`, `codex` or `pi`.",
    **dict.fromkeys(("scaffold_script", "env"), "Use an agent or a `command` as the runner."),
    "cost": "Give `prices` for every model, or use a `command` with `reports: [cost]`.",
}

# What keeps a case from running, and the remedy.
Obstacle = tuple[str, str]


def stated_abilities(options: Mapping[str, Any], case: Case) -> frozenset[str]:
    """From a runner's settings alone, for `check`, which makes no runner. Where in doubt, it is able."""
    kind = str(options.get("kind"))
    if agent := AGENTS.get(kind):
        return AGENT_ABILITIES | {"skills", "cost", *["allowed_tools"] * agent.takes_tool_list}
    if kind == "command":
        return COMMAND_ABILITIES | set(map(str, options.get("reports") or ()))
    if kind not in _CHAT_KINDS:
        return frozenset({"cost"})
    # The price list is slow to load, so it is read only for a case that needs it.
    needs_cost = any(type_of(check).ability == "cost" for check in case.checks)
    return CHAT_ABILITIES | ({"cost"} if needs_cost and _has_prices(options) else set())


def _has_prices(options: Mapping[str, Any]) -> bool:
    from apex_refinery.engine.runners.prices import PriceList

    model = str(options.get("model"))
    return model in (options.get("prices") or ()) or PriceList(str(options.get("base_url") or "")).lists(
        model
    )


def obstacles_to_input(case: Case, abilities: Set[str]) -> Iterator[Obstacle]:
    for key, value in case.agent.items():
        is_honoured = key in (PLAYER, DEFAULTS) or key in abilities
        if value and not is_honoured and ("agent" in abilities or key not in _AGENT_LIMITS):
            other = "Remove it." if key in _AGENT_LIMITS else "Give the case its input as `files`."
            yield f"this runner does not support `{key}`", _REMEDIES.get(key, other)
    for name, content in case.files.items() if "files" not in abilities else ():
        if text_or_none(content) is None:
            yield f"the input file {name} is not text", _REMEDIES["files"]


def obstacle_to_check(check: Check, abilities: Set[str]) -> Obstacle | None:
    need = "files" if check.select and check.select.file else type_of(check).ability
    if need is None or need in abilities:
        return None
    remedy = _REMEDIES.get(need, f"Use a runner that reports {need}.")
    return f"this runner cannot measure `{check.name}`", remedy
