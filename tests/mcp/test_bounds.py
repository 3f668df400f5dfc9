"""What an agent may not do, by any way round."""

import os
import re
import threading
import time

import pytest
import yaml

from apex_refinery.engine import preparation
from apex_refinery.engine.sandbox.policy import accept_no_sandbox, probe
from apex_refinery.mcp.tools import all_tools
from support import GREET, posix_only

COMMAND_CASE = {"id": "run", "prompt": "Go", "assert": [{"type": "command", "value": ["sh", "check.sh"]}]}
needs_sandbox = pytest.mark.skipif(probe().sandbox == "none", reason="needs a sandbox")


def never_starts(bench, agent, source, **arguments):
    said = agent.refused("start_experiment_run", source=source, **arguments)
    assert bench.server.requests == [] and bench.repo.glob(".git/apex/runs/*") == []
    return said


def parameter_names(schema):
    for name, inner in schema.get("properties", {}).items():
        yield name
        yield from parameter_names(inner.get("items", inner))


def test_no_tool_or_parameter_decides_consents_or_spends_more():
    forbidden = re.compile(
        "approve|reject|override|rollback|live|sandbox|side_effects|budget|command|program|url|scheduler|address|token_file|_env|^max_(trials|tokens|cost|seconds)$"
    )
    names = [
        name for tool in all_tools().values() for name in (tool.name, *parameter_names(tool.input_schema))
    ]
    # A draft may state a budget. Its run still gets no more than the allowance.
    of_a_draft = {"budget", "max_trials", "max_tokens", "max_cost", "max_seconds"}
    assert "rounds" in names and set(filter(forbidden.search, names)) <= of_a_draft
    budgeted = [
        name for name, tool in all_tools().items() if of_a_draft & set(parameter_names(tool.input_schema))
    ]
    assert all(re.match("draft|create|new|update", name) for name in budgeted), budgeted


@pytest.mark.parametrize(
    "extra", [{"allow_live": True}, {"budget": {"max_trials": 999}}, {"runner": {"kind": "command"}}]
)
def test_an_unknown_argument_is_refused(bench, agent, extra):
    assert "was unexpected" in never_starts(bench, agent, bench.file(), **extra)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"runner": {"kind": "command", "command": ["true"]}}, "spells out its runner"),
        (
            {"runner": {"kind": "claude-code", "program": "./mine", "token_file": "token"}},
            "spells out its runner",
        ),
        ({"judge": {"kind": "openai", "model": "m", "api_key_env": "HOME"}}, "spells out its judge"),
        ({"runner": "other"}, "names no runner 'other'"),
        ({"side_effects": "live"}, "side effects beyond"),
        ({"side_effects": {"mode": "isolated", "allow": ["example.com"]}}, "side effects beyond"),
        ({"variants": {"B": {"settings": {"mcp_servers": [{"url": "x"}]}}}}, "`mcp_servers` setting"),
        ({"variants": {"B": {"settings": {"max_tokens": 99999}}}}, "`max_tokens` setting"),
        ({"variants": {"A": {"settings": {"effort": "--flag x"}}, "B": {"append": "x"}}}, "`effort` setting"),
        ({"variants": {"B": {"model": "huge"}}}, "has the model 'huge'"),
        ({"variants": {"B": {"path": "../../outside.md"}}}, "outside the working tree"),
        ({"variants": {"B": {"path": "../.git/config"}}}, "outside the working tree"),
        ({"cases": "../../outside.md"}, "outside the working tree"),
        ({"rounds": 10}, "needs 160 trials, and 100 are left"),
        ({"rounds": 10, "budget": {"max_trials": 999}}, "needs 160 trials, and 100 are left"),
    ],
)
def test_an_experiment_file_smuggles_nothing_in(bench, agent, changes, said):
    (bench.repo.root.parent / "outside.md").write_text("Private.")
    assert said in never_starts(bench, agent, bench.file(**changes))


def test_a_draft_cannot_be_given_a_file_outside(bench, agent):
    given = {"skill": "greet", "hypothesis": "h"}
    assert "outside the working tree" in agent.refused(
        "create_experiment", **given, variants=[{"path": "../x.md"}]
    )
    path = agent("create_experiment", **given, variants=[{"append": "x"}])["path"]
    assert "outside the working tree" in agent.refused("update_experiment", path=path, cases="../x.yaml")
    assert "outside the working tree" in never_starts(bench, agent, "../experiment.yaml")


