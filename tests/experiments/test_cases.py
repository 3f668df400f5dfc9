import json

import pytest

from apex_refinery.repository.subjects.case_files import cases_in_files
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.sources import CommittedFiles
from apex_refinery.repository.workspace import open_workspace
from support import FAKE_TOKEN, TRACEABILITY

ADD = ("cases", "add", "greet", "--prompt", "Hello")


def listed(repo):
    return {row["id"]: row for row in repo.apex("cases", "list", "greet", "--json").json["cases"]}


def test_add_takes_a_conversation_files_and_checks(repo):
    repo.write("input.bin", b"\0\1")
    checks = (
        "--assert",
        "not-contains:a: b",
        "--assert",
        "{type: regex, value: x, flags: i}",
        "--assert",
        "latency:500",
    )
    (id,) = repo.apex(
        *ADD, "--prompt", "Again", "--file", "input.bin", "--role", "boundary", *checks, "--json"
    ).json["ids"]
    case = repo.apex("show", id, "--json").json["record"]["case"]
    assert ([turn["content"] for turn in case["turns"]], case["role"]) == (["Hello", "Again"], "boundary")
    assert [(check["type"], check["value"]) for check in case["checks"]] == [
        ("contains", "a: b"),
        ("regex", "x"),
        ("latency", 500),
    ]
    assert case["files"] == {"input.bin": {"base64": "AAE="}}
    assert repo.findings() == []


def test_the_same_case_adds_nothing_and_a_changed_one_replaces_it(repo):
    arguments = (*ADD, "--id", "polite", "--json", "--assert")
    assert repo.apex(*arguments, "contains:Hi").json["created"]
    assert not repo.apex(*arguments, "contains:Hi").json["created"]
    assert repo.apex(*arguments, "icontains:Hi").json["replaced"] == ["polite"]
    assert [row["checks"] for row in listed(repo).values()] == ["icontains"]


def test_a_proposals_regression_test_is_the_default_rubric(repo):
    proposal = repo.propose("Forgot the name", "--regression-test", "It uses the name")["id"]
    repo.apex(*ADD, "--proposal", proposal)
    ((row),) = listed(repo).values()
    assert (row["role"], row["checks"], row["proposal"], row["split"]) == (
        "regression",
        "llm-rubric",
        proposal,
        "tuning",
    )


def test_import_is_one_change_and_list_joins_it_with_the_skills_own_files(repo):
    repo.write(
        "evals.json",
        json.dumps({"evals": [{"id": 1, "prompt": f"Use {FAKE_TOKEN}", "expectations": ["Polite"]}]}),
    )
    repo.write("tests.csv", "prompt,__expected\nHello,contains:Hi\n")
    repo.write(
        "skills/greet/tests/routing.json", '{"should_trigger": ["Say hello"], "should_not_trigger": []}'
    )
    assert len(repo.apex("cases", "import", "greet", "evals.json", "tests.csv", "--json").json["ids"]) == 2
    assert len(repo.load(TRACEABILITY)["links"][-1]["cases"]) == 2
    assert sorted(row["checks"] for row in listed(repo).values()) == ["contains", "llm-rubric", "skill-used"]
    assert FAKE_TOKEN not in repo.git("log", "-p")
    assert repo.apex("cases", "import", "greet", "evals.json", "tests.csv", "--json").json["unchanged"] == 2
    assert repo.findings() == []


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (ADD, "no check"),
        ((*ADD, "--assert", "bleu:x"), "the check type `bleu` cannot be honoured"),
        ((*ADD, "--assert", "contains:x", "--proposal", "PROP-absent"), "no proposal PROP-absent"),
        (("cases", "import", "greet", "mixed.yaml"), "`webhook` cannot be honoured"),
    ],
)
def test_a_case_that_cannot_be_honoured_is_refused_whole(repo, arguments, said):
    repo.write("mixed.yaml", "- {prompt: b, assert: [{type: webhook, value: x}]}\n")
    assert said in repo.refused(*arguments)


@pytest.mark.parametrize(
    ("path", "text", "rule"),
    [
        ("skills/greet/tests/routing.json", '{"should_trigger": [\n1.5]}', "bad-case-file"),
        ("skills/greet/evals/evals.json", '{"evals": [\n,]}', "bad-case-file"),
        ("plugins/git/evals/group/one/case.yaml", "prompt: a\nmax_turn: 1", "unsupported-check"),
        ("plugins/git/evals/evals.json", '{"evals":\n7}', "bad-case-file"),
        ("tests/git/commit-message/evals.json", '{"evals":\n7}', "bad-case-file"),
        ("evals/greet/evals.json", '{"evals":\n7}', "bad-case-file"),
        (
            "skills/greet/evals/cases.yaml",
            "- prompt: a\n  assert: [{type: webhook}]\n",
            "unsupported-check",
        ),
    ],
)
def test_lint_reports_malformed_case_and_routing_files(repo, path, text, rule):
    repo.write(path, text)
    (found,) = repo.apex("lint", "--json").json["findings"]
    assert (found["rule"], found["path"]) == (rule, path)
    assert found["line"] in (1, 2)


