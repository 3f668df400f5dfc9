"""`apex refine` with real agents: one that picks among neighbouring skills, and one as the proposer."""

import json
import re
import subprocess
import sys

import yaml

from agents.real.agent_lab import loading
from support import skill_text

DIRECTIVE = "Use it for changelog entries too."


def pick_by_description(request):
    """Like a model, it knows of a skill only what the agent lists."""
    if "one small directive at a time" in request.text:
        return json.dumps({"directive": DIRECTIVE})
    own = re.search(r"<name>commit-message</name>\s*<description>(.*)<", request.text)[1]
    fits = "changelog" in own and "Write the changelog" in request.text
    return "Done." if request.step else loading(request, "commit-message" if fits else "release-notes")


def test_a_description_is_refined_until_it_beats_its_neighbour(agent_lab, model):
    repo, model.answer = agent_lab.repo, pick_by_description
    repo.write(
        "plugins/git/skills/release-notes/SKILL.md", skill_text("release-notes", "Announce a release.")
    )
    repo.apex("record", "release-notes", "--reason", "A neighbour")
    triggers = {"should_trigger": [f"Write the changelog of {it}" for it in ("pager", "login")]}
    repo.write("lab/triggers.json", json.dumps(triggers | {"should_not_trigger": []}))
    runner = agent_lab.runner("pi")
    fields = {"runner": runner, "cases": "triggers.json", "rounds": 1, "refine": {"proposer": runner}}
    repo.write("lab/refine.yaml", yaml.safe_dump(fields))
    repo.commit()

    command = ["refine", "commit-message", "--experiment", "lab/refine.yaml", "--yes", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "apex_refinery", *command],
        cwd=repo.root,
        env=agent_lab.environment,
        capture_output=True,
        text=True,
        check=False,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads(done.stdout)
    assert (result["directives"], result["held_out"]["verdict"]) == ([DIRECTIVE], "fixed")
    (brief,) = (it.text for it in model.requests if "one small directive at a time" in it.text)
    assert "release-notes: Announce a release." in brief and ("pager" in brief) != ("login" in brief)
    picked = {name for it in agent_lab.transcripts for name in it.get("skills_used", ())}
    assert picked == {"release-notes", "commit-message"}
