"""The parts of an experiment file that concern the engine."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

from msgspec import Meta

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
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
from apex_refinery.engine.cases.case import WHOLE_OUTPUT, Selector
from apex_refinery.engine.cases.fields import read_selector
from apex_refinery.engine.graders.judge import KnownAnswer
from apex_refinery.engine.sandbox.policy import SideEffects, read_side_effects
from apex_refinery.engine.scheduler.budget import Budget
from apex_refinery.engine.verdicts.design import NO_GUARDRAILS, Grading, Guardrails, Objective, Stopping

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

    runner: Mapping[str, Any] = {}
    judge: Mapping[str, Any] | None = None
    # The judge's controls that the user added to the built-in ones. They are written under `judge`.
    controls: tuple[KnownAnswer, ...] = ()
    # None: `judge` if a case has a rubric, and else `reference`.
    grading: Grading | None = None
    selector: Selector = WHOLE_OUTPUT
    objective: Objective = "pass_rate"
    guardrails: Guardrails = NO_GUARDRAILS
    # None: every regression case.
    target_cases: tuple[str, ...] | None = None
    rounds: Annotated[int, Meta(ge=1, le=limits.ROUNDS)] = 5
    rounds_reason: MaybeBlank = ""
    concurrency: Annotated[int, Meta(ge=1, le=limits.CONCURRENCY)] = 4
    budget: Budget = Budget()
    side_effects: SideEffects = SideEffects()
    # Writes the user's turns, in the cases that ask for a player.
    player: Mapping[str, Any] | None = None
    stopping: Stopping = "fixed"


ENGINE_KEYS = tuple(name for name in Spec.__struct_fields__ if name != "controls")
# These are written exactly as `Spec` holds them. Each of the others has a reader.
_PLAIN_KEYS = ("grading", "objective", "rounds", "rounds_reason", "concurrency", "stopping")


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
        own = {key: fields[key] for key in ENGINE_KEYS if fields.get(key) is not None}
        refuse_credentials(own)
        spec = parse({key: own[key] for key in _PLAIN_KEYS if key in own}, Spec)
        if spec.rounds not in (1, 5, 10, 20) and not spec.rounds_reason.strip():
            remedy = "Use 1, 5, 10 or 20, or add `rounds_reason`."
            raise ValidationError(("rounds",), f"{spec.rounds} needs a reason", remedy)
        targets = parse(own.get("target_cases"), Texts | None, "target_cases")
        judge = _runner(own, "judge") if "judge" in own else None
        return spec.replace(
            budget=Budget(**parse(own.get("budget", {}), _WrittenBudget, "budget").as_dict()),
            judge=judge,
            controls=tuple(_known_answers(judge.pop("controls", None))) if judge else (),
            runner=_runner(own, "runner"),
            selector=read_selector(own.get("selector"), "selector"),
            guardrails=_guardrails(parse(own.get("guardrails", {}), dict[str, Any], "guardrails")),
            target_cases=None if targets is None else tuple(dict.fromkeys(targets)),
            side_effects=read_side_effects(own.get("side_effects"), "side_effects"),
            player=_runner(own, "player") if "player" in own else None,
        )


def refuse_credentials(value: object, *keys: str | int) -> None:
    """Raises ValidationError, which never quotes the value."""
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


def _runner(fields: Mapping[str, object], key: str) -> dict[str, Any]:
    if key not in fields:
        remedy = "Add one, such as {kind: openai, base_url: URL, model: NAME}."
        raise ValidationError((key,), "it is missing", remedy)
    options = parse(fields[key], dict[str, Any], key)
    parse(options.get("kind"), Text, key, "kind")
    return dict(json_value(options, key))


def _known_answers(written: object) -> Iterator[KnownAnswer]:
    for number, it in enumerate(parse(written, list[_WrittenControl], "judge", "controls"), 1):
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
