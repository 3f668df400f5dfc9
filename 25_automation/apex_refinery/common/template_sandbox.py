"""Jinja's sandbox keeps a template from Python's objects, but lets it take any time and memory."""

from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from jinja2 import Template, nodes, pass_context
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from apex_refinery.common import limits

_steps: ContextVar[int] = ContextVar("steps", default=0)
# Python refuses to print a number much longer than this.
_MOST_BITS = 14_000


class BoundedEnvironment(ImmutableSandboxedEnvironment):
    """Bounds loops, calls, operators and output. A width given to a filter or method is not bounded."""

    intercepted_binops = frozenset({"+", "*", "**"})

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.filters.update({"(counted)": _counted, "(sized)": _sized})

    def bounded(self, source: str) -> Template:
        """To be rendered by `rendered`."""
        return self.from_string(_LimitInserter().visit(self.parse(source)).set_environment(self))

    def call(self, context: Context, function: Any, /, *arguments: Any, **named: Any) -> Any:
        _step()
        return super().call(context, function, *arguments, **named)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = (left.bit_length() - 1) * right if operator == "**" else left.bit_length()
            if bits > _MOST_BITS:
                raise SecurityError("it makes a number that is too large")
        else:
            for items, other in ((left, right), (right, left)):
                if isinstance(items, str | list | tuple):
                    _require_room(len(items) * (other if operator == "*" and isinstance(other, int) else 1))
        return super().call_binop(context, operator, left, right)

    @staticmethod
    def concat(parts: Iterable[str]) -> str:
        kept, size = [], 0
        for part in parts:
            _require_room(size := size + len(part))
            kept.append(part)
        return "".join(kept)


def rendered(template: Template, values: Mapping[str, Any]) -> str:
    _steps.set(0)
    return template.render(values)


class _LimitInserter(NodeTransformer):
    """The sandbox has no hook for a loop, or for `~`."""

    def visit_For(self, loop: nodes.For) -> nodes.Node:
        self.generic_visit(loop)
        loop.iter = _filtered(loop.iter, "(counted)")
        return loop

    def visit_Concat(self, joined: nodes.Concat) -> nodes.Node:
        return _filtered(self.generic_visit(joined), "(sized)")


def _filtered(node: nodes.Node, name: str) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


@pass_context
def _counted(_: Context, items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        _step()
        yield item


def _sized(text: str) -> str:
    _require_room(len(text))
    return text


def _step() -> None:
    _steps.set(_steps.get() + 1)
    if _steps.get() > limits.TEMPLATE_STEPS:
        raise SecurityError(f"it takes more than the limit of {limits.TEMPLATE_STEPS:,} turns and calls")


def _require_room(size: int) -> None:
    if size > limits.RECORD_BYTES:
        raise SecurityError(f"it makes more than the limit of {limits.RECORD_BYTES:,} characters")
