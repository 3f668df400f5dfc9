"""`test_skills`: `apex test` within an agent's bounds."""

import yaml


def edit(bench):
    bench.repo.append(f"{bench.skill}/SKILL.md", f"\n{bench.directive}\n")


def test_it_follows_one_run_and_shows_what_broke(bench, agent):
    edit(bench)
    bench.repo.commit()
    bench.repo.replace(f"{bench.skill}/SKILL.md", bench.directive, "Be brief.")
    bench.server.delay, asked = 0.05, {"base": "HEAD", "cases": ["c1"]}
    assert agent("test_skills", **asked, wait_seconds=0)["status"] == "running"
    result = agent("test_skills", **asked)
    (broken,) = result["skills"][0]["breaks"]
    assert (result["status"], broken["output"], broken["output_before"]) == ("failed", "Fixed it", "fix: it")
    assert agent("get_allowance")["allowance"]["left"]["max_trials"] == 100 - len(bench.server.requests) == 88


def test_last_results_fit_the_other_tools_schemas(bench, agent):
    edit(bench)
    assert agent("test_skills")["status"] == "passed"
    assert agent("get_status")["tests"]["skills"][0]["stale"] is False
    assert agent("list_records", kind="skill")["items"][0]["result"] == "passed"


def test_a_case_with_no_check_runs_as_it_does_on_the_command_line(bench, agent):
    bench.repo.write(f"{bench.skill}/evals/cases.yaml", yaml.safe_dump([{"id": "bare", "prompt": "Hi"}]))
    result = agent("test_skills", skills=["commit-message"])
    assert (result["status"], len(bench.server.requests)) == ("passed", 1)
    assert "Any answer passes 1 case" in result["notes"][0]


def test_the_allowance_bounds_it_and_a_larger_one_resumes_it(bench, agent):
    bench.configure(agents={"allowance": {"max_trials": 7}})
    assert "This needs 8 trials" in agent.refused("test_skills")
    bench.configure(agents={"allowance": {"max_trials": 10}})
    assert (agent("test_skills")["status"], len(bench.server.requests)) == ("invalid", 10)
    assert "0 are left" in agent.refused("test_skills")
    bench.configure(agents={"allowance": {"max_trials": 100}})
    result = agent("test_skills")
    assert (result["status"], result["skills"][0]["trials"]) == ("failed", len(bench.server.requests))


def test_it_uses_only_what_a_person_committed(bench, agent):
    bench.repo.write("own.yaml", yaml.safe_dump({"runner": bench.runner}))
    for own in ({"runners": ["own.yaml"]}, {"runners": ["openai:large"]}, {"judge": "own.yaml"}):
        assert "may use no other" in agent.refused("test_skills", **own)
    case = {"prompt": "Hi", "assert": [{"type": "command", "value": "true"}]}
    bench.repo.write(f"{bench.skill}/evals/cases.yaml", yaml.safe_dump([case]))
    assert "runs a command" in agent.refused("test_skills")
    bench.repo.append("apex.yaml", "phase: other\n")
    assert "uncommitted" in agent.refused("test_skills")
    assert bench.server.requests == []


def test_prove_files_evidence_within_the_allowance_and_approves_nothing(bench, agent):
    edit(bench)
    result = agent("prove_edits", reason="Name the prefix")
    assert [it["verdict"] for it in result["changes"]] == ["no-harm"]
    assert agent("get_allowance")["allowance"]["left"]["max_trials"] == 100 - len(bench.server.requests) < 100
    assert bench.repo.glob("**/EXP-*.yaml")
    assert not bench.repo.glob("**/APR-*.yaml")
    assert "no other" in agent.refused("prove_edits", reason="Mine", runner="openai:mine")
