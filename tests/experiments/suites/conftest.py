import pytest
import yaml

from stand_in import StandIn
from support import GREET

FAREWELL = "skills/farewell/SKILL.md"


def obeys_rules(request):
    """The prompt names a rule, and the model follows it if the skill holds it. `forgetful` misses `b`."""
    is_missed = request.body["model"] == "forgetful" and request.prompt == "rule-b"
    return f"did {request.prompt}" if request.prompt in request.system and not is_missed else "no idea"


def cases(*names):
    rows = [
        {"id": it, "prompt": f"rule-{it}", "assert": [{"type": "contains", "value": "did"}]} for it in names
    ]
    return yaml.safe_dump(rows)


class Shop:
    """Two skills with cases and one with none, on a branch of a repository that has had no `init`."""

    def __init__(self, repo, server):
        self.repo, self.server = repo, server
        repo.append(GREET, "rule-a\nrule-b\nrule-c\n")
        repo.append(FAREWELL, "rule-x\nrule-y\n")
        self.set_cases("greet", "a", "b", "c")
        self.set_cases("farewell", "x", "y")
        self.runner("small")
        repo.commit()
        repo.git("switch", "-qc", "edit")

    def set_cases(self, skill, *names):
        self.repo.write(f"skills/{skill}/evals/cases.yaml", cases(*names))

    def options(self, model="small"):
        return {"kind": "openai", "base_url": self.server.url, "model": model, "retries": 0}

    def runner(self, model, name=None, **more):
        self.repo.write(f"{name or model}.yaml", yaml.safe_dump({"runner": self.options(model), **more}))

    def text(self, *arguments, **options):
        return self.repo.apex("test", "--runner", "small.yaml", "--yes", *arguments, **options).out

    def test(self, *arguments, **options):
        return self.repo.apex("test", "--runner", "small.yaml", "--yes", "--json", *arguments, **options).json


@pytest.fixture
def model():
    with StandIn(obeys_rules) as server:
        yield server


@pytest.fixture
def shop(plain, model):
    return Shop(plain, model)


@pytest.fixture
def governed_shop(repo, model):
    shop = Shop(repo, model)
    repo.write(
        "apex.yaml", yaml.safe_dump(repo.load("apex.yaml") | {"experiments": {"runner": shop.options()}})
    )
    repo.commit()
    repo.apex("record", "--all", "--reason", "Add rules")
    repo.git("branch", "-f", "main")
    return shop
