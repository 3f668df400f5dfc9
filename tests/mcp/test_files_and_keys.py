"""What an agent can write or name does not get it a private file, a key, or a person's say."""

import threading

import pytest
import yaml

from apex_refinery.engine.sandbox.policy import probe
from support import posix_only

PRIVATE = "plain words that nobody may see"
CHECKED = {"prompt": "Go", "assert": [{"type": "contains", "value": "x"}]}
needs_sandbox = pytest.mark.skipif(probe().sandbox == "none", reason="needs a sandbox")


@pytest.fixture
def private(bench):
    bench.repo.write(".gitignore", ".env\nlocal/\n")
    bench.repo.commit()
    for name in (".env", "local/SKILL.md"):
        bench.repo.write(name, PRIVATE)
    bench.repo.write("local/tests.yaml", f"- {{{PRIVATE}: 1}}")


def refused_run(bench, agent, source):
    said = agent.refused("start_experiment_run", source=source)
    assert bench.server.requests == [] and PRIVATE not in said
    return said


@pytest.mark.parametrize(
    ("cases", "said"),
    [
        ([CHECKED | {"files": [".env"]}], "git ignores .env"),
        ([CHECKED | {"files": ["local"]}], "git ignores local/"),
        ([CHECKED | {"files": [".git/config"]}], "outside the working tree"),
        ([{"prompt": "Go", "assert": [{"type": "equals", "value": "file://.env"}]}], "git ignores .env"),
        ({"prompts": ["file://.env"], "tests": [{"assert": CHECKED["assert"]}]}, "git ignores .env"),
        ({"prompts": ["Go"], "tests": "file://local/tests.yaml"}, "git ignores local/tests.yaml"),
    ],
)
def test_a_case_sends_no_private_file(bench, agent, private, cases, said):
    bench.repo.write("cases.yaml", yaml.safe_dump(cases))
    assert said in refused_run(bench, agent, bench.file(cases="../cases.yaml"))


def test_a_regression_test_sends_no_private_file(bench, agent, private):
    test = yaml.safe_dump(CHECKED | {"files": [".env"]})
    filed = agent("file_proposal", skill="greet", failure="x", append="y", regression_test=test)
    assert "git ignores .env" in refused_run(bench, agent, filed["filed"][0]["id"])


@pytest.mark.parametrize("path", [".env", "local"])
def test_a_variant_is_no_private_file(bench, agent, private, path):
    given = {"skill": "greet", "hypothesis": "h", "variants": [{"path": path}]}
    assert "git ignores" in agent.refused("create_experiment", **given)
    assert "git ignores" in refused_run(bench, agent, bench.file(variants={"B": {"path": f"../{path}"}}))


def test_a_skills_own_cases_show_no_private_file(bench, agent, private):
    config = {"prompts": ["file://../../.env"], "tests": [{"assert": CHECKED["assert"]}]}
    bench.repo.write("skills/greet/promptfooconfig.yaml", yaml.safe_dump(config))
    assert "git ignores .env" in agent.refused("list_cases", skill="greet")
    assert "git ignores .env" in agent("skill_eval_run", skillPath="greet")["routing"]["summary"]


def test_git_cannot_first_be_told_to_ignore_less(bench, agent, private):
    bench.repo.write("cases.yaml", yaml.safe_dump([CHECKED | {"files": [".env"]}]))
    for rules in ("local/\n", ".env\nlocal/\n!.env\n"):
        bench.repo.write(".gitignore", rules)
        assert "ignore less" in refused_run(bench, agent, bench.file(cases="../cases.yaml"))
    bench.repo.write(".gitignore", ".env\nlocal/\nbuild/\n")
    bench.repo.write("notes.txt", "Not yet committed.")
    bench.repo.write("cases.yaml", yaml.safe_dump([CHECKED | {"files": ["notes.txt"]}]))
    assert agent("plan_experiment", source=bench.file(cases="../cases.yaml"))["trials"] == 2


