"""Records tests/failures/capture/transcripts anew: `make test-agents AGENT_TESTS=tests/agents/real/record_transcripts.py`."""

import json
import re
import signal
import subprocess
import time

import pytest

from agents.real.agent_lab import loading
from agents.real.scripted_model import Shell
from support import PROJECT, skill_text

FLAGS = {
    "claude": ("--allowedTools", "Bash,Skill"),
    "codex": ("--disable", "omit_skill_descriptions", "-s", "danger-full-access"),
    "pi": (),
}
RESUME = {"claude": ("--continue",), "codex": ("resume", "--last", "-"), "pi": ("--continue",)}
TYPED = {"claude": "/farewell", "codex": "$farewell", "pi": "/skill:farewell"}
FOLDERS = {"claude": ".claude/projects", "codex": ".codex/sessions", "pi": ".pi/agent/sessions"}
KEPT = ("user", "assistant", "session_meta", "event_msg", "response_item", "session", "message")
VENDOR_TEXT = (
    r"(?<=<environment_context>).*?(?=</environment_context>)|(?<=<turn_aborted>).*?(?=</turn_aborted>)"
    r"|The user doesn't want to proceed[^\"]*|References are relative to[^\\]*|No response requested\."
)


@pytest.mark.parametrize("name", FLAGS)
def test_record(name, request, model, tmp_path):
    agent, work = request.getfixturevalue(name), tmp_path / "atlas"
    for skill in ("greet", "farewell"):
        folder = work / (".claude" if name == "claude" else ".agents") / "skills" / skill
        folder.mkdir(parents=True)
        (folder / "SKILL.md").write_text(skill_text(skill) + "\nRun `customer-lookup` first.\n")

    def turn(prompt, *steps, resume=RESUME[name]):
        play(model, steps)
        assert agent.ask(prompt, *FLAGS[name], *resume, cwd=work).code == 0

    turn("List the notes.", Shell("cat notes.txt"), "There are none.", resume=())
    greet = (lambda it: loading(it, "greet"), Shell("customer-lookup 17"), "Hey you.")
    turn("Greet the customer of ticket 17.", *greet)
    turn("No, I told you to use the customer's name.", "Hello, Ada.")
    turn("No problem. Now add a column to the report.", "Added.")
    play(model, [Shell("touch started; sleep 30")])
    interrupt(agent, name, f"{TYPED[name]} Close ticket 17.", work)
    turn("Never mind, I will close it myself.", "Fine.")
    (source,) = (agent.home / FOLDERS[name]).rglob("*.jsonl")
    rows = (stripped(json.loads(line)) for line in source.read_text().splitlines())
    text = "".join(json.dumps(row) + "\n" for row in rows).replace(str(tmp_path), "/trial")
    assert tmp_path.name not in text and str(tmp_path.parent) not in text
    (PROJECT / f"tests/failures/capture/transcripts/{name}.jsonl").write_text(text)


def stripped(row):
    """Rows that may hold the vendor's prompts keep only their type."""
    inner = row.get("payload") or row.get("message") or {}
    if row["type"] not in KEPT or inner.get("role") in ("system", "developer"):
        return {"type": row["type"]}
    if row["type"] == "session_meta":
        return row | {"payload": {key: inner[key] for key in ("id", "cwd", "cli_version")}}
    if inner.get("type") == "thread_settings_applied":
        return row | {"payload": {"type": inner["type"]}}
    return json.loads(re.sub(VENDOR_TEXT, "(removed)", json.dumps(row)))


def play(model, steps):
    left = list(steps)

    def answer(request):
        step = left.pop(0) if request.tools and left else "Done."
        return step(request) if callable(step) else step

    model.answer = answer


def interrupt(agent, name, prompt, work):
    """As Escape does. Pi takes that only over its RPC mode, and the others take SIGINT."""
    headless = ("--mode", "rpc", *agent.headless[3:]) if name == "pi" else agent.headless
    argv = [agent._program, *headless, *FLAGS[name], *RESUME[name]]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(argv, cwd=work, env=agent.environment, text=True, **pipes) as running:
        running.stdin.write(
            json.dumps({"type": "prompt", "message": prompt}) + "\n" if name == "pi" else prompt
        )
        running.stdin.flush() if name == "pi" else running.stdin.close()
        deadline = time.monotonic() + 40
        while not (work / "started").exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        if name == "pi":
            running.stdin.write('{"type": "abort"}\n')
            running.stdin.flush()
            time.sleep(2)
        else:
            running.send_signal(signal.SIGINT)