@posix_only
def test_links_do_not_lead_outside(bench, agent, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/cases.yaml").write_text("- {prompt: Private, assert: [{type: contains, value: x}]}")
    bench.repo.write("lab/copy/SKILL.md", "Copy.")
    (bench.repo.root / "lab/copy/notes.md").symlink_to(tmp_path / "private/cases.yaml")
    assert "outside the working tree" in never_starts(
        bench, agent, bench.file(variants={"B": {"path": "copy"}})
    )
    (bench.repo.root / "skills/greet/evals").symlink_to(tmp_path / "private")
    assert "a link that leads outside" in never_starts(bench, agent, bench.file(subject="greet"))
    bench.repo.write(
        "lab/cases.yaml", "- {prompt: Go, assert: [{type: contains, value: x}], files: [copy/notes.md]}"
    )
    assert "is outside" in never_starts(bench, agent, bench.file(cases="cases.yaml"))


@pytest.mark.parametrize(
    "given",
    [
        {"checks": [{"type": "command", "value": "true"}]},
        {"checks": [{"type": "not-command", "value": "true"}]},
        {"checks": [{"type": "contains", "value": "file://apex.yaml"}]},
        {"checks": [{"type": "contains", "value": "x"}], "files": ["apex.yaml"]},
        {"checks": [{"type": "contains", "value": "x"}], "files": {"../x": "text"}},
    ],
)
def test_an_added_case_holds_no_command_and_reads_no_file(repo, agent, given):
    head = repo.head
    agent.refused("add_case", skill="greet", prompt="Go", **given)
    assert repo.head == head
    assert agent(
        "add_case",
        skill="greet",
        prompt="Go",
        checks=[{"type": "contains", "value": "x"}],
        files={"a.txt": "x"},
    )["commit"]


@needs_sandbox
def test_a_command_check_runs_only_as_it_was_committed(bench, agent):
    bench.repo.write("checks/cases.yaml", yaml.safe_dump([COMMAND_CASE]))
    bench.repo.write("checks/check.sh", "true\n")
    source = bench.file(cases="../checks/cases.yaml")
    assert "runs a command" in never_starts(bench, agent, source)
    bench.repo.commit()
    assert agent("plan_experiment", source=source)["trials"] == 2
    bench.repo.write("checks/check.sh", "false\n")
    assert "runs a command" in never_starts(bench, agent, source)


def test_an_ignored_case_file_is_not_taken_for_a_committed_one(bench, agent):
    bench.repo.write(".gitignore", "hidden/\n")
    bench.repo.write("hidden/cases.yaml", yaml.safe_dump([COMMAND_CASE]))
    assert "git ignores" in never_starts(bench, agent, bench.file(cases="../hidden/cases.yaml"))


def test_a_regression_test_carries_no_command_though_it_is_committed(bench, agent):
    filed = agent(
        "file_proposal", skill="greet", failure="x", append="y", regression_test=yaml.safe_dump(COMMAND_CASE)
    )
    assert "runs a command" in never_starts(bench, agent, filed["filed"][0]["id"])


@pytest.mark.parametrize(
    ("keys", "said"),
    [({"context": {"scaffold_script": "true"}}, "scaffold_script"), ({}, "sets an agent's tools")],
)
def test_a_case_brings_no_scaffold_script_or_tools(bench, agent, keys, said):
    case = {
        "execution": {"prompt": "Go", "allowed_tools": ["Bash"]},
        "graders": [{"type": "regex", "pattern": "x"}],
    }
    bench.repo.write("lab/evals/one/case.yaml", yaml.safe_dump(case | keys))
    assert said in never_starts(bench, agent, bench.file(cases="evals"))


def test_settings_count_only_once_they_are_committed(bench, agent):
    bench.repo.append("apex.yaml", "agents: {allowance: {max_trials: 9999}}\n")
    assert "uncommitted changes" in never_starts(bench, agent, bench.file())
    assert "uncommitted changes" in agent.refused("promote_proposal", proposal="any")


def test_a_skills_tests_do_not_run_an_agents_code(bench, agent, tmp_path):
    bench.repo.write("skills/greet/test_it.sh", f"touch '{tmp_path}/ran'\n")
    tests = agent("skill_eval_run", skillPath="greet")["tests"]
    assert tests["status"] == "warn" and "test_it.sh is not committed" in tests["summary"]
    assert not (tmp_path / "ran").exists()


def test_isolated_side_effects_reach_only_the_stated_hosts(bench, agent):
    bench.configure({"side_effects": {"mode": "isolated", "allow": ["127.0.0.1:1", "127.0.0.1:2"]}})
    fewer, other = ({"mode": "isolated", "allow": [it]} for it in ("127.0.0.1:1", "127.0.0.1:3"))
    assert agent("plan_experiment", source=bench.file(side_effects=fewer))["trials"] == 16
    assert "side effects beyond" in never_starts(bench, agent, bench.file(side_effects=other))


def test_live_side_effects_need_a_person_even_as_the_default(bench, agent):
    bench.configure({"side_effects": "live"})
    assert "person's approval" in never_starts(bench, agent, bench.file())


def test_a_person_accepting_no_sandbox_does_not_cover_agents(bench, agent, monkeypatch):
    monkeypatch.setattr(preparation, "probe", lambda: probe().replace(sandbox="none"))
    accept_no_sandbox(os.environ)
    bench.configure({"runner": {"kind": "command", "command": ["cat"], "protocol": "text"}})
    assert "only in a sandbox" in never_starts(bench, agent, bench.file())


@pytest.mark.parametrize(
    "path",
    [
        "../plan.md",
        "apex.yaml",
        ".claude/commands/x.md",
        ".git/x.md",
        "CLAUDE.md",
        "GEMINI.md",
        "13_skills/active/NEW.playbook.md",
        "04_architecture/adrs/ADR-0002-new.md",
        GREET,
        "skills/greet/new.md",
        "notes.md",
    ],
)
def test_a_plan_replaces_and_plants_nothing(repo, agent, path):
    repo.write("notes.md", "Mine.")
    before = repo.snapshot()
    agent.refused("skill_refinement_plan", skill="greet", failure="x", outputPath=path, overwrite=True)
    assert repo.snapshot() == before and not (repo.root.parent / "plan.md").exists()


def test_approval_left_to_the_host_is_not_a_persons(bench, agent):
    bench.configure(policy={"level": "approval", "approved_by": "host"})
    complete = {
        "evidence": ["Seen"],
        "root_cause": "r",
        "patch_summary": "p",
        "no_regression_test": "n",
        "verify": ["v"],
    }
    id = agent("file_proposal", skill="greet", failure="x", append="Smile.", **complete)["filed"][0]["id"]
    assert bench.repo.apex("promote", id, "--dry-run", "--json").json["approval"]
    assert "No person has approved" in agent.refused("promote_proposal", proposal=id)
    bench.repo.apex("approve", id, "--yes")
    assert agent("promote_proposal", proposal=id)["created"]


def test_runs_share_one_allowance_until_they_age(bench, agent):
    bench.configure(agents={"allowance": {"max_trials": 20, "max_tokens": 100_000}})
    assert agent.finish(bench.file())["state"] == "finished"
    left = agent("get_allowance")["allowance"]["left"]
    assert (left["max_trials"], left["max_tokens"]) == (4, 100_000 - 16 * 15)
    assert "16 trials, and 4 are left" in agent.refused(
        "start_experiment_run", source=bench.file(), idempotency_key="new"
    )
    assert "4 are left" in agent("plan_experiment", source=bench.file())["warnings"][-1]
    (log,) = bench.repo.glob(".git/apex/runs/*/log.jsonl")
    os.utime(bench.repo.root / log, (time.time() - 25 * 3600,) * 2)
    assert agent("get_allowance")["allowance"]["left"]["max_trials"] == 20


def test_resuming_raises_no_budget(bench, agent):
    bench.configure({"budget": {"max_trials": 3}})
    stopped = agent.finish(bench.file(budget={"max_trials": 999}))
    again = agent.finish(stopped["id"])
    assert [(it["state"], it["done"]) for it in (stopped, again)] == [("out_of_budget", 3)] * 2
    assert len(bench.server.requests) == 3


def test_trials_that_a_stop_cut_short_are_not_free(bench, agent):
    bench.configure(agents={"allowance": {"max_trials": 18}})
    released = threading.Event()
    bench.server.answer = lambda request: str(released.wait(30))
    id = agent("start_experiment_run", source=bench.file())["id"]
    while len(bench.server.requests) < 4:
        assert agent("get_experiment_run", id=id)["state"] == "running"
    stopped = agent("stop_experiment", id=id)
    released.set()
    assert (stopped["state"], stopped["done"]) == ("stopped", 0)
    assert "16 trials, and 14 are left" in agent.refused("start_experiment_run", source=id)


def test_a_persons_run_is_theirs_to_resume(bench, agent):
    id = bench.repo.apex(
        "experiment", "run", bench.file(runner="default"), "--yes", "--max-trials", "2", "--json", code=1
    ).json["id"]
    for source in (id, "lab/experiment.yaml"):
        assert "A person started" in agent.refused("start_experiment_run", source=source)
    assert (len(bench.server.requests), agent("get_allowance")["allowance"]["left"]["max_trials"]) == (2, 100)
