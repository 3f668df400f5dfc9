"""Records tests/agents/runner/agent_streams anew: `make test-agents AGENT_TESTS=tests/agents/real/record_streams.py`."""

import json

import pytest

from agents.real.agent_lab import loading
from agents.real.scripted_model import ApiError, Shell
from support import PROJECT, skill_text

FLAGS = {
    "claude": ("--allowedTools", "Bash,Skill"),
    "codex": ("--disable", "omit_skill_descriptions", "-s", "danger-full-access"),
    "pi": (),
}
RESUME = {"claude": ("--continue",), "codex": ("resume", "--last", "-"), "pi": ("--continue",)}
# The others repeat these, or hold the vendor's own prompts.
KEPT = ("system", "assistant", "user", "result", "message_end", "item.", "turn.", "error")
START_KEYS = ("type", "subtype", "skills", "plugins")


@pytest.mark.parametrize("name", FLAGS)
def test_record(name, request, model, tmp_path):
    agent = request.getfixturevalue(name)
    folder = agent.home / (".claude" if name == "claude" else ".agents") / "skills/greet"
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(skill_text("greet"))

    def record(label, prompt, *flags):
        events = agent.ask(prompt, *FLAGS[name], *flags, cwd=tmp_path).events
        kept = [
            it for it in events if it["type"].startswith(KEPT) and '"role": "system"' not in json.dumps(it)
        ]
        kept = [{key: it[key] for key in START_KEYS} if it.get("subtype") == "init" else it for it in kept]
        text = "".join(json.dumps(it) + "\n" for it in kept).replace(str(tmp_path), "/trial")
        assert kept and str(tmp_path.parent) not in text
        (PROJECT / f"tests/agents/runner/agent_streams/{name}-{label}.jsonl").write_text(text)

    listing = Shell(f"ls {folder}/SKILL.md")
    model.answer = lambda it: (listing, loading(it, "greet"), "Hello, Ada.", "Hi.")[it.step]
    record("first", "Greet Ada.")
    record("second", "Shorter.", *RESUME[name])
    model.script(ApiError(400, "The prompt is too odd."))
    record("error", "Greet Ada.")
