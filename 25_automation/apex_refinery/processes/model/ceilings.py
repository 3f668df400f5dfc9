"""Capability ceilings: the most that an agent task may be given."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from apex_refinery.common.node import Node
from apex_refinery.common.structs import Struct

_LISTS = ("tools", "skills", "models")
# Some servers let another name override `max_tokens`.
_TOKEN_LIMITS = (
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens"),
    *("n_predict", "num_predict"),
)


class Grant(Struct):
    """What one task is given. Its model and token limit are None where the runner's are not known."""

    tools: Sequence[str]
    skills: Sequence[str]
    model: str | None
    settings: Mapping[str, Any]


class Ceiling(Struct):
    """None sets no bound, except on tools: a task gets only those that a ceiling names."""

    tools: tuple[str, ...] | None = None
    skills: tuple[str, ...] | None = None
    models: tuple[str, ...] | None = None
    max_tokens: int | None = None

    def under(self, outer: "Ceiling") -> "Ceiling":
        """A task's ceiling can only lower the process's."""
        lists = [_common(getattr(self, name), getattr(outer, name)) for name in _LISTS]
        return Ceiling(
            lists[0], lists[1], lists[2], min(filter(None, (self.max_tokens, outer.max_tokens)), default=None)
        )

    def passed_by(self, grant: Grant) -> Iterator[str]:
        yield from (f"the tool {it}" for it in grant.tools if it not in (self.tools or ()))
        if self.skills is not None:
            yield from (f"the skill {it}" for it in grant.skills if it not in self.skills)
        if self.models is not None and grant.model and grant.model not in self.models:
            yield f"the model {grant.model}"
        for name in (it for it in _TOKEN_LIMITS if it in grant.settings):
            asked = grant.settings[name]
            is_bound = isinstance(asked, int | float) and asked > 0
            if self.max_tokens and not (is_bound and asked <= self.max_tokens):
                yield f"{asked:,} tokens" if is_bound else f"a `{name}` that is no positive number"

    def raised_by(self, other: "Ceiling") -> Iterator[str]:
        for name in _LISTS:
            own, theirs = (getattr(it, name) for it in (self, other))
            own, theirs = (own or (), theirs or ()) if name == "tools" else (own, theirs)
            if own is not None and (theirs is None or not set(theirs) <= set(own)):
                yield f"a higher ceiling on {name}"
        if self.max_tokens and (other.max_tokens is None or other.max_tokens > self.max_tokens):
            yield "a higher ceiling on max_tokens"


def read_ceiling(node: Node) -> Ceiling:
    node.only(*Ceiling.__struct_fields__)
    lists = [it.texts() if it.present else None for it in map(node.get, _LISTS)]
    return Ceiling(lists[0], lists[1], lists[2], node.get("max_tokens").optional_integer(least=1))


def _common(one: tuple[str, ...] | None, other: tuple[str, ...] | None) -> tuple[str, ...] | None:
    if one is None or other is None:
        return other if one is None else one
    return tuple(it for it in one if it in other)
