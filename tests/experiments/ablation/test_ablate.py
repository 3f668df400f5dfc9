"""`apex ablate`, against a model on loopback."""

import os
import shutil
from datetime import UTC, datetime

import pytest
import yaml

from stand_in import Raw, StandIn, completion
from support import GREET, PROJECT, Repo

URL = os.environ.get("APEX_TEST_MODEL_URL")
COMPLETE = (
    "--evidence",
    "A chat",
    "--root-cause",
    "Untold",
    "--patch-summary",
    "Tell it",
    "--verify",
    "Test",
)


class Greeter:
    """The prompt names a rule, and the model follows it if it knows it, unless the skill says `ban`."""

    def __init__(self, repo, server):
        self.repo, self.server, self.known = repo, server, set()
        server.answer = self.answer

    def answer(self, request):
        is_known = request.prompt in self.known or f"{request.prompt}." in request.system
        text = "did it" if is_known and f"ban {request.prompt}" not in request.system else "no idea"
        return completion(request, text, tokens=(len(request.system), 5))

    def runner(self, model="small"):
        return {"kind": "openai", "base_url": self.server.url, "model": model, "retries": 0}

    def write(self, text, *cases):
        self.repo.append(GREET, text)
        rows = [self.case(it) for it in cases]
        self.repo.write("skills/greet/evals/cases.yaml", yaml.safe_dump(rows))
        self.repo.write("small.yaml", yaml.safe_dump({"runner": self.runner()}))
        self.repo.commit()

    def case(self, name):
        return {"id": name, "prompt": f"rule-{name}", "assert": [{"type": "contains", "value": "did"}]}

    def configure(self, **settings):
        self.repo.write("apex.yaml", yaml.safe_dump(self.repo.load("apex.yaml") | settings))
        self.repo.commit()

    def ablate(self, *flags, code=0):
        arguments = ("greet", "--runner", "small.yaml", "--yes", "--json", *flags)
        return self.repo.apex("ablate", *arguments, code=code).json

    def merge(self, proposal):
        self.repo.apex("approve", proposal, "--yes")
        self.repo.apex("promote", proposal)


@pytest.fixture
def server():
    with StandIn() as server:
        yield server


def labels(result):
    return {tuple(it["lines"]): (it["status"], *it["cases"]) for it in result["parts"]}


def test_it_labels_parts_with_no_init_and_resumes_under_a_larger_budget(plain, server):
    greeter = Greeter(plain, server)
    greeter.write("\n## Rules\n\n- rule-a.\n- Be kind.\n- ban rule-b.\n", "a", "b", "c")
    before = plain.snapshot()
    assert "--yes" in plain.refused("ablate", "greet", "--runner", "small.yaml")
    assert "max_trials" in greeter.ablate("--max-trials", 20, code=2)["error"]
    result = greeter.ablate()
    assert labels(result) == {
        (6, 14): ("untested",),
        (18, 18): ("needed", "a"),
        (19, 20): ("untested",),
    }
    assert (result["failing"], result["trials"]) == (["b", "c"], len(server.requests))
    assert (result["parts"][1]["path"], result["parts"][1]["tokens"]) == (GREET, 3)
    assert plain.snapshot() == before


def test_what_keeps_it_from_labelling_is_an_error_with_a_remedy(plain, server):
    greeter = Greeter(plain, server)
    greeter.write("\nrule-a.\n", "a")
    assert "apex cases draft farewell" in plain.refused("ablate", "farewell", "--runner", "small.yaml")
    assert "apex init" in plain.refused("ablate", "greet", "--runner", "small.yaml", "--propose", "--yes")
    server.answer = lambda request: Raw(200, "no JSON")
    assert "The last error" in greeter.ablate(code=2)["error"]
    server.answer = greeter.answer
    assert labels(greeter.ablate())[16, 16] == ("needed", "a")


def test_a_harmful_part_is_deleted_under_the_evidence_policy(repo, server):
    greeter = Greeter(repo, server)
    greeter.known = {"rule-b", "rule-c"}
    greeter.write("\nrule-a.\n\nban rule-b!\n\n## Law\n\nban rule-c!\n", "a", "b", "c")
    repo.apex("record", "--all", "--reason", "Add rules")
    policies = {"greet": {"level": "evidence", "locked_sections": ["Law"]}}
    greeter.configure(experiments={"runner": greeter.runner()}, policies=policies)
    repo.git("switch", "-qc", "tidy")
    found = greeter.ablate()
    assert (labels(found)[18, 18], labels(found)[22, 22]) == (("harmful", "b"), ("harmful", "c"))
    result = greeter.ablate("--propose")
    assert result["trials"] == len(server.requests), "the ablation is not paid for again"
    deletion = result["deletion"]
    assert (deletion["verdict"], deletion["meets_policy"]) == ("fixed", True)
    assert deletion["notes"] == [f"{GREET}:22 stays, as its section is locked."]
    greeter.merge(deletion["proposal"])
    assert repo.read(GREET).endswith("Four.\n\nrule-a.\n\n## Law\n\nban rule-c!\n")
    assert [it for it in repo.findings("--base", "main") if it["severity"] == "error"] == []
    moved = repo.apex("why", "greet:20", "--json").json["label"]
    assert (moved["status"], moved["is_stale"]) == ("harmful", True)


