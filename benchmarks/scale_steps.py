"""The commands of `scale.py`, in the order of a day's work, and what shows that each did its job."""

import json
import shlex
import shutil
import subprocess
import urllib.request
from collections.abc import Callable
from pathlib import Path
from signal import SIGINT
from string import Template
from typing import NamedTuple

from governed import proposal_flags, run
from scale_repositories import SKILL

Talk = Callable[[subprocess.Popen, dict[str, str]], bytes]
SKILLS, RECORDS, TRIALS = ("skills",), ("records",), ("trials",)
FILES, ALL = SKILLS + RECORDS, SKILLS + RECORDS + TRIALS


class Step(NamedTuple):
    """In `command` and `proof`, `$name` is a value of the run, or a named group of an earlier proof."""

    name: str
    command: str
    proof: str
    """A pattern that the output must hold."""
    axes: tuple[str, ...] = FILES
    needs: str | None = None
    before: Callable[[Path], object] | None = None
    talk: Talk | None = None
    """Converses with the process, and returns what it answered."""
    exit_code: int = 0


def _drop_cache(folder: Path) -> None:
    shutil.rmtree(folder / ".git/apex/cache", ignore_errors=True)


def _edit_skill(folder: Path) -> None:
    with (folder / SKILL / "SKILL.md").open("a") as file:
        file.write("\nKeep it short.\n")


def _delete_a_view(folder: Path) -> None:
    (folder / "23_evidence/evidence.registry.yaml").unlink()


def _ungovern(folder: Path) -> None:
    first = run(folder, "git", "rev-list", "--max-parents=0", "HEAD").strip()
    run(folder, "git", "reset", "-q", "--hard", first)
    _drop_cache(folder)


def _page(route: str) -> Talk:
    def get(server: subprocess.Popen, values: dict[str, str]) -> bytes:
        announced = b""
        while not announced.endswith(b"}\n"):
            announced += server.stdout.readline() or b"}\n"
        try:
            address = json.loads(announced)["url"] + Template(route).safe_substitute(values)
            with urllib.request.urlopen(address) as reply:
                return reply.read()
        except (OSError, ValueError, KeyError) as error:
            return repr(error).encode()
        finally:
            server.send_signal(SIGINT)

    return get


