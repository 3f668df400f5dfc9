import pytest
import yaml

from mcp_client import agent_in, connect  # noqa: F401
from stand_in import StandIn

DIRECTIVE = "Begin with 'fix: ' always."
CASES = [
    {"id": f"c{n}", "prompt": f"Fix bug {n}", "assert": [{"type": "starts-with", "value": "fix: "}]}
    for n in range(8)
]


class Bench:
    """A governed repository whose default runner is a model on loopback, and a skill with eight cases."""

    directive = DIRECTIVE
    skill = "plugins/git/skills/commit-message"

    def __init__(self, repo, server):
        self.repo, self.server, self._settings = repo, server, repo.load("apex.yaml")
        self.runner = {
            "kind": "openai",
            "base_url": server.url,
            "model": "small",
            "max_tokens": 50,
            "retries": 0,
        }
        repo.write(f"{self.skill}/evals/cases.yaml", yaml.safe_dump(CASES))
        self.configure()

    def configure(self, experiments=None, **settings):
        defaults = {"runner": self.runner, "rounds": 1, **(experiments or {})}
        self.repo.write("apex.yaml", yaml.safe_dump(self._settings | {"experiments": defaults} | settings))
        self.repo.commit()

    def file(self, **changes):
        """As an agent could write it with its own tools."""
        fields = {
            "subject": "commit-message",
            "hypothesis": "It helps.",
            "variants": {"B": {"append": DIRECTIVE}},
        }
        self.repo.write("lab/experiment.yaml", yaml.safe_dump(fields | changes))
        return "lab/experiment.yaml"


@pytest.fixture
def bench(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with StandIn() as server:
        yield Bench(repo, server)


@pytest.fixture
def agent(agent_in, repo):  # noqa: F811
    return agent_in(repo.root)
