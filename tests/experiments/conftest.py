import pytest
import yaml

from stand_in import StandIn


class Lab:
    """A governed repository, a model on loopback that obeys a directive, and an experiment file."""

    def __init__(self, repo, server):
        self.repo, self.server = repo, server
        self.runner = {
            "kind": "openai",
            "base_url": server.url,
            "model": "small",
            "max_tokens": 50,
            "retries": 0,
        }
        self.directive = "Begin with 'fix: ' always."
        self.write_cases(8)

    def write_cases(self, number, path="lab/cases.yaml"):
        check = [{"type": "starts-with", "value": "fix: "}]
        self.repo.write(
            path,
            yaml.safe_dump(
                [{"id": f"c{n}", "prompt": f"Fix bug {n}", "assert": check} for n in range(number)]
            ),
        )

    def file(self, **changes):
        fields = {
            "subject": "commit-message",
            "hypothesis": "If the skill names the prefix, more messages carry it.",
            "runner": self.runner,
            "variants": {"B": {"append": self.directive}},
            "cases": "cases.yaml",
            "rounds": 1,
        }
        self.repo.write("lab/experiment.yaml", yaml.safe_dump(fields | changes, sort_keys=False))
        return "lab/experiment.yaml"

    def run(self, *flags, source=None, code=0, **changes):
        return self.repo.apex(
            "experiment", "run", source or self.file(**changes), "--yes", "--json", *flags, code=code
        ).json

    def ask(self, *arguments, code=0):
        return self.repo.apex("experiment", *arguments, "--json", code=code).json

    def propose(self, *flags):
        return self.repo.propose("No prefix", "--append", self.directive, *flags, target="commit-message")[
            "id"
        ]

    def set_default_runner(self):
        self.repo.append("apex.yaml", yaml.safe_dump({"experiments": {"runner": self.runner}}))


@pytest.fixture
def lab(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with StandIn() as server:
        yield Lab(repo, server)
