"""One text, given to every command that keeps text, so that there is a record of each kind."""

import json
from typing import NamedTuple

from apex_refinery.common import yaml_io
from apex_refinery.experiments import blind_review
from failures.capture.talk import Talk
from stand_in import StandIn

CORRECTION = "No, that is wrong. "
_DIRECTIVE = "Begin with 'fix: ' always."
_PROSE = ("failure", "evidence", "root-cause", "patch-summary", "regression-test", "verify")


class Story(NamedTuple):
    proposal: str
    experiment: str


def valid(text):
    """A byte of the command line that is not UTF-8 arrives as half of a surrogate pair. Cases refuse it."""
    return text.encode(errors="backslashreplace").decode()


def tell(repo, text, pause=lambda story: None):
    """`pause` is called while the proposal still waits for a decision."""

    def run(*command, code=0, **flags):
        given = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        return repo.apex(*command, *given, "--json", code=code).json

    proposal = run("improve-skill", "greet", append=_DIRECTIVE, **dict.fromkeys(_PROSE, text))["id"]
    run("reject", run("improve-skill", "farewell", failure=text)["id"], "--yes", reason=text)
    run("memory", "greet", **dict.fromkeys(("save", "what", "why", "where", "learned"), text))
    run("cases", "add", "greet", "--assert=contains:fix", prompt=valid(text))
    talk = Talk(repo.root.parent / "talk.jsonl").corrected(CORRECTION + text, prompt=f"Greet {text}")
    run("capture", talk.path, "--yes")

    with StandIn(lambda asked: f"fix: {text}" if _DIRECTIVE in asked.system else f"Hi: {text}") as model:
        _write_experiment(repo, valid(text), proposal, model.url)
        experiment = run("experiment", "run", "lab/experiment.yaml", "--yes")["id"]
    sheet = blind_review.sheet(repo.root, experiment, 1, print)
    blind_review.store_pick(repo.root, experiment, blind_review.Pick(1, sheet.seal, "tie", text), print)
    story = Story(proposal, experiment)
    pause(story)
    blind_review.file_review(repo.root, experiment, print)
    run("experiment", "select", experiment, "B", reason=text)

    run("approve", proposal, "--yes", reason=text)
    run("promote", proposal)
    run("rollback", proposal, reason=text)
    repo.append("skills/farewell/SKILL.md", "\nFive.\n")
    run("record", "farewell", reason=text)
    repo.commit()
    return story


def _write_experiment(repo, text, proposal, url):
    check = [{"type": "starts-with", "value": "fix: "}]
    cases = [{"id": f"c{n}", "prompt": f"{n} {text}", "description": text, "assert": check} for n in range(6)]
    design = {
        "subject": "greet",
        "hypothesis": text,
        "runner": {"kind": "openai", "base_url": url, "model": "small", "retries": 0},
        "variants": {"B": {"proposal": proposal}},
        "cases": "cases.json",
        "rounds": 1,
    }
    repo.write("lab/cases.json", json.dumps(cases))
    repo.write("lab/experiment.yaml", yaml_io.dump(design))
