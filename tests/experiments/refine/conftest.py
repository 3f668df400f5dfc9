import json

import pytest
import yaml

from stand_in import StandIn, follows_the_directive

SKILL = "plugins/git/skills/commit-message/SKILL.md"
PREFIX = {"type": "starts-with", "value": "fix: "}
BUGS = "pager timezone uploader login cache payments search workers invoices logout exporter avatar"


class Shop:
    """A governed repository, and one server on loopback for the subject, proposer, player and judge."""

    skill, prefix = SKILL, PREFIX

    def __init__(self, repo, server):
        self.repo, self.server = repo, server
        self.models = {"small": follows_the_directive}
        server.answer = lambda request: self.models[request.body["model"]](request)
        self.cases = [
            {"id": bug, "prompt": f"The {bug} broke on {bug}-day.", "assert": [PREFIX]}
            for bug in BUGS.split()
        ]

    def runner(self, model="small"):
        return {"kind": "openai", "base_url": self.server.url, "model": model, "max_tokens": 99, "retries": 0}

    def proposing(self, *answers):
        """The `refine` key for a model that gives these answers in turn, and then the last one again."""

        def propose(request):
            answer = answers[min(len(self.asked("proposer")), len(answers)) - 1]
            return (
                json.dumps({"directive": answer, "why": "It was not told."})
                if type(answer) is str
                else answer
            )

        self.models["proposer"] = propose
        return {"proposer": self.runner("proposer")}

    def asked(self, model):
        return [it for it in self.server.requests if it.body["model"] == model]

    def arguments(self, **changes):
        fields = {"subject": "commit-message", "runner": self.runner(), "cases": "cases.yaml", "rounds": 1}
        self.repo.write("lab/cases.yaml", yaml.safe_dump(self.cases))
        self.repo.write("lab/experiment.yaml", yaml.safe_dump(fields | changes))
        return ["refine", "commit-message", "--experiment", "lab/experiment.yaml", "--yes"]

    def refine(self, *flags, code=0, **changes):
        return self.repo.apex(*self.arguments(**changes), "--json", *flags, code=code).json

    def refused(self, *flags, code=2, **changes):
        return self.repo.refused(*self.arguments(**changes), *flags, code=code)

    def record(self, id):
        return self.repo.load(self.repo.glob(f"13_skills/**/{id}.yaml")[0])

    def set_policy(self, policy):
        settings = self.repo.load("apex.yaml")
        self.repo.write("apex.yaml", yaml.safe_dump(settings | {"policy": policy}))
        self.repo.commit("Set the policy")

    def rewrite_skill(self, old, new):
        self.repo.replace(SKILL, old, new)
        self.repo.apex("record", "commit-message", "--reason", "For the test")
        self.repo.commit()

    @staticmethod
    def outcomes(result):
        return [it["outcome"] for it in result["rounds"]]


@pytest.fixture
def shop(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with StandIn() as server:
        yield Shop(repo, server)