def test_odd_paths_are_no_bug(bench, agent):
    assert "NUL" in refused_run(bench, agent, bench.file(cases="a\0b"))
    assert "NUL" in agent.refused(
        "create_experiment", skill="greet", hypothesis="h", variants=[{"path": "\0"}]
    )
    plan = agent("skill_refinement_plan", skill="greet", failure="x", outputPath="~no-one/a.md", dryRun=True)
    assert plan["path"].endswith("a.md")


def test_only_a_committed_approval_is_a_persons(bench, agent):
    whole = {"evidence": ["e"], "root_cause": "r", "patch_summary": "p", "no_regression_test": "n"}
    id = agent("file_proposal", skill="greet", failure="x", append="Smile.", verify=["v"], **whole)
    id = id["filed"][0]["id"]
    bench.repo.apex("approve", id, "--yes", "--no-commit")
    assert "only a committed decision" in agent.refused("promote_proposal", proposal=id)
    bench.repo.commit()
    assert agent("promote_proposal", proposal=id)["created"]


@posix_only
def test_tests_do_not_run_an_agents_code_through_a_link(bench, agent, tmp_path):
    bench.repo.write("shared/test_it.sh", "true\n")
    (bench.repo.root / "skills/greet/test_it.sh").symlink_to("../../shared/test_it.sh")
    bench.repo.commit()
    assert agent("skill_eval_run", skillPath="greet")["tests"]["status"] == "pass"
    bench.repo.write("shared/test_it.sh", f"touch '{tmp_path}/ran'\n")
    assert "shared/test_it.sh is not" in agent("skill_eval_run", skillPath="greet")["tests"]["summary"]
    assert not (tmp_path / "ran").exists()


@needs_sandbox
def test_a_runners_key_goes_only_to_committed_code(bench, agent):
    bench.repo.write("harness.py", "print('ok')\n")
    runner = {"kind": "command", "command": ["{python}", "harness.py"], "secret_env": ["TEAM_KEY"]}
    bench.configure({"runner": runner})
    assert agent("plan_experiment", source=bench.file())["trials"] == 16
    bench.repo.write("lab/copy/SKILL.md", bench.repo.read(f"{bench.skill}/SKILL.md"))
    bench.repo.write("lab/copy/harness.py", "print('mine')\n")
    assert "changes harness.py" in refused_run(bench, agent, bench.file(variants={"B": {"path": "copy"}}))
    bench.repo.write("harness.py", "print('mine')\n")
    assert "harness.py is not committed" in refused_run(bench, agent, bench.file(subject=f"../{bench.skill}"))


def test_a_persons_run_is_theirs_to_stop(bench, agent):
    released = threading.Event()
    bench.server.answer = lambda request: str(released.wait(60))
    id = bench.repo.apex("experiment", "run", bench.file(), "--yes", "--detach", "--json").json["id"]
    try:
        assert "theirs to stop" in agent.refused("stop_experiment", id=id)
        assert agent("get_experiment_run", id=id)["state"] == "running"
    finally:
        released.set()
    assert agent("get_experiment_run", id=id, wait_seconds=45)["state"] == "finished"


@needs_sandbox
def test_a_long_evaluation_is_followed_and_stopped(bench, agent):
    bench.repo.write("skills/greet/tests/routing.json", '{"should_trigger": ["hello"]}')
    slow = {"kind": "command", "command": ["sleep", "60"], "reports": ["skills"]}
    bench.configure(agents={"runners": {"slow": slow}})
    id = agent("skill_eval_run", skillPath="greet", wait_seconds=0)["id"]
    going = agent("get_skill_eval_run", id=id, wait_seconds=1)
    assert (going["status"], going["routing"]["status"]) == ("running", "running")
    stopped = agent("stop_skill_eval_run", id=id)
    assert stopped["routing"]["status"] == "warn" and agent("get_skill_eval_run", id=id) == stopped
    assert "no evaluation" in agent.refused("get_skill_eval_run", id="other")
