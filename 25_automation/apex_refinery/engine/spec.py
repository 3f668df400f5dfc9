"""The parts of an experiment file that concern the engine."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.node import Node
from apex_refinery.common.redaction import find_secrets, redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import ValidationError
from apex_refinery.engine.cases.case import Selector
from apex_refinery.engine.cases.checks import read_selector
from apex_refinery.engine.graders.judge import KnownAnswer
from apex_refinery.engine.sandbox.policy import SideEffects, read_side_effects
from apex_refinery.engine.scheduler.budget import Budget
from apex_refinery.engine.verdicts.design import GRADINGS, OBJECTIVES, Grading, Guardrails, Objective

USUAL_ROUNDS = (1, 5, 10, 20)
_CREDENTIAL_KEY = re.compile(
    r"(?i)(?:.*[_-])?(?:api[_-]?key|token|secret|password|authorization|credentials?)"
)
_KEEP_IT_OUT = "Put it in an environment variable, and name that in `api_key_env` or `secret_env`."
_WHERE_TO_LOOK = "Correct it. The keys are in docs/experiments.md, docs/cases.md and docs/runners.md."


class Spec(Struct):
    runner: Mapping[str, Any]
    judge: Mapping[str, Any] | None
    # The user's own, beside the built-in ones.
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


ENGINE_KEYS = tuple(name for name in Spec.__struct_fields__ if name != "controls")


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
        root = Node(document).only(*ENGINE_KEYS, *other_keys)
        for key in ENGINE_KEYS:
            refuse_credentials(root.get(key))
        judge, grading, targets = root.get("judge"), root.get("grading"), root.get("target_cases")
        return Spec(
            runner=_runner(root.get("runner")),
            judge=_runner(judge, without="controls") if judge.present else None,
            controls=tuple(_controls(judge.get("controls"))),
            grading=grading.choice(GRADINGS) if grading.present else None,
            selector=read_selector(root.get("selector")),
            objective=root.get("objective").choice(OBJECTIVES, "pass_rate"),
            guardrails=_guardrails(root.get("guardrails")),
            target_cases=tuple(dict.fromkeys(targets.texts())) if targets.present else None,
            rounds=_rounds(root),
            rounds_reason=root.get("rounds_reason").text(""),
            concurrency=root.get("concurrency").integer(4, least=1, most=limits.CONCURRENCY),
            budget=_budget(root.get("budget")),
            side_effects=read_side_effects(root.get("side_effects")),
            player=_runner(root.get("player")) if root.get("player").present else None,
        )


def refuse_credentials(node: Node) -> None:
    """Raises ValidationError, which never quotes the value."""
    if isinstance(node.value, dict):
        for key, item in node.pairs():
            if _CREDENTIAL_KEY.fullmatch(key) and isinstance(item.value, str):
                item.fail("a credential may not be written here", _KEEP_IT_OUT)
            refuse_credentials(item)
    elif isinstance(node.value, list):
        for item in node.items():
            refuse_credentials(item)
        # A flag and its value are separate words of a command.
        refuse_credentials(Node(" ".join(word for word in node.value if isinstance(word, str)), node.keys))
    elif isinstance(node.value, str) and (secrets := find_secrets(node.value)):
        node.fail(f"it holds a credential ({secrets[0].kind})", _KEEP_IT_OUT)


def _runner(node: Node, without: str = "") -> dict[str, Any]:
    if not node.present:
        node.fail("it is missing", "Add one, such as {kind: openai, base_url: URL, model: NAME}.")
    node.get("kind").text()
    return {key: item.plain() for key, item in node.pairs() if key != without}


def _controls(node: Node) -> Iterator[KnownAnswer]:
    for number, item in enumerate(node.items(), 1):
        item.only("prompt", "rubric", "good", "bad")
        prompt, rubric = item.get("prompt").text(), item.get("rubric").text()
        for side in ("good", "bad"):
            yield KnownAnswer(
                f"{side} answer {number}", prompt, rubric, item.get(side).text(), side == "good"
            )


def _guardrails(node: Node) -> Guardrails:
    node.only(*Guardrails.__struct_fields__)
    return Guardrails(
        _share(node.get("max_token_increase")),
        _share(node.get("max_cost_increase")),
        _share(node.get("max_duration_increase")),
        _share(node.get("min_pass_rate"), most=1),
        node.get("max_broken_cases").optional_integer(),
    )


def _share(node: Node, most: float = 100) -> float | None:
    percent = isinstance(node.value, str) and re.fullmatch(r"(\d+(?:\.\d+)?) ?%", node.value)
    if percent:
        return Node(float(percent[1]) / 100, node.keys).number(most=most)
    if node.present and node.number() > 1:
        node.fail(f"{node.value} could be a share or a percentage", f"Write {node.value}%, if that is meant.")
    return node.optional_number()


def _rounds(root: Node) -> int:
    rounds = root.get("rounds").integer(5, least=1, most=limits.ROUNDS)
    if rounds not in USUAL_ROUNDS and not root.get("rounds_reason").text("").strip():
        root.get("rounds").fail(f"{rounds} needs a reason", "Use 1, 5, 10 or 20, or add `rounds_reason`.")
    return rounds


def _budget(node: Node) -> Budget:
    node.only(*Budget.__struct_fields__)
    return Budget(
        node.get("max_trials").optional_integer(least=1),
        node.get("max_tokens").optional_integer(least=1),
        node.get("max_cost").optional_number(),
        node.get("max_seconds").optional_number(),
    )
