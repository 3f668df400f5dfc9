"""Claude Code, as `claude -p` with a stream of JSON events."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from apex_refinery.agents.claude_code.trial_tools import mock_servers, tool_flags
from apex_refinery.agents.runner.conversation import text_in, usage_of
from apex_refinery.agents.runner.driver import AgentRunner
from apex_refinery.agents.runner.interface import AgentAction, AgentReport, AgentTrial, AgentTurn, Invocation
from apex_refinery.agents.runner.options import AgentOptions, ModelService
from apex_refinery.agents.runner.skills import InstalledSkills
from apex_refinery.common.validation import Texts, ValidationError
from apex_refinery.engine.runners.interface import ToolCall
from apex_refinery.engine.runners.options import BEARER_VARIABLE
from apex_refinery.engine.trial import Usage, total_usage

_URL = "https://api.anthropic.com"
_HINT = (
    "With a subscription, `claude setup-token` prints a token: name its variable in `token_env`. "
    "Apex does not read the macOS Keychain."
)
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": "Amazon Bedrock",
    "CLAUDE_CODE_USE_VERTEX": "Google Vertex AI",
    "CLAUDE_CODE_USE_FOUNDRY": "Microsoft Foundry",
}
_USE_A_GATEWAY = "name a server that speaks the Messages API in `base_url`, and its token in `auth_token_env`"
_SERVICE = ModelService(
    _URL, "ANTHROPIC_API_KEY", _URL, ("claudeAiOauth", "accessToken"), _HINT, has_prices=True
)
_HEADLESS = ("-p", "--output-format", "stream-json", "--verbose", "--permission-mode", "dontAsk")
# With a fallback, another model's answer would be credited to this one.
_SWITCHES = (
    "CLAUDE_CODE_NO_MODEL_FALLBACK",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
)
_READ_TOKENS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_OWN_TOKENS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")


class _ClaudeCodeOptions(AgentOptions):
    allowed_tools: Texts = Texts()

    def __post_init__(self) -> None:
        for variable in _CLOUDS.keys() & self.env.keys():
            reason = f"Apex cannot log in through {_CLOUDS[variable]}"
            raise ValidationError(("env", variable), reason, f"Remove it, and {_USE_A_GATEWAY}.")


class ClaudeCodeRunner(AgentRunner[_ClaudeCodeOptions]):
    PROGRAM, PACKAGE = "claude", "@anthropic-ai/claude-code"
    OPTIONS, ABILITIES = _ClaudeCodeOptions, ("allowed_tools",)
    SKILLS, PLUGINS = ".claude/skills", "plugins"
    LIMITS_ITS_TURNS = True

    def service(self) -> ModelService:
        return _SERVICE

    def key_remedy(self) -> str:
        variables = self._context.environment
        for variable, cloud in _CLOUDS.items():
            if variables.get(variable, "") not in ("", "0", "false"):
                return f"Apex cannot log in through {cloud} ({variable}). Set the key, or {_USE_A_GATEWAY}."
        if variables.get(BEARER_VARIABLE) and not self.options.base_url:
            return (
                f"Set it, or add `auth_token_env: {BEARER_VARIABLE}` and that token's server as `base_url`."
            )
        return super().key_remedy()

    def invocation(self, trial: AgentTrial) -> Invocation:
        environment = dict.fromkeys(_SWITCHES, "1") | {
            "ANTHROPIC_BASE_URL": trial.url,
            "CLAUDE_CODE_OAUTH_TOKEN" if trial.uses_subscription else "ANTHROPIC_API_KEY": trial.key,
            "CLAUDE_CODE_MAX_RETRIES": str(trial.options.retries),
            # On macOS it would write under /tmp, which the sandbox forbids.
            "CLAUDE_CODE_TMPDIR": str(trial.home.parent / "tmp"),
        }
        if trial.is_judge:  # A trial may have written a CLAUDE.md.
            environment["CLAUDE_CODE_DISABLE_CLAUDE_MDS"] = "1"
        files = {"instructions.md": trial.instructions} if trial.instructions else {}
        servers = mock_servers(trial)
        files |= {"mocks.json": json.dumps({"mcpServers": servers})} if servers else {}
        flags = [*_flags(trial), *tool_flags(trial, self.options.allowed_tools, list(servers))]
        return Invocation([*_HEADLESS, *flags], ["--continue"], environment, files)

    @staticmethod
    def report(turns: Sequence[AgentTurn], installed: InstalledSkills) -> AgentReport:
        result = turns[-1].of_type("result")[-1]
        truncated = result["subtype"] == "error_max_turns" or result.get("stop_reason") == "max_tokens"
        results = {block["tool_use_id"]: block for block in _blocks(turns, "user", "tool_result")}
        uses = [(use, results.get(use["id"], {})) for use in _blocks(turns, "assistant", "tool_use")]
        chosen = [
            it["input"]["skill"] for it, got in uses if it["name"] == "Skill" and not got.get("is_error")
        ]
        return AgentReport(
            output="" if result["is_error"] else result["result"],
            usage=_usage_of_all(turns),
            actions=tuple(
                AgentAction(ToolCall(use["name"], use["input"]), text_in(got.get("content")))
                for use, got in uses
            ),
            skills=(*_typed_skills(turns), *(name.strip().removeprefix("/") for name in chosen)),
            error=_why_invalid(turns[-1], installed) or (None if truncated else _error(result)),
            truncated=truncated,
        )


def _flags(trial: AgentTrial) -> Iterator[str]:
    values = {
        "model": trial.options.model,
        "effort": trial.options.settings.effort,
        "max-turns": trial.options.max_turns,
        "max-budget-usd": trial.options.max_cost_per_trial,
        "plugin-dir": trial.plugin,
        "append-system-prompt-file": trial.instructions and trial.home / "instructions.md",
        "mcp-config": trial.mocks and trial.home / "mocks.json",
    }
    yield from (f"--{flag}={value}" for flag, value in values.items() if value)


def _blocks(turns: Sequence[AgentTurn], role: str, kind: str) -> list[dict[str, Any]]:
    contents = [event["message"]["content"] for turn in turns for event in turn.of_type(role)]
    return [block for it in contents if isinstance(it, list) for block in it if block["type"] == kind]


def _start_of(turn: AgentTurn) -> dict[str, Any]:
    return [event for event in turn.of_type("system") if event["subtype"] == "init"][-1]


def _typed_skills(turns: Sequence[AgentTurn]) -> Iterator[str]:
    """`/name` loads a skill with no event."""
    for turn in turns:
        word = next(iter(turn.prompt.split()), "")
        names = _start_of(turn)["skills"]
        yield from (name for name in names if word in (f"/{name}", f"/{name.rpartition(':')[2]}"))


def _usage_of_all(turns: Sequence[AgentTurn]) -> Usage:
    """Newer versions carry `modelUsage` over from earlier prompts. Older ones start it afresh."""
    first, *later = (turn.of_type("result")[-1] for turn in turns)
    used = _usage(first)
    for result in later:
        stated, own = _usage(result), result.get("usage", {})
        least = (used.tokens or 0) + sum(own.get(kind) or 0 for kind in _OWN_TOKENS)
        used = stated if (stated.tokens or 0) >= least else total_usage([used, stated])
    return used


def _usage(result: dict[str, Any]) -> Usage:
    """`modelUsage` counts subagents too, which `usage` does not."""
    models = result["modelUsage"].values()
    read = sum(model.get(kind, 0) for model in models for kind in _READ_TOKENS)
    is_guessed = any(model.get("costBasis") == "unknown" for model in models)
    cost = None if is_guessed else result["total_cost_usd"]
    return usage_of(read, sum(model["outputTokens"] for model in models), cost)


def _error(result: dict[str, Any]) -> str | None:
    """An API error has the subtype `success`."""
    said = result.get("result") or "; ".join(result.get("errors", ())) or result["subtype"]
    return str(said) if result["is_error"] else None


def _why_invalid(turn: AgentTurn, installed: InstalledSkills) -> str | None:
    if any(event["subtype"] == "model_fallback" for event in turn.of_type("system")):
        return "it fell back on another model"
    for event in (it for it in turn.of_type("system") if it["subtype"] == "task_notification"):
        # The agent goes on without that work, and reports success.
        if event.get("status") == "failed" and "API Error" in (summary := str(event.get("summary"))):
            return f"a subagent's call of the model failed: {summary}"
    if installed.plugin and installed.plugin not in [it["name"] for it in _start_of(turn)["plugins"]]:
        return f"it did not load the plugin {installed.plugin}: `claude plugin validate` says why"
    return None


RUNNER = ClaudeCodeRunner
