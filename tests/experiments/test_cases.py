import json

import pytest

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
        ((*ADD, "--assert", "similar:x"), "the check type `similar` cannot be honoured"),
        ((*ADD, "--assert", "contains:x", "--proposal", "PROP-absent"), "no proposal PROP-absent"),
        (("cases", "import", "greet", "mixed.yaml"), "`javascript` cannot be honoured"),
    ],
)
def test_a_case_that_cannot_be_honoured_is_refused_whole(repo, arguments, said):
    repo.write(
        "mixed.yaml",
        "- {prompt: a, assert: [{type: contains, value: a}]}\n- {prompt: b, assert: [{type: javascript, value: x}]}\n",
    )
    assert said in repo.refused(*arguments)


@pytest.mark.parametrize(
    ("path", "text", "rule"),
    [
        ("skills/greet/tests/routing.json", '{"should_trigger": [\n1.5]}', "bad-case-file"),
        ("skills/greet/evals/evals.json", '{"evals": [\n,]}', "bad-case-file"),
        ("plugins/git/evals/evals.json", '{"evals":\n7}', "bad-case-file"),
        (
            "skills/greet/evals/cases.yaml",
            "- prompt: a\n  assert: [{type: javascript}]\n",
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
