"""`apex test --base`."""

import os
import re
import shlex
from xml.etree import ElementTree

import pytest

from support import FAKE_TOKEN, GREET, skill_text

BASE = ("--base", "main")


def rows(report):
    return [(it["skill"], it["status"], it["trials"], it["broken"]) for it in report["skills"]]


def test_an_unchanged_branch_runs_nothing_and_needs_no_runner(shop):
    os.utime(shop.repo.root / GREET, (1, 1))
    report = shop.repo.apex("test", *BASE, "--json").json
    assert (report["status"], report["skills"], report["untested"]) == ("passed", [], [])


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_harmless_edit_costs_one_trial_a_case_and_writes_nothing(shop, is_committed):
    shop.repo.append(GREET, "Be kind.\n")
    if is_committed:
        shop.repo.commit()
    before = shop.repo.snapshot(), shop.repo.git("for-each-ref")
    assert rows(shop.test(*BASE)) == [("greet", "passed", 3, [])]
    assert len(shop.server.requests) == 3
    assert (shop.repo.snapshot(), shop.repo.git("for-each-ref")) == before
    assert "could have missed a loss of up to 64 points" in shop.text(*BASE)


def test_a_break_is_shown_whole_and_its_command_replays_it(shop):
    shop.repo.replace(GREET, "rule-b\n", "")
    text = shop.text(*BASE, code=1)
    for line in ("prompt +rule-b", "check +contains: did", "output +no idea", "on base +did rule-b"):
        assert re.search(line, text), text
    replay = shlex.split(re.search(r"replay +apex (.*)", text)[1])
    shop.server.requests.clear()
    assert rows(shop.repo.apex(*replay, "--json", code=1).json) == [("greet", "failed", 12, ["b"])]
    assert {it.prompt for it in shop.server.requests} == {"rule-b"}


def test_the_base_is_the_merge_base(shop):
    shop.repo.git("switch", "-q", "main")
    shop.repo.replace(GREET, "rule-b\n", "")
    shop.repo.commit()
    shop.repo.git("switch", "-q", "edit")
    assert shop.test(*BASE)["skills"] == []


def test_a_case_that_fails_on_the_base_too_is_reported_and_expected_from_then_on(shop):
    shop.set_cases("greet", "a", "b", "c", "never")
    assert "case never failed on the base too" in shop.text(*BASE)
    assert rows(shop.test("greet")) == [("greet", "passed", 4, [])]


def test_changed_skills_with_no_cases_are_untested(shop):
    shop.repo.append("plugins/git/skills/commit-message/SKILL.md", "More.\n")
    assert shop.test(*BASE)["untested"] == ["commit-message"]
    assert shop.test(*BASE, "--strict", code=1)["status"] == "failed"


def test_a_new_skill_is_held_to_its_checks_and_a_moved_one_to_its_base(shop):
    shop.repo.write("skills/fresh/SKILL.md", skill_text("fresh"))
    shop.set_cases("fresh", "z")
    shop.repo.git("mv", "skills/greet", "skills/hello")
    report = shop.test(*BASE, code=1)
    assert [(it["path"], it["against"], it["broken"]) for it in report["skills"]] == [
        ("skills/fresh", "checks", ["z"]),
        ("skills/hello", "base", []),
    ]


def test_a_skill_runs_when_a_file_that_it_loads_changes(shop):
    shop.repo.write("shared/tone.md", "Be brief.\n")
    shop.repo.append(GREET, "Follow [the tone](../../shared/tone.md).\n")
    shop.repo.commit()
    shop.repo.append("shared/tone.md", "Be rude.\n")
    (result,) = shop.test("--base", "HEAD")["skills"]
    assert result["skill"] == "greet" and "no edit was tested" in result["warnings"][0]


def test_a_plugin_s_parts_count_and_its_version_does_not(shop):
    manifest = ".claude-plugin/plugin.json"
    shop.repo.write(manifest, '{"name": "shop", "version": "1.0.0"}')
    shop.repo.commit()
    shop.repo.replace(manifest, "1.0.0", "1.0.1")
    assert shop.test("--base", "HEAD")["skills"] == []
    shop.repo.write("commands/wave.md", "Wave.\n")
    assert [it["skill"] for it in shop.test("--base", "HEAD")["skills"]] == ["farewell", "greet"]


def test_removing_the_case_that_broke_is_reported(shop):
    shop.repo.replace(GREET, "rule-b\n", "")
    shop.set_cases("greet", "a", "c")
    assert "greet: The branch removes or alters the base's case b." in shop.text(*BASE)


def test_a_case_that_cannot_run_is_counted_and_is_never_a_pass(shop):
    shop.repo.write("skills/greet/tests/routing.json", '{"should_trigger": ["hi"], "should_not_trigger": []}')
    shop.repo.write("skills/farewell/evals/cases.yaml", "- {id: [")
    report = shop.test(*BASE, code=2)
    assert rows(report) == [("farewell", "invalid", 0, []), ("greet", "passed", 3, [])]
    assert "sees which skill is picked" in report["skills"][1]["left_out"][0]["remedy"]
    assert report["left_out"] == 2 and "3/4" in shop.text(*BASE, code=2)


def test_recorded_cases_are_part_of_the_suite(governed_shop):
    repo = governed_shop.repo
    flags = ("--id", "kept", "--role", "regression", "--prompt", "rule-c", "--assert", "contains:did")
    repo.apex("cases", "add", "greet", *flags)
    assert rows(repo.apex("test", *BASE, "--yes", "--json").json) == [("greet", "passed", 4, [])]
    repo.replace(GREET, "rule-c\n", "")
    assert repo.apex("test", *BASE, "--yes", "--json", code=1).json["skills"][0]["broken"] == ["c", "kept"]


def test_formats_for_ci_keep_a_model_s_text_as_text(shop, tmp_path):
    hostile = f"</failure>\n::error::forged ##[group]\n```\n# heading \x1b[31m {FAKE_TOKEN}"
    answer = shop.server.answer
    shop.server.answer = lambda request: answer(request).replace("no idea", hostile)
    shop.repo.replace(GREET, "rule-b\n", "")
    shop.repo.append("plugins/git/skills/commit-message/SKILL.md", "More.\n")

    junit = ElementTree.fromstring(
        shop.text(*BASE, "--format", "junit", "--summary", tmp_path / "s.md", code=1)
    )
    assert [junit.get(it) for it in ("tests", "failures", "errors", "skipped")] == ["4", "1", "0", "1"]
    assert "</failure>" in junit.find(".//testcase[@name='b']/failure").text
    summary = (tmp_path / "s.md").read_text("utf-8")
    assert "| greet | failed | 2/3 |" in summary and "````text" in summary and FAKE_TOKEN not in summary

    log = shop.text(*BASE, "--format", "github", code=1)
    commands = [it.split(",")[0].split("::")[1] for it in log.split("\n") if it.lstrip().startswith("::")]
    assert commands == [f"error file={GREET}", "warning title=commit-message"]
    assert "\x1b" not in log and FAKE_TOKEN not in log
    assert '"status": "failed"' in shop.text(*BASE, "--format", "json", code=1)