def test_a_case_is_replaced_only_when_that_is_meant(repo):
    for value in ("a", "b"):
        repo.apex(*ADD, "--assert", f"contains:{value}")
    for prompt, rubric in (("One", "Polite"), ("Two", "Polite"), ("Two", "Brief")):
        repo.write(
            "evals.json", json.dumps({"evals": [{"id": 1, "prompt": prompt, "expectations": [rubric]}]})
        )
        repo.apex("cases", "import", "greet", "evals.json")
    assert sorted(row["prompt"] for row in listed(repo).values()) == ["Hello", "Hello", "One", "Two"]


def test_a_secret_that_cannot_be_redacted_is_refused(repo):
    assert "looks like a secret" in repo.refused(*ADD, "--assert", f"not-contains:{FAKE_TOKEN}")
    for data in (b"caf\xe9 " + FAKE_TOKEN.encode(), f" {FAKE_TOKEN}".encode("utf-16")):
        repo.write("input.txt", data)
        assert "looks like a secret" in repo.refused(*ADD, "--file", "input.txt", "--assert", "contains:x")


MIXED = {
    "evals": [
        {"id": 1, "prompt": "a", "must_have": ["grams"], "audience": "cooks"},
        {"id": 2, "prompt": "b", "graders": [{"type": "x"}]},
        {"id": 3, "prompt": "c"},
    ]
}


def test_import_adds_what_it_can_read_and_warns_of_the_rest(repo):
    repo.write("evals.json", json.dumps(MIXED))
    added = repo.apex("cases", "import", "greet", "evals.json", "--json")
    assert (len(added.json["ids"]), added.json["left_out"]) == (2, 1)
    for said in (
        "Left out eval-2 (evals.json:1): evals[1].graders",
        "eval-3 (evals.json) has no check",
        "`audience`",
    ):
        assert said in added.err
    assert {id: row["runnable"] for id, row in listed(repo).items()} == {"eval-1": True, "eval-3": True}


def test_list_says_what_cannot_run_and_a_broken_file_blocks_nothing(repo):
    repo.write("skills/greet/evals/evals.json", json.dumps(MIXED))
    repo.write("skills/greet/evals/trigger_set.json", "[,")
    repo.write("skills/greet/evals/sample.json", "[,")
    reasons = {id: row["why_not"] for id, row in listed(repo).items()}
    assert reasons.keys() == {"eval-1", "eval-2", "eval-3", "trigger_set.json"}
    assert reasons["eval-1"] is None
    assert "`graders` cannot be honoured" in reasons["eval-2"]
    assert "invalid JSON" in reasons["trigger_set.json"]
    assert "2 cases, and 2 that cannot run" in repo.apex("cases", "list", "greet").out


def test_a_commit_has_the_cases_that_its_working_tree_had(repo):
    scenario = "scenarios:\n- {prompt: %s, rubric: [x], setup: {files: [{path: a.txt, source: %s}]}}\n"
    repo.write("tests/greet/eval.yaml", scenario % ("parallel", "../../shared/a.txt"))
    repo.write("shared/a.txt", "then")
    repo.write("qa/greet/more.yaml", "- {prompt: configured, assert: [{type: is-json}]}\n- {prompt: 1.5}\n")
    places = {"skills": {"cases": {"*": "qa/{skill}", "greet": "gone.yaml"}}}
    repo.write("apex.yaml", json.dumps(repo.load("apex.yaml") | places))
    repo.git("add", "-A")
    repo.git("commit", "-m", "Add cases")

    def found(commit=None):
        with open_workspace(repo.root, print) as workspace:
            repository, inventory = workspace.repository, workspace.inventory
            if commit:
                inventory = Inventory(repository, CommittedFiles(repository.worktree, commit))
            return cases_in_files(inventory, inventory.subjects["skills/greet"])

    then = found()
    assert [(it.case.prompt, it.origin) for it in then.cases] == [
        ("parallel", "tests/greet/eval.yaml"),
        ("configured", "qa/greet/more.yaml"),
    ]
    assert [(it.origin, it.line) for it in then.left_out] == [("qa/greet/more.yaml", 2), ("gone.yaml", None)]
    repo.write("shared/a.txt", "now")
    assert found("HEAD") == then != found()
