"""Runners by name: the built-in ones, and those that other packages register as entry points."""

from functools import cache
from pkgutil import resolve_name
from typing import cast

from apex_refinery.common.node import Node
from apex_refinery.engine.runners.interface import RunnerContext, RunnerFactory, TrialRunner

GROUP = "apex_refinery.runners"
# Not entry points, because finding those reads the metadata of every installed package.
_BUILT_IN = {
    "anthropic": "apex_refinery.engine.runners.anthropic:AnthropicRunner",
    "claude-code": "apex_refinery.agents.claude_code.runner:ClaudeCodeRunner",
    "codex": "apex_refinery.agents.codex.runner:CodexRunner",
    "command": "apex_refinery.engine.runners.command:CommandRunner",
    "openai": "apex_refinery.engine.runners.openai:OpenAIRunner",
    "pi": "apex_refinery.agents.pi.runner:PiRunner",
    "widget": "apex_refinery.widgets.runner:make_widget_runner",
}


@cache
def _installed() -> frozenset[tuple[str, str]]:
    from importlib.metadata import entry_points

    return frozenset((it.name, f"{it.module}:{it.attr or ''}") for it in entry_points(group=GROUP))


def make_runner(options: Node, context: RunnerContext) -> TrialRunner:
    """Raises ValidationError."""
    place = options.get("kind")
    built_in = _BUILT_IN.get(str(place.value))
    try:
        factory = resolve_name(built_in or _plug_in(place))
    except (ImportError, AttributeError) as error:
        place.fail(f"this runner cannot be loaded ({error})", "Reinstall the package that provides it.")
    if built_in:
        return cast(RunnerFactory, factory)(options, context)
    from apex_refinery.engine.runners.plug_in import PlugInRunner

    return PlugInRunner(factory, options)


def _plug_in(place: Node) -> str:
    kind = place.choice(sorted({*_BUILT_IN, *(name for name, _ in _installed())}))
    first, *others = sorted(factory for name, factory in _installed() if name == kind)
    if others:
        place.fail(f"{' and '.join([first, *others])} both claim this name", "Uninstall one of them.")
    return first
