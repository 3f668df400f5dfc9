"""The parts of an experiment file that concern the engine."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

from msgspec import Meta

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.node import Node
from apex_refinery.common.redaction import find_secrets, redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import (
    Fields,
    MaybeBlank,
    Number,
    Positive,
    Text,
    Texts,
    ValidationError,
    json_value,
    parse,
    suggestion,
    under,
)
from apex_refinery.engine.cases.case import Selector
from apex_refinery.engine.cases.fields import read_selector
from apex_refinery.engine.graders.judge import KnownAnswer
from apex_refinery.engine.sandbox.policy import SideEffects, read_side_effects
from apex_refinery.engine.scheduler.budget import Budget
from apex_refinery.engine.verdicts.design import Grading, Guardrails, Objective

_LARGEST_SHARES = {
    "max_token_increase": 100,
    "max_cost_increase": 100,
    "max_duration_increase": 100,
    "min_pass_rate": 1,
}
_CREDENTIAL_KEY = re.compile(
    r"(?i)(?:.*[_-])?(?:api[_-]?key|token|secret|password|authorization|credentials?)"
)
_KEEP_IT_OUT = "Put it in an environment variable, and name that in `api_key_env` or `secret_env`."
_WHERE_TO_LOOK = "Correct it. The keys are in docs/reference/: experiments.md, cases.md and runners.md."


class Spec(Struct):
    """A run's fingerprint hashes these fields by name."""

    runner: Mapping[str, Any]
    judge: Mapping[str, Any] | None
    # The judge's controls that the user added to the built-in ones.
    controls: tuple[KnownAnswer, ...]
    # None: `judge` if a case has a rubric, and else `reference`.
    grading: Grading | None
    selector: Selector
    objective: Objective
    guardrails: Guardrails
    # None: every regression case.
    target_cases: tuple[str, ...] | None
    rounds: int
    rounds_reason: str
    concurrency: int
    budget: Budget
    side_effects: SideEffects
    # Writes the user's turns, in the cases that ask for a player.
    player: Mapping[str, Any] | None = None


class _WrittenControl(Fields):
    prompt: Text
    rubric: Text
    good: Text
    bad: Text


class _WrittenBudget(Fields):
    max_trials: Positive | None = None
    max_tokens: Positive | None = None
    max_cost: Number | None = None
    max_seconds: Number | None = None


class _WrittenSpec(Fields):
    runner: dict[str, Any] | None = None
    judge: dict[str, Any] | None = None
    grading: Grading | None = None
    selector: Any = None
    objective: Objective = "pass_rate"
    guardrails: dict[str, Any] = {}
    target_cases: Texts | None = None
    rounds: Annotated[int, Meta(ge=1, le=limits.ROUNDS)] = 5
    rounds_reason: MaybeBlank = ""
    concurrency: Annotated[int, Meta(ge=1, le=limits.CONCURRENCY)] = 4
    budget: _WrittenBudget = _WrittenBudget()
    side_effects: Any = None
    player: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.rounds not in (1, 5, 10, 20) and not self.rounds_reason.strip():
            remedy = "Use 1, 5, 10 or 20, or add `rounds_reason`."
            raise ValidationError(("rounds",), f"{self.rounds} needs a reason", remedy)


ENGINE_KEYS = _WrittenSpec.__struct_fields__


@contextmanager
def explained(path: str = "", text: str = "") -> Iterator[None]:
    """Turns a ValidationError into an error for the user, with the file and line where those are known."""
    try:
        yield
    except ValidationError as error:
        place = ":".join(str(part) for part in (path, error.line_in(text)) if part)
        message = redact(f"{place}: {error}." if place else f"{error}.")
        raise ApexError(message, error.remedy or _WHERE_TO_LOOK) from None


def parse_spec(document: Any, *, other_keys: Collection[str] = (), path: str = "", text: str = "") -> Spec:
    """`other_keys` are the caller's own, such as `subject`. `path` and `text` give errors their line."""
    with explained(path, text):
        fields, known = parse(document, dict[str, Any]), (*ENGINE_KEYS, *other_keys)
        for key in (it for it in fields if it not in known):
            raise ValidationError((key,), "this key is unknown", suggestion(key, known))
        own = {key: fields[key] for key in ENGINE_KEYS if key in fields}
        refuse_credentials(own)
        written = parse(own, _WrittenSpec)
        judge = None if written.judge is None else _runner(written.judge, "judge")
        controls = parse(judge and judge.pop("controls", None), list[_WrittenControl], "judge", "controls")
        return Spec(
            runner=_runner(written.runner, "runner"),
            judge=judge,
            controls=tuple(_known_answers(controls)),
            grading=written.grading,
            selector=read_selector(written.selector, "selector"),
            objective=written.objective,
            guardrails=_guardrails(written.guardrails),
            target_cases=None if written.target_cases is None else tuple(dict.fromkeys(written.target_cases)),
            rounds=written.rounds,
            rounds_reason=written.rounds_reason,
            concurrency=written.concurrency,
            budget=Budget(**written.budget.as_dict()),
            side_effects=read_side_effects(written.side_effects, "side_effects"),
            player=None if written.player is None else _runner(written.player, "player"),
        )


def refuse_credentials(value: object, *keys: str | int) -> None:
    """Raises ValidationError, which never quotes the value."""
    value, keys = value if isinstance(value, Node) else (value, keys)  # TRANSITIONAL
    if isinstance(value, dict):
        for key, item in value.items():
            if _CREDENTIAL_KEY.fullmatch(str(key)) and isinstance(item, str):
                raise ValidationError((*keys, key), "a credential may not be written here", _KEEP_IT_OUT)
            refuse_credentials(item, *keys, str(key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            refuse_credentials(item, *keys, index)
        # A flag and its value are separate words of a command.
        refuse_credentials(" ".join(word for word in value if isinstance(word, str)), *keys)
    elif isinstance(value, str) and (secrets := find_secrets(value)):
        raise ValidationError(keys, f"it holds a credential ({secrets[0].kind})", _KEEP_IT_OUT)


def _runner(options: dict[str, Any] | None, key: str) -> dict[str, Any]:
    if options is None:
        remedy = "Add one, such as {kind: openai, base_url: URL, model: NAME}."
        raise ValidationError((key,), "it is missing", remedy)
    parse(options.get("kind"), Text, key, "kind")
    return dict(json_value(options, key))


def _known_answers(controls: list[_WrittenControl]) -> Iterator[KnownAnswer]:
    for number, it in enumerate(controls, 1):
        yield KnownAnswer(f"good answer {number}", it.prompt, it.rubric, it.good, True)
        yield KnownAnswer(f"bad answer {number}", it.prompt, it.rubric, it.bad, False)


def _guardrails(written: dict[str, Any]) -> Guardrails:
    with under("guardrails"):
        shares = {key: _share(written.get(key), key, most) for key, most in _LARGEST_SHARES.items()}
        return parse(written | shares, Guardrails)


def _share(value: object, key: str, most: int) -> object:
    if isinstance(value, str) and (percent := re.fullmatch(r"(\d+(?:\.\d+)?) ?%", value)):
        return parse(float(percent[1]) / 100, Annotated[float, Meta(le=most)], key)
    if value is not None and parse(value, Number, key) > 1:
        remedy = f"Write {value}%, if that is meant."
        raise ValidationError((key,), f"{value} could be a share or a percentage", remedy)
    return value
