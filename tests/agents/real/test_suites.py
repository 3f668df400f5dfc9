"""`apex test` with a real agent."""

import json
import subprocess
import sys

import yaml

from agents.real.agent_lab import case, contains


def test_the_base_runs_in_the_plugin_as_it_was(agent_lab, model):
    repo, helper = agent_lab.repo, "plugins/git/agents/helper.md"
    repo.write("plugins/git/.claude-plugin/plugin.json", '{"name": "git", "version": "1.0.0"}')
    repo.write(helper, "---\nname: helper\ndescription: Knows the PASSWORD.\n---\n\nHelp.\n")
    repo.write(
        "plugins/git/skills/commit-message/evals/cases.yaml", yaml.safe_dump([case("Ask", contains("Done"))])
    )
    repo.write("runner.yaml", yaml.safe_dump({"runner": agent_lab.runner("claude-code")}))
    repo.commit()
    repo.replace(helper, "PASSWORD", "weather")
    model.answer = lambda request: "Done." if "Knows the PASSWORD" in request.text else "Lost."

    command = ["test", "--base", "HEAD", "--runner", "runner.yaml", "--yes", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "apex_refinery", *command],
        cwd=repo.root,
        env=agent_lab.environment,
        capture_output=True,
        text=True,
        check=False,
    )

    assert done.returncode == 1, done.stdout + done.stderr
    (result,) = json.loads(done.stdout)["skills"]
    assert (result["skill"], result["broken"], result["warnings"]) == ("commit-message", ["Ask"], [])
