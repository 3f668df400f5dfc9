"""Pi, as `pi -p --mode json`."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from apex_refinery.agents.runner.conversation import text_in, usage_of
from apex_refinery.agents.runner.driver import AgentRunner
from apex_refinery.agents.runner.interface import AgentAction, AgentReport, AgentTrial, AgentTurn, Invocation
from apex_refinery.agents.runner.options import AgentOptions, ModelService
from apex_refinery.agents.runner.skills import InstalledSkills
from apex_refinery.common.validation import Text, one_of, parse
from apex_refinery.engine.runners.interface import ToolCall
from apex_refinery.engine.trial import Usage

_CHATGPT = "https://chatgpt.com/backend-api"
_HINT = "With a ChatGPT plan, set `provider: openai-codex` and `token_file: ~/.pi/agent/auth.json`."
_SERVICES = {
    "anthropic": ModelService("https://api.anthropic.com", "ANTHROPIC_API_KEY", token_hint=_HINT),
    "openai": ModelService("https://api.openai.com/v1", "OPENAI_API_KEY", token_hint=_HINT),
    "openai-codex": ModelService(_CHATGPT, "", _CHATGPT, ("openai-codex", "access"), _HINT, takes_zstd=True),
    "compatible": ModelService("https://api.openai.com/v1"),
}
_QUIET = {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}


class _PiOptions(AgentOptions):
    provider: str = "anthropic"

    def __post_init__(self) -> None:
        if one_of(self.provider, _SERVICES, "provider") == "compatible":
            parse(self.base_url, Text, "base_url")


class PiRunner(AgentRunner[_PiOptions]):
    PROGRAM, PACKAGE = "pi", "@earendil-works/pi-coding-agent"
    OPTIONS = _PiOptions

    def service(self) -> ModelService:
        return _SERVICES[self.options.provider].replace(has_prices=self.options.provider != "compatible")

    def invocation(self, trial: AgentTrial) -> Invocation:
        name = self.options.provider
        provider: dict[str, Any] = {"baseUrl": trial.url, "apiKey": trial.key}
        if name == "compatible":
            provider |= {"api": "openai-completions", "models": [{"id": trial.options.model}]}
        settings = {"retry": {"maxRetries": trial.options.retries}, "transport": "sse"}
        mocks = {name: it | {"exposure": "direct"} for name, it in trial.mock_servers.items()}
        files = {
            ".pi/agent/models.json": json.dumps({"providers": {name: provider}}),
            ".pi/agent/settings.json": json.dumps(settings),
            **({".pi/agent/mcp.json": json.dumps({"mcpServers": mocks})} if mocks else {}),
            **({".pi/agent/APPEND_SYSTEM.md": trial.instructions} if trial.instructions else {}),
        }
        arguments = ["-p", "--mode", "json", "--approve", "--provider", name, "--model", trial.options.model]
        arguments += ["--thinking", trial.options.settings.effort] if trial.options.settings.effort else []
        if trial.is_judge:
            arguments += ["--tools", "read,grep,find,ls"] if trial.opens_files else ["--no-tools"]
        return Invocation(arguments, ["--continue"], _QUIET, files)

    @staticmethod
    def report(turns: Sequence[AgentTurn], installed: InstalledSkills) -> AgentReport:
        """Pi exits with 0 after an API error. Only its last message counts: earlier errors were retried."""
        last = _messages(turns[-1:], "assistant")[-1]
        failed = last["stopReason"] not in ("stop", "length")
        prompts = [text_in(message["content"]) for message in _messages(turns, "user")]
        return AgentReport(
            output=text_in(last["content"]),
            usage=_usage(turns),
            actions=tuple(_actions(turns)),
            skills=tuple(typed[1] for text in prompts if (typed := re.match(r'<skill name="([^"]+)"', text))),
            error=(last.get("errorMessage") or f"it stopped early ({last['stopReason']})")
            if failed
            else None,
            truncated=last["stopReason"] == "length",
        )


def _messages(turns: Sequence[AgentTurn], role: str) -> list[dict[str, Any]]:
    messages = [event["message"] for turn in turns for event in turn.of_type("message_end")]
    return [message for message in messages if message["role"] == role]


def _actions(turns: Sequence[AgentTurn]) -> Iterator[AgentAction]:
    results = {it["toolCallId"]: text_in(it["content"]) for it in _messages(turns, "toolResult")}
    for message in _messages(turns, "assistant"):
        for block in message["content"] if message["stopReason"] != "error" else ():
            if block["type"] == "toolCall":
                yield AgentAction(ToolCall(block["name"], block["arguments"]), results.get(block["id"], ""))


def _usage(turns: Sequence[AgentTurn]) -> Usage:
    calls = [message["usage"] for message in _messages(turns, "assistant")]
    read = sum(call["input"] + call["cacheRead"] + call["cacheWrite"] for call in calls)
    # For a model that it does not know, Pi takes the prices of another.
    is_guessed = "not found for provider" in turns[0].log
    cost = None if is_guessed else sum(call["cost"]["total"] for call in calls)
    return usage_of(read, sum(call["output"] for call in calls), cost)


RUNNER = PiRunner
