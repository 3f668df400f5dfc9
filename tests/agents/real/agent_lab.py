"""Experiments whose runner is a real agent, through the real `apex experiment run`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from agents.real.scripted_model import Call, Shell

KINDS = ("claude-code", "codex", "pi")
KEY = "plain-words-that-no-redactor-knows"
# Models that each agent knows, because it picks its tools and prices by the name.
_MODELS = {"claude-code": "claude-sonnet-5", "codex": "gpt-6.3-astra", "pi": "claude-sonnet-5"}


class AgentLab:
    def __init__(self, repo, model, home):
        self.repo, self.model, self.home = repo, model, home
        home.mkdir()
        self.environment = os.environ | {"HOME": str(home), "SCRIPTED_KEY": KEY}

    def runner(self, kind, **options):
        url = self.model.url + "/v1" * (kind == "codex")
        usual = {
            "kind": kind,
            "model": _MODELS[kind],
            "base_url": url,
            "api_key_env": "SCRIPTED_KEY",
            "retries": 0,
        }
        return {name: value for name, value in (usual | options).items() if value is not None}

    def run(self, runner, cases, *flags, **changes):
        """By default against B, which adds a directive. `cases` is a list, or a path from the experiment file."""
        fields = {
            "subject": "commit-message",
            "hypothesis": "If the skill names the prefix, more messages carry it.",
            "runner": runner,
            "variants": {"B": {"append": "Begin with PREFIX."}},
            "cases": cases if isinstance(cases, str) else "cases.yaml",
            "rounds": 1,
            "concurrency": 2,
        }
        self.repo.write("lab/cases.yaml", yaml.safe_dump(cases))
        self.repo.write("lab/experiment.yaml", yaml.safe_dump(fields | changes))
        argv = [
            Path(sys.executable).with_name("apex"),
            "experiment",
            "run",
            "lab/experiment.yaml",
            "--yes",
            "--json",
            *flags,
        ]
        argv += ["--allow-live"] * (changes.get("side_effects") == "live")
        done = subprocess.run(
            argv, cwd=self.repo.root, env=self.environment, capture_output=True, text=True, check=False
        )
        assert done.returncode in (0, 1), done.stdout + done.stderr
        assert KEY not in done.stdout + done.stderr
        return json.loads(done.stdout)

    def counts(self, result):
        """Passed, failed and errors, by variant."""
        assert "verdict" in result and result.get("state", "finished") == "finished", result
        return {name: (it["passed"], it["failed"], it["errors"]) for name, it in result["variants"].items()}

    @property
    def trials(self):
        found = [row["trial"] for row in self._rows("log.jsonl") if "trial" in row]
        return sorted(found, key=lambda it: (it["variant"], it["case"]))

    @property
    def transcripts(self):
        return sorted(self._rows("transcripts.jsonl"), key=lambda it: (it["variant"], it["case"]))

    def files_with(self, text):
        return [
            path
            for path in self.repo.root.rglob("*")
            if path.is_file() and text.encode() in path.read_bytes()
        ]

    def _rows(self, name):
        files = (self.repo.root / ".git").rglob(name)
        return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def case(prompt="Describe the change.", *checks, **fields):
    return {
        "id": re.sub(r"\W+", "-", prompt).strip("-"),
        "prompt": prompt,
        "assert": list(checks or [contains("Done")]),
        **fields,
    }


def contains(text):
    return {"type": "contains", "value": text}


def loading(request, name):
    """The call with which this agent loads a skill, or None if the agent has not listed it."""
    if "Skill" in request.tools:
        listed = re.search(rf"(?m)^- ((?:\w+:)?{name}): ", request.text)
        return listed and Call("Skill", {"skill": listed[1]})
    if "read" in request.tools:
        listed = re.search(rf"<location>(.*/{name}/SKILL.md)<", request.text)
        return listed and Call("read", {"path": listed[1]})
    listed = re.search(rf"{name}: \w.*\(file: (r\d)(/.*)\)", request.text)
    return listed and Shell("cat " + re.search(rf"`{listed[1]}` = `(.*)`", request.text)[1] + listed[2])