def test_a_line_is_obsolete_once_a_model_passes_its_case_without_it(repo, server):
    greeter = Greeter(repo, server)
    greeter.known = {f"rule-{it}" for it in "abcdef"}
    greeter.write("", *"abcdef")
    case = yaml.safe_dump(greeter.case("z"), default_flow_style=True)
    greeter.merge(repo.propose("No z", "--append", "rule-z.", *COMPLETE, "--regression-test", case)["id"])
    assert labels(greeter.ablate())[16, 16] == ("needed", "z")
    assert greeter.ablate("--propose")["deletion"]["proposal"] is None

    greeter.known.add("rule-z")
    repo.write("small.yaml", yaml.safe_dump({"runner": greeter.runner("large")}))
    greeter.configure(experiments={"runner": greeter.runner("large")}, policy="evidence")
    repo.git("switch", "-qc", "tidy")
    result = greeter.ablate("--propose")
    assert labels(result) == {(6, 14): ("untested",), (16, 16): ("obsolete", "z")}
    said = repo.apex("why", "greet:16").out
    assert f"Obsolete on large, {datetime.now(UTC).date()}" in said and "No z" in said
    assert (result["deletion"]["verdict"], result["deletion"]["meets_policy"]) == ("better", True)
    greeter.merge(result["deletion"]["proposal"])
    assert repo.read(GREET).endswith("Three.\n\nFour.\n")
    assert [it for it in repo.findings("--base", "main") if it["severity"] == "error"] == []


def test_a_deletion_that_shows_no_gain_meets_tested_and_not_evidence(repo, server):
    greeter = Greeter(repo, server)
    greeter.known = {"rule-a", "rule-z"}
    greeter.write("", "a")
    case = yaml.safe_dump(greeter.case("z"), default_flow_style=True)
    greeter.merge(repo.propose("No z", "--append", "rule-z.", *COMPLETE, "--regression-test", case)["id"])
    greeter.configure(policy="evidence")
    refused = greeter.ablate("--propose", code=1)["deletion"]
    assert refused["verdict"] == "inconclusive" and "would take an override" in refused["notes"][-1]
    greeter.configure(policy="tested")
    assert greeter.ablate("--propose")["deletion"]["proposal"] == refused["proposal"]
    greeter.merge(refused["proposal"])


def test_other_markdown_files_count_where_the_runner_reads_them(plain, server):
    greeter = Greeter(plain, server)
    plain.write("skills/greet/references/more.md", "Filler.\n\nrule-a.\n")
    greeter.write("", "a")
    plain.write("small.yaml", yaml.safe_dump({"runner": greeter.runner() | {"include": ["references/*"]}}))
    (needed,) = (it for it in greeter.ablate()["parts"] if it["status"] == "needed")
    assert (needed["path"], needed["lines"]) == ("skills/greet/references/more.md", [3, 3])


_NO_MODEL = pytest.mark.skipif(
    not URL, reason="set APEX_TEST_MODEL_URL to a server for SmolLM2-360M-Instruct"
)


@pytest.mark.parametrize("model", ["stand-in", pytest.param("real model", marks=_NO_MODEL)])
def test_in_the_example_the_prefix_is_needed_and_a_placebo_untested(model, server, tmp_path):
    shutil.copytree(PROJECT / "examples", tmp_path / "example")
    repo, skill = Repo.create(tmp_path / "example", skills={}), "skills/commit-message"
    repo.replace(
        "experiments/prefix.yaml", "http://127.0.0.1:8181/v1", server.url if model == "stand-in" else URL
    )
    repo.write(f"{skill}/evals/cases.yaml", yaml.safe_dump(repo.load("experiments/prefix-cases.yaml")[:4]))
    repo.append(f"{skill}/SKILL.md", "\nAlways write the message with care.\n")
    repo.append(f"{skill}/SKILL.md", "\nAlways begin the message with 'fix: '.\n")
    result = repo.apex(
        "ablate", skill, "--runner", "experiments/prefix.yaml", "--yes", "--max-trials", 200, "--json"
    )
    print(result.json)
    statuses = {line: it["status"] for it in result.json["parts"] for line in range(*it["lines"])}
    statuses |= {it["lines"][1]: it["status"] for it in result.json["parts"]}
    assert (statuses[10], statuses[12]) == ("untested", "needed")
