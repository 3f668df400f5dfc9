"""`apex test` with no base, and what `status` and `list skills` show of it."""

import re
import shlex

import pytest

from apex_refinery.engine.scheduler.history import read_run
from apex_refinery.engine.verdicts.suite_schedule import schedule_suite
from apex_refinery.experiments.suites.results import stored_result
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.run_folders import folder_of
from apex_refinery.repository.suite_history import history_of
from support import GREET, apex_in


def listed(repo, name="greet"):
    return next(it for it in repo.apex("list", "skills", "--json").json["items"] if it["name"] == name)


def test_a_break_stays_one_until_it_is_fixed_or_accepted(shop):
    first = shop.test()
    assert [it["against"] for it in first["skills"]] == ["checks"] * 2 and first["untested"] == [
        "commit-message"
    ]
    shop.repo.replace(GREET, "rule-b\n", "")
    for _ in range(2):
        text = shop.text(code=1)
        assert re.search("before +did rule-b", text)
    shop.repo.apex(*shlex.split(re.search(r"Next: apex (.*--accept)", text)[1]))
    assert "case b failed as expected" in shop.text()
    shop.repo.append(GREET, "rule-b\n")
    shop.text()
    shop.repo.replace(GREET, "rule-b\n", "")
    shop.text(code=1)


def test_several_runners_give_a_table_of_skills_by_models(shop):
    shop.runner("forgetful")
    text = shop.text("--runner", "forgetful.yaml", code=1)
    assert re.search(r"SKILL +SMALL.YAML \(SMALL\) +FORGETFUL.YAML \(FORGETFUL\)", text)
    assert re.search(r"greet +3/3 passed +2/3 failed", text)


def test_a_result_is_stale_once_its_runner_names_another_model(governed_shop):
    repo = governed_shop.repo
    assert (listed(repo)["cases"], listed(repo)["result"]) == (3, None)
    repo.apex("test", "--yes")
    assert re.search(r"greet +recorded +3 +passed +small +just now", repo.apex("list", "skills").out)
    repo.replace("apex.yaml", "model: small", "model: forgetful")
    status = repo.apex("status").out
    assert "5 cases in 2 skills: 2 stale" in status and re.search("no cases +commit-message", status)
    repo.apex(*shlex.split(re.search(r"Next: apex (test [^#]*)", status)[1]), "--yes")
    result = repo.apex("test", "greet", "--yes", "--json", code=1).json["skills"][0]
    assert (result["against"], result["details"][0]["output_before"]) == ("last result", "did rule-b")
    assert [listed(repo)[key] for key in ("result", "model", "stale")] == ["failed", "forgetful", False]


def test_a_runner_file_s_model_counts_too_and_a_part_is_no_last_result(shop):
    shop.test("greet")
    shop.runner("forgetful", "small")
    shop.test("-k", "greet and not b")
    assert [listed(shop.repo)[key] for key in ("model", "stale", "edited")] == ["small", True, False]


def test_a_stored_run_gives_its_outcome_again(shop):
    shop.test("greet")
    shop.repo.replace(GREET, "rule-b\n", "")
    shop.test("greet", code=1)
    worktree = Worktree.containing(shop.repo.root)
    history = history_of(worktree, "skills/greet")
    assert [(it.status, it.tokens) for it in history] == [("failed", 8 * 15), ("passed", 3 * 15)]
    result, run = stored_result(worktree, history[0].id), read_run(folder_of(worktree, history[0].id))
    assert schedule_suite(result.design, run.trials).outcome == result.outcome


@pytest.mark.parametrize(("cwd", "typed"), [(".", []), ("skills/greet", []), ("..", ["atlas/skills/greet"])])
def test_a_plain_folder_needs_no_git(shop, cwd, typed):
    shop.repo.remove(".git")
    shop.repo.replace(GREET, "rule-b\n", "")
    before, runner = shop.repo.snapshot(), ("--runner", shop.repo.root / "small.yaml")
    report = shop.repo.apex("test", *typed, *runner, "--yes", "--json", cwd=cwd, code=1).json
    replay = shlex.split(report["skills"][-1]["details"][0]["replay"])[1:]
    assert "BROKEN greet: b" in shop.repo.apex(*replay, cwd=cwd, code=1).out
    assert shop.repo.snapshot(with_git=True) == before
    assert "Leave --base out" in shop.repo.apex("test", *runner, "--base", "main", code=2).err


def test_cases_are_listed_with_no_init_and_by_path(shop, tmp_path):
    shop.repo.write("skills/greet/evals/evals.json", "{")
    shop.repo.write(".gitignore", "farewell/\n")
    shop.repo.git("rm", "-rq", "--cached", "skills/farewell")
    for folder, typed in ((shop.repo.root, "greet"), (tmp_path, shop.repo.root / GREET)):
        found = apex_in(folder, "cases", "list", typed, "--json").json["cases"]
        assert [(it["runnable"], bool(it["why_not"])) for it in found] == [(True, False)] * 3 + [
            (False, True)
        ]
    assert "2 cases" in shop.repo.apex("cases", "list", "skills/farewell").out


def test_the_example_of_a_first_case_can_be_pasted(shop):
    text = shop.text("commit-message", code=2)
    hint = shop.repo.apex(*shlex.split(re.search(r"Next: apex ([^#]*)", text)[1])).out
    shop.repo.write("plugins/git/skills/commit-message/evals/cases.yaml", re.search(r"- \{.*", hint)[0])
    shop.server.answer = lambda request: "Hello"
    assert shop.test("commit-message")["trials"] == 1


def test_a_case_with_no_check_only_has_to_be_answered(shop):
    shop.repo.write("skills/greet/evals/cases.yaml", "- {id: open, prompt: Say something}\n")
    assert shop.repo.apex("cases", "list", "greet", "--json").json["cases"][0]["runnable"]
    ran = shop.repo.apex("test", "greet", "--runner", "small.yaml", "--yes")
    assert "Any answer passes 1 case with no check" in ran.out + ran.err
    shop.server.answer = lambda request: " "
    assert shop.test("greet", code=1)["skills"][0]["broken"] == ["open"]
