"""What the probes of `limits.py` share."""

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from stand_in import StandIn
from support import Repo

Command = Sequence[str]


class Site(NamedTuple):
    repo: Repo
    exits: ExitStack
    stdin: Path


class Probe(NamedTuple):
    limit: int
    prepare: Callable[[Site, int], Command]
    sign: str = "{:,}"
    """How the output names the limit. An excerpt has none."""
    codes: tuple[int, ...] = (0,)
    proof: str = ""
    """In the output at the limit, where the exit code does not show that it worked."""


class Flood(NamedTuple):
    """One huge, deep or explosive input, where no exact amount is the limit."""

    prepare: Callable[[Site], Command]
    proof: str
    """In the output: the refusal, or else what shows that the command did its work."""
    codes: tuple[int, ...] = (0,)


RAN = {"codes": (0, 1), "proof": "1/1"}
PLANS = {"codes": (0, 1), "proof": "Next: apex experiment run"}


def filled(size: int, unit: str, head: str = "", tail: str = "") -> str:
    """Choose the `unit` that costs most."""
    room = size - len(head) - len(tail)
    return head + unit * (room // len(unit)) + " " * (room % len(unit)) + tail


def experiment(site: Site, verb: str = "plan", reply: Any = "a", cases: Any = None, **design: Any) -> Command:
    model = site.exits.enter_context(StandIn(reply if callable(reply) else lambda asked: reply))
    runner = {"kind": "openai", "base_url": model.url, "model": "small", "retries": design.pop("retries", 0)}
    usual = {"subject": "greet", "hypothesis": "It helps.", "runner": runner, "judge": runner, "rounds": 1}
    usual |= {"variants": {"B": {"append": "B."}}, "cases": "cases.yaml", "rounds_reason": "A limit"}
    if not isinstance(cases, str):
        cases = json.dumps(
            [{"prompt": "Go", "assert": [{"type": "contains", "value": "a"}], **(cases or {})}]
        )
    site.repo.write("lab/cases.yaml", cases)
    site.repo.write("lab/a.yaml", json.dumps(usual | design))
    return "experiment", verb, "lab/a.yaml", *(("--yes", "--accept-no-sandbox") if verb == "run" else ())


def command_runner(code: str) -> dict[str, Any]:
    return {"kind": "command", "command": ["{python}", "-c", code], "protocol": "text"}


def tool_call(site: Site, tool: str, arguments: dict[str, Any]) -> Command:
    site.stdin.write_text(json.dumps([tool, arguments]))
    return ("mcp",)
