import json
import re

import pytest

from apex_refinery.common import limits
from apex_refinery.engine.sandbox.policy import probe
from apex_refinery.mcp.overflow import Overflow, as_text
from apex_refinery.mcp.tools import all_tools
from support import FAKE_TOKEN, GREET, PROJECT, Repo, skill_text

needs_sandbox = pytest.mark.skipif(probe().sandbox == "none", reason="needs a sandbox")
ROUTER = """import json, sys
print(json.dumps({"output": "ok", "skills_used": ["greet"] * ("hello" in json.load(sys.stdin)["prompt"])}))
"""


def test_the_manual_and_the_listing_name_every_tool(repo):
    listed = repo.apex("mcp", "--json").json["tools"]
    assert all(0 < len(it["description"]) < 300 for it in listed)
    manual = "".join(
        (PROJECT / f"docs/reference/{it}.md").read_text(encoding="utf-8") for it in ("mcp", "processes")
    )
    assert {it["name"] for it in listed} <= set(re.findall(r"`(\w+)`", manual))


def test_tools_that_say_they_only_read_write_nothing(bench, agent):
    id = agent("file_proposal", skill="commit-message", failure="No prefix", append=bench.directive)["filed"][
        0
    ]["id"]
    agent("save_memory", title="Prefixes", what="The prefix was missing", skill="commit-message")
    before = bench.repo.snapshot(), bench.repo.head
    assert agent("get_status")["proposals"] == {"draft": 1}
    assert [it["id"] for it in agent("list_records")["items"]] == [id]
    assert agent("show_record", id=id)["record"]["failure"] == "No prefix"
    assert "No prefix" in json.dumps(agent("get_context", skill="commit-message")["sections"])
    assert {it["kind"] for it in agent("search_memory", query="prefix")["hits"]} == {"proposal", "lesson"}
    assert len(agent("list_cases", skill="commit-message")["cases"]) == 8
    assert agent("plan_experiment", source=id)["trials"] == 16
    assert agent("get_allowance")["runners"] == [{"name": "default", "kind": "openai", "model": "small"}]
    assert (bench.repo.snapshot(), bench.repo.head, bench.server.requests) == (*before, [])


def test_a_tool_files_what_the_command_line_would_and_redacts_it(repo, agent):
    answered = agent("file_proposal", skill="greet", failure=f"Leaked {FAKE_TOKEN}")
    again = repo.propose(f"Leaked {FAKE_TOKEN}")
    assert (again["id"], again["created"]) == (answered["filed"][0]["id"], False)
    assert "redacted" in answered["notes"][0] and FAKE_TOKEN not in repo.read(again["path"])


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("file_proposal", {"skill": "gret", "failure": "x"}, "greet"),
        ("file_proposal", {"failure": "x"}, "'skill' is a required property"),
        ("file_proposal", {"skill": "greet", "evidence": FAKE_TOKEN}, "[REDACTED"),
        ("get_experiment_run", {"id": "x", "wait_seconds": 600}, "maximum of 45"),
        ("plan_experiment", {"source": "a\0b"}, "NUL"),
        ("read_whole_result", {"handle": "gone"}, "again"),
        ("update_experiment", {"path": "apex.yaml", "rounds": 1}, "is no draft"),
        ("create_experiment", {"skill": "greet", "hypothesis": "h", "variants": []}, "1 to 4"),
        (
            "create_experiment",
            {"skill": "greet", "hypothesis": "h", "variants": [{"append": "x"}], "rounds": 3},
            "needs a reason",
        ),
    ],
)
def test_bad_input_gets_its_remedy_and_changes_nothing(repo, agent, tool, arguments, said):
    before = repo.snapshot()
    assert said in agent.refused(tool, **arguments)
    assert repo.snapshot() == before


def test_updating_a_draft_keeps_its_other_lines(bench, agent):
    path = agent(
        "create_experiment",
        skill="greet",
        hypothesis="h",
        variants=[{"append": "One"}, {"without_skill": True}],
    )["path"]
    assert bench.repo.load(path)["stopping"] == "early"
    bench.repo.append(path, "# Mine.\nconcurrency: 2\n")
    agent(
        "update_experiment",
        path=path,
        variants=[{"append": "Two\n\nlines: yes"}],
        guardrails={"max_token_increase": "20%"},
        stopping="fixed",
    )
    fields = bench.repo.load(path)
    assert fields["stopping"] == "fixed"
    assert (fields["variants"], fields["concurrency"]) == ({"B": {"append": "Two\n\nlines: yes"}}, 2)
    assert "# Mine." in bench.repo.read(path) and fields["guardrails"] == {"max_token_increase": "20%"}


