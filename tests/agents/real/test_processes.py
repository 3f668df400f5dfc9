import json

import yaml

from agents.real.agent_lab import case, contains
from agents.real.scripted_model import Call
from processes.newsroom import bpmn


def test_claude_code_does_each_task_with_its_own_identity_skills_and_tools(agent_lab, model):
    tasks = {
        "allowed": {"identity": "You are FIRST.", "prompt": "Go.", "tools": ["Write"], "skills": ["greet"]},
        "denied": {"identity": "You are SECOND.", "prompt": "After {{ allowed }}"},
    }
    flows = ["start>allowed", "allowed>denied", "denied>end"]
    agent_lab.repo.write("two.bpmn", bpmn(dict.fromkeys(tasks, "serviceTask"), flows))
    agent_lab.repo.write(
        "two.bindings.yaml", yaml.safe_dump({"ceiling": {"tools": ["Write"]}, "tasks": tasks})
    )

    def answer(request):
        name = "first.txt" if "You are FIRST." in request.text else "second.txt"
        return f"Done {name}" if request.step else Call("Write", {"file_path": name, "content": "New"})

    model.answer = answer
    design = {"subject": "two", "variants": {"B": {"settings": {"effort": "low"}}}}
    result = agent_lab.run(agent_lab.runner("claude-code"), [case("Go.", contains("Done second"))], **design)

    assert agent_lab.counts(result) == {"A": (1, 0, 0), "B": (1, 0, 0)}
    assert agent_lab.transcripts[0]["files"] == {"first.txt": "New"}
    assert json.loads(agent_lab.transcripts[0]["output"])["allowed"] == "Done first.txt"
    assert {("You are FIRST." in it.text, "# greet" in it.text) for it in model.requests} == {
        (True, True),
        (False, False),
    }
