"""Runners by name: the built-in ones, one for each agent, and those of other packages."""

from functools import cache
from pkgutil import resolve_name
from typing import Any, cast

from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.validation import ValidationError, one_of, parse, under
from apex_refinery.engine.runners.interface import RunnerContext, TrialRunner

GROUP = "apex_refinery.runners"
# Not entry points, because finding those reads the metadata of every installed package.
_BUILT_IN = {
    "anthropic": "apex_refinery.engine.runners.chat_apis:AnthropicRunner",
    "command": "apex_refinery.engine.runners.command:CommandRunner",
    "openai": "apex_refinery.engine.runners.chat_apis:OpenAIRunner",
    "widget": "apex_refinery.widgets.runner:make_widget_runner",
}


@cache
def _installed() -> frozenset[tuple[str, str]]:
    from importlib.metadata import entry_points

    return frozenset((it.name, f"{it.module}:{it.attr or ''}") for it in entry_points(group=GROUP))


def make_runner(options: Any, context: RunnerContext, *keys: str | int) -> TrialRunner:
    """Raises ValidationError. `keys` lead to `options` in their document."""
    with under(*keys):
        options = parse(options, dict[str, Any])
        kind = options.get("kind")
        is_built_in = str(kind) in (*_BUILT_IN, *AGENTS)
        try:
            factory = _built_in(kind) if is_built_in else resolve_name(_plug_in(kind))
        except (ImportError, AttributeError) as error:
            reason = f"this runner cannot be loaded ({error})"
            raise ValidationError(("kind",), reason, "Reinstall the package that provides it.") from None
        if not is_built_in:
            from apex_refinery.engine.runners.plug_in import PlugInRunner

            return PlugInRunner(factory, options)
        return cast(TrialRunner, factory(options, context))


def _built_in(kind: str) -> Any:
    return resolve_name(_BUILT_IN[kind]) if kind in _BUILT_IN else AGENTS[kind].runner()


def _plug_in(kind: object) -> str:
    one_of(kind, sorted({*_BUILT_IN, *AGENTS, *(name for name, _ in _installed())}), "kind")
    first, *others = sorted(factory for name, factory in _installed() if name == kind)
    if others:
        reason = f"{' and '.join([first, *others])} both claim this name"
        raise ValidationError(("kind",), reason, "Uninstall one of them.")
    return first