def test_a_long_result_is_cut_and_can_be_read_whole(repo, agent):
    text = 'A "quoted" line.\n' * 5_000 + "End."
    shown = agent("show_record", id=repo.propose(text)["id"])
    assert len(as_text(shown)) <= limits.TOOL_RESULT_CHARACTERS and shown["text"].endswith("[cut]")
    assert (
        shown["cut"]["shortened"][0].startswith("record.failure:")
        and "read_whole_result" in shown["cut"]["rest"]
    )
    pages = [{"next_offset": 0, "text": ""}]
    while pages[-1]["next_offset"] is not None:
        pages.append(
            agent("read_whole_result", handle=shown["cut"]["handle"], offset=pages[-1]["next_offset"])
        )
    assert json.loads("".join(page["text"] for page in pages))["record"]["failure"] == text


def test_long_lists_and_mappings_are_cut_too():
    rows = [{"id": n, "text": "x" * 300} for n in range(5_000)]
    short = Overflow().capped(
        {"rows": rows, "by_name": {f"name {n}": n for n in range(9_000)}, "total": 5_000}
    )
    assert len(as_text(short)) <= limits.TOOL_RESULT_CHARACTERS
    assert short["rows"][:20] == rows[:20] and short["total"] == 5_000


def test_a_plan_takes_pis_parameters_and_needs_no_repository(tmp_path, agent_in):
    assert list(all_tools()["skill_refinement_plan"].input_schema["properties"]) == [
        *(
            "skill",
            "failure",
            "evidence",
            "rootCauseHypothesis",
            "patchSummary",
            "regressionTest",
            "verificationSteps",
        ),
        *("skillPackagePath", "outputPath", "overwrite", "writeMemory", "dryRun"),
    ]
    agent, given = (
        agent_in(tmp_path),
        {"skill": "unknown", "failure": "Rude", "outputPath": "plans/a.md", "writeMemory": False},
    )
    agent("skill_refinement_plan", **given, rootCauseHypothesis="No rule")
    assert "No rule" in (tmp_path / "plans/a.md").read_text()
    assert "already exists" in agent.refused("skill_refinement_plan", **given)
    assert agent("skill_refinement_plan", **given, overwrite=True)["created"]


def test_an_evaluation_passes_warns_or_fails(bench, agent):
    def evaluated():
        result = agent("skill_eval_run", skillPath="skills/greet")
        return result, [result["status"], *(result[part]["status"] for part in ("lint", "routing", "tests"))]

    bench.repo.write(GREET, skill_text("greet", "Greet a customer by name. Use when a support chat starts."))
    assert evaluated()[1] == ["pass"] * 4
    bench.repo.write("skills/greet/tests/routing.json", '{"should_trigger": ["hello"]}')
    result, grades = evaluated()
    assert (
        grades == ["warn", "pass", "warn", "pass"] and "need an agent runner" in result["routing"]["summary"]
    )
    bench.configure(policy={"tests": [["git", "no-such-command"]]})
    bench.repo.append(GREET, "See [this](missing.md).\n")
    result, grades = evaluated()
    assert grades == ["fail", "fail", "warn", "fail"] and "exited with 1" in result["tests"]["problems"][0]
    assert bench.server.requests == []


def test_a_skill_that_nothing_governs_is_only_linted(plain, agent_in):
    plain.write(GREET, "---\nname: greet\n---\n")
    result = agent_in(plain.root)("skill_eval_run", skillPath="skills/greet")
    assert (result["status"], result["tests"]["status"]) == ("fail", "warn") and result["findings"]


def test_another_project_works_on_the_linked_checkout(bench, agent_in, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home/.config"))
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path / "home/.pi"))
    project = Repo.create(tmp_path / "app", {"docs/other": "Something else."})
    agent, head = agent_in(project.root), project.head
    assert agent("get_status")["policy"] is None and "not governed" in agent.refused("run_checks")
    bench.repo.apex("install", "pi", "--user")
    filed = agent("file_proposal", skill="commit-message", failure="No prefix", append=bench.directive)[
        "filed"
    ][0]
    draft = agent(
        "create_experiment", skill="commit-message", hypothesis="h", variants=[{"proposal": filed["id"]}]
    )
    assert agent.finish(draft["path"])["winner"] == "B" and agent("run_checks")["passed"]
    assert agent("skill_eval_run", skillPath="greet")["tests"]["summary"] == "It has no tests."
    assert "No prefix" in bench.repo.read(filed["path"])
    assert (project.head, project.git("status", "--porcelain")) == (head, "")


@needs_sandbox
def test_routing_cases_run_on_a_named_runner_within_the_allowance(bench, agent):
    bench.repo.write(
        "skills/greet/tests/routing.json",
        '{"should_trigger": ["hello", "hi"], "should_not_trigger": ["bye"]}',
    )
    router = {"kind": "command", "command": ["{python}", "-c", ROUTER], "reports": ["skills"]}
    bench.configure(agents={"runners": {"router": router}, "allowance": {"max_trials": 5}})
    routing = agent("skill_eval_run", skillPath="greet")["routing"]
    assert (routing["status"], routing["problems"]) == ("fail", ["Not loaded for: hi"]), routing
    assert "3 trials, and 2 are left" in agent("skill_eval_run", skillPath="greet")["routing"]["summary"]
