"""The most that a process's agent tasks may be given."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import Fields, Positive, Texts

_LISTS = ("tools", "skills", "models")
# Some servers let another name override `max_tokens`.
_TOKEN_LIMITS = (
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens"),
    *("n_predict", "num_predict"),
)


class Grant(Struct):
    """What one task is given. `model` is None if the task uses the runner's."""

    tools: Sequence[str]
    skills: Sequence[str]
    model: str | None
    settings: Mapping[str, Any]


class Ceiling(Fields):
    """None means no limit, except for tools: a task may use only the tools that a ceiling lists."""

    tools: Texts | None = None
    skills: Texts | None = None
    models: Texts | None = None
    max_tokens: Positive | None = None

    def within(self, outer: "Ceiling") -> "Ceiling":
        """A task's ceiling can only lower the process's."""
        lists = {name: _intersection(getattr(self, name), getattr(outer, name)) for name in _LISTS}
        max_tokens = min(filter(None, (self.max_tokens, outer.max_tokens)), default=None)
        return self.replace(**lists, max_tokens=max_tokens)

    def exceeded_by(self, grant: Grant) -> Iterator[str]:
        yield from (f"the tool {it}" for it in grant.tools if it not in (self.tools or ()))
        if self.skills is not None:
            yield from (f"the skill {it}" for it in grant.skills if it not in self.skills)
        if self.models is not None and grant.model and grant.model not in self.models:
            yield f"the model {grant.model}"
        for name in (it for it in _TOKEN_LIMITS if it in grant.settings):
            asked = grant.settings[name]
            is_limit = isinstance(asked, int | float) and asked > 0
            if self.max_tokens and not (is_limit and asked <= self.max_tokens):
                yield f"{asked:,} tokens" if is_limit else f"a `{name}` that is no positive number"

    def raised_by(self, other: "Ceiling") -> Iterator[str]:
        for name in _LISTS:
            own, theirs = (getattr(it, name) for it in (self, other))
            own, theirs = (own or (), theirs or ()) if name == "tools" else (own, theirs)
            if own is not None and (theirs is None or not set(theirs) <= set(own)):
                yield f"a higher ceiling on {name}"
        if self.max_tokens and (other.max_tokens is None or other.max_tokens > self.max_tokens):
            yield "a higher ceiling on max_tokens"


def _intersection(one: Texts | None, other: Texts | None) -> Texts | None:
    if one is None or other is None:
        return other if one is None else one
    return Texts(it for it in one if it in other)