def _mcp(method: str, **parameters: object) -> Talk:
    def converse(server: subprocess.Popen, values: dict[str, str]) -> bytes:
        def send(**message: object) -> None:
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            server.stdin.flush()

        client = {"name": "benchmark", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        send(id=1, method="initialize", params=hello)
        server.stdout.readline()
        send(method="notifications/initialized")
        send(id=2, method=method, params=parameters)
        return server.stdout.readline()

    return converse


def _hook(skill: str) -> Talk:
    def load(hook: subprocess.Popen, values: dict[str, str]) -> bytes:
        payload = {"hook_event_name": "PostToolUse", "tool_name": "Skill", "tool_input": {"skill": skill}}
        hook.stdin.write(json.dumps(payload).encode())
        hook.stdin.close()
        return hook.stdout.read()

    return load


def _review(name: str, route: str, proof: str, needs: str | None, axes: tuple[str, ...] = FILES) -> Step:
    return Step(f"review: {name}", "review --json", proof, axes, needs, talk=_page(route))


_CLEAN = r'"skills": $subjects,\s*"findings": \[\]'
_PROPOSE = f"improve-skill {SKILL} {shlex.join(proposal_flags(-1))}"
_RUN = "experiment run $inputs/experiment.yaml --yes --json"
_DIRECTIVE = "--proposer caller --directive 'Begin with the prefix.'"
_AGENT = "--run 'touch $inputs/done' --verify 'rm $inputs/done'"
_COMPLETE = "--failure 'No prefix' --root-cause 'It is never named' --no-regression-test 'The cases cover it'"

STEPS = [
    Step("check, warm", "check --json", _CLEAN),
    Step("status", "status", r"check +passes"),
    Step("list skills", "list skills", SKILL),
    Step("list proposals", "list proposals", r"PROP-", RECORDS),
    Step("lint", "lint . --json", r'"skills": \d+', SKILLS),
    Step("doctor", "doctor", r"git"),
    Step("improve-skill", f"{_PROPOSE} --append 'Be kind.' --json", r'"id": "(?P<proposal>PROP-[\w-]+)"'),
    Step("show", "show $proposal", r"Be kind\.", needs="improve-skill"),
    Step("context", f"context {SKILL}", r"$proposal", needs="improve-skill"),
    Step("memory", f"memory {SKILL}", r"$proposal", needs="improve-skill"),
    Step("memory --search", "memory --search 'kind pacing commit'", r"$proposal", needs="improve-skill"),
    Step(
        "memory --save",
        f"memory {SKILL} --save 'Ask Zed' --learned 'Zed knows' --json",
        r'"(?P<lesson>LES-[\w-]+)"',
    ),
    Step("hook: a skill with memory", "hook", r"six questions", needs="improve-skill", talk=_hook(SKILL)),
    Step("hook: a skill with none", "hook", r"\A\Z", needs="hook: a skill with memory", talk=_hook("other")),
    Step("mcp: start", "mcp", r"search_memory", talk=_mcp("tools/list")),
    Step(
        "mcp: a search",
        "mcp",
        r"$lesson",
        needs="memory --save",
        talk=_mcp("tools/call", name="search_memory", arguments={"query": "Zed"}),
    ),
    _review("overview", "", r"$proposal", "improve-skill"),
    _review("queue", "proposals", r"$proposal", "improve-skill"),
    _review("proposal", "proposals/$proposal", r"Be kind\.", "improve-skill"),
    _review("skills", "skills", SKILL, None),
    Step(
        "reject", "reject $proposal --reason 'Too vague' --yes", r"Rejected $proposal", needs="improve-skill"
    ),
    Step("capture --file", f"capture $inputs/junit.xml --skill {SKILL} --yes --json", r"MIS-"),
    Step(
        "retry",
        f"retry --task 'Commit it' --skill {SKILL} {_AGENT} --json",
        r'"status": "passed"',
    ),
    Step("widget list", "widget list --site shop", r"hangman"),
    Step("process list", "process list", r"briefing"),
    Step(
        "refine",
        f"refine {SKILL} --experiment $inputs/refine.yaml {_DIRECTIVE} --yes --json",
        r'"status": "converged"',
    ),
    Step("experiment plan", "experiment plan $inputs/experiment.yaml --json", r'"trials": $trials\b', ALL),
    Step(
        "experiment run, half", f"{_RUN} --max-trials $half", r'"id": "(?P<run>EXP-[\w-]+)"', ALL, exit_code=1
    ),
    Step("experiment status", "experiment status $run --json", r"\b$half\b", ALL, "experiment run, half"),
    Step("experiment run, resumed", _RUN, r'"passed": $half\b', ALL, "experiment run, half"),
    Step("experiment list", "experiment list", r"$run", ALL, "experiment run, resumed"),
    Step("experiment report", "experiment report $run", r"B wins", ALL, "experiment run, resumed"),
    Step(
        "experiment report --case",
        "experiment report $run --case c7",
        r"fix: it",
        TRIALS,
        "experiment run, resumed",
    ),
    Step(
        "experiment report, HTML",
        "experiment report $run --format html",
        r"</html>",
        TRIALS,
        "experiment run, resumed",
    ),
    Step("show an experiment", "show $run", r"better", TRIALS, "experiment run, resumed"),
    _review("experiment", "experiments/$run", r"c7", "experiment run, resumed", TRIALS),
    _review("case", "experiments/$run/case?name=c7", r"fix: it", "experiment run, resumed", TRIALS),
    _review("blind", "experiments/$run/blind", r"fix: it", "experiment run, resumed", TRIALS),
    Step(
        "experiment select",
        f"experiment select $run B --reason 'It wins' {_COMPLETE} --json",
        r'"(?P<winner>PROP-[\w-]+)"',
        ALL,
        "experiment run, resumed",
    ),
    Step("approve", "approve $winner --yes", r"Approved $winner", ALL, "experiment select"),
    Step("promote", "promote $winner", r"Promoted $winner", ALL, "approve"),
    Step("why", f"why {SKILL}", r"$run", ALL, "promote"),
    _review("history", f"history?skill={SKILL}", r"$winner", "promote", ALL),
    Step("check --base", "check --base built --json", _CLEAN.replace(r"\[\]", ""), ALL, "promote"),
    Step("rollback", "rollback $winner --reason 'Too strict'", r"Rolled back $winner", ALL, "promote"),
    Step("cases add", f"cases add {SKILL} --id one --prompt Hi --assert contains:fix", r"Added 1 case"),
    Step("cases import", f"cases import {SKILL} $inputs/cases.yaml", r"Added [\d,]+ cases", ALL),
    Step("cases list", f"cases list {SKILL}", r"c7", ALL, "cases import"),
    Step("sync", "sync --write", r"evidence\.registry", before=_delete_a_view),
    Step("record", f"record {SKILL} --reason Shorter --json", r"CHG-", before=_edit_skill),
    Step("install", "install claude-code", r"\.mcp\.json"),
    # It deletes the caches, which hold the text too, so the next command pays for them.
    Step(
        "redact",
        "redact $lesson --text Zed --reason 'A name' --json",
        r'"record": "$lesson"',
        needs="memory --save",
    ),
    Step("check, no cache", "check --json", _CLEAN.replace(r"\[\]", ""), ALL, before=_drop_cache),
    Step("init", "init", r"Now governing [\d,]+ skills", SKILLS, before=_ungovern),
]
