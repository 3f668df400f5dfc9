"""Codex, as `codex exec --json`."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from apex_refinery.agents.runner.conversation import text_in, usage_of
from apex_refinery.agents.runner.driver import AgentRunner
from apex_refinery.agents.runner.interface import AgentAction, AgentReport, AgentTrial, AgentTurn, Invocation
from apex_refinery.agents.runner.options import AgentOptions, ModelService
from apex_refinery.agents.runner.skills import InstalledSkills
from apex_refinery.engine.runners.interface import ToolCall
from apex_refinery.engine.trial import NOT_REPORTED

_SERVICE = ModelService(
    "https://api.openai.com/v1",
    "OPENAI_API_KEY",
    "https://chatgpt.com/backend-api/codex",
    ("tokens", "access_token"),
    "With a subscription, run `codex login` and set `token_file: ~/.codex/auth.json`.",
)
_KEY_VARIABLE = "APEX_GATEWAY_KEY"
_MOCK_SETTINGS = {
    "bearer_token_env_var": _KEY_VARIABLE,
    "default_tools_approval_mode": "approve",
    "required": True,
}
# The first would keep descriptions from the model, which then could not pick a skill. The others go online.
_FEATURES_OFF = ("omit_skill_descriptions", "plugins", "apps")
_TOOL_FEATURES = ("shell_tool", "view_image", "goals", "multi_agent")
_NOT_TOOLS = ("agent_message", "reasoning", "error")
_NOT_INPUT = ("id", "type", "status", "aggregated_output", "exit_code", "result", "error")


class CodexRunner(AgentRunner[AgentOptions]):
    PROGRAM, PACKAGE = "codex", "@openai/codex"
    OPTIONS = AgentOptions

    def service(self) -> ModelService:
        return _SERVICE

    def invocation(self, trial: AgentTrial) -> Invocation:
        lines = (f"{key} = {_toml(value)}\n" for key, value in _settings(trial).items() if value is not None)
        arguments = ["exec", "--json", "--skip-git-repo-check"]
        files = {".codex/config.toml": "".join(lines)}
        return Invocation(arguments, ["resume", "--last", "-"], {_KEY_VARIABLE: trial.key}, files)

    @staticmethod
    def report(turns: Sequence[AgentTurn], installed: InstalledSkills) -> AgentReport:
        """Only the last event of a turn says how it went: `error` events also tell of retries that worked."""
        ending = turns[-1].of_type("turn.completed", "turn.failed")[-1]
        answers = [item["text"] for item in _items(turns[-1:]) if item["type"] == "agent_message"]
        used = ending.get("usage")  # For the whole conversation.
        return AgentReport(
            output=answers[-1] if answers else "",
            usage=usage_of(used["input_tokens"], used["output_tokens"]) if used else NOT_REPORTED,
            actions=tuple(_action(item) for item in _items(turns) if item["type"] not in _NOT_TOOLS),
            skills=tuple(_mentioned_skills(turns, installed)),
            error=ending["error"]["message"] if ending["type"] == "turn.failed" else None,
        )


def _settings(trial: AgentTrial) -> dict[str, Any]:
    provider = {"name": "Apex", "base_url": trial.url, "wire_api": "responses", "env_key": _KEY_VARIABLE}
    provider_retries = {"request_max_retries": 0, "stream_max_retries": trial.options.retries}
    off = {*_FEATURES_OFF, *(_TOOL_FEATURES if trial.is_judge else ())}
    if trial.opens_files:
        # It reads with its shell, which in a live run could reach everything.
        off -= {"view_image"} if trial.is_live else {"view_image", "shell_tool"}
    own_sandbox = "read-only" if trial.is_judge else "workspace-write"
    return {
        "model": trial.options.model,
        "model_provider": "apex",
        "model_reasoning_effort": trial.options.settings.effort or None,
        "developer_instructions": trial.instructions or None,
        "approval_policy": "never",
        # Its own sandbox cannot start inside another, and is better than none.
        "sandbox_mode": "danger-full-access" if trial.is_confined else own_sandbox,
        "web_search": None if trial.may_search else "disabled",
        "agents.enabled": False if trial.is_judge else None,
        "analytics.enabled": False,
        **{f"features.{name}": False for name in sorted(off)},
        **{
            f"mcp_servers.{_toml(name)}.{key}": value
            for name, url in trial.mocks.items()
            for key, value in {"url": url, **_MOCK_SETTINGS}.items()
        },
        **{f"model_providers.apex.{key}": value for key, value in (provider | provider_retries).items()},
    }


def _toml(value: object) -> str:
    """JSON is TOML too, but for its escapes of surrogates and its bare DEL."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _items(turns: Sequence[AgentTurn]) -> list[dict[str, Any]]:
    """In the order in which they began, each in its last state. A command may outlast its turn."""
    states = {
        (number, event["item"]["id"]): event["item"]
        for number, turn in enumerate(turns)
        for event in turn.of_type("item.started", "item.updated", "item.completed")
    }
    return list(states.values())


def _action(item: dict[str, Any]) -> AgentAction:
    given = {key: value for key, value in item.items() if key not in _NOT_INPUT}
    answer = text_in((item.get("result") or {}).get("content")) if item["type"] == "mcp_tool_call" else ""
    return AgentAction(ToolCall(item["type"], given), item.get("aggregated_output", answer))


def _mentioned_skills(turns: Sequence[AgentTurn], installed: InstalledSkills) -> Iterator[str]:
    """`$name`, or `$plugin:name` for a plugin's, loads a skill with no event."""
    words = {word for turn in turns for word in re.findall(r"\$([\w:-]+)", turn.prompt)}
    prefix = f"{installed.plugin}:" if installed.plugin else ""
    return (prefix + skill.name for skill in installed.skills if prefix + skill.name in words)


RUNNER = CodexRunner
