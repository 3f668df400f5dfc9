import shlex

import pytest

from apex_refinery.cli import main
from support import GREET, apex_in

COMPLETE = (
    "--evidence",
    "e",
    "--root-cause",
    "r",
    "--patch-summary",
    "p",
    "--regression-test",
    "t",
    "--verify",
    "v",
)


def next_command(output):
    line = next(line for line in output.split("\n") if line.startswith("Next: "))
    return shlex.split(line.removeprefix("Next: apex "), comments=True)


def test_following_status_leads_to_a_clean_repository(repo):
    repo.git("revert", "--no-edit", repo.propose()["commit"])
    repo.append(GREET, "Five.\n")
    repo.remove("APEX_PROTOCOL.md")
    assert "fails with" in repo.apex("status").out
    followed = []
    while repo.findings():
        followed.append(next_command(repo.apex("status").out))
        repo.apex(*followed[-1])
    assert [command[0] for command in followed] == ["init", "sync", "record"]


def test_status_counts_proposals_by_state(repo):
    draft = repo.propose("First")
    repo.propose("Second")
    repo.propose("First", *COMPLETE, "--supersedes", draft["id"])
    state = repo.apex("status", "--json").json
    assert (state["skills"], state["proposals"]) == (3, {"open": 1, "draft": 1, "superseded": 1})


def test_the_next_step_after_a_draft_completes_it(repo):
    output = repo.apex("improve-skill", "greet", "--failure", "Forgot the name").out
    output = repo.apex(*next_command(output)).out
    assert next_command(output)[0] == "show"
    assert "(proposal, open)" in repo.apex(*next_command(output)).out


def test_list_is_newest_first_and_filters(repo):
    first, second = repo.propose("First"), repo.propose("Second", *COMPLETE, target="farewell")

    def ids(*arguments):
        return [row["id"] for row in repo.apex("list", *arguments, "--json").json["items"]]

    assert ids() == [second["id"], first["id"]]
    assert ids("proposals", "--skill", "greet") == ids("proposal", "--status", "draft") == [first["id"]]
    assert ids("adrs") == ["ADR-0001"]
    assert "Use one of: skills, proposals" in repo.refused("list", "things")


@pytest.mark.parametrize("kind", ["skills", "proposals", "changes", "evidence", "personas", "commands"])
def test_list_prints_an_aligned_table(repo, kind):
    repo.propose("漢字\nand a second line")
    header, row, *_ = repo.apex("list", kind).out.split("\n")
    last_column = header.rindex("  ") + 2
    assert row[last_column - 1] == " " != row[last_column]


def test_show_takes_part_of_an_id_or_a_skill(repo):
    filed = repo.propose("Forgot the name", "--append", "Use the name.")
    shown = repo.apex("show", filed["id"][-8:]).out
    assert all(
        text in shown for text in (filed["id"], "Forgot the name", "+Use the name.", "missing", "Apex tests")
    )
    assert filed["id"] in repo.apex("show", "greet").out
    assert f"Did you mean {filed['id']}" in repo.refused("show", filed["id"][:-1] + "z")


def test_show_and_list_tell_of_a_revert(repo):
    filed = repo.propose()
    repo.git("revert", "--no-edit", filed["commit"])
    assert repo.apex("show", filed["id"], "--json").json["status"] == "reverted"
    assert "reverted" in repo.apex("list", "changes").out


def test_memory_reads_records_and_not_the_view(repo):
    repo.propose("Forgot the name", "--root-cause", "It never says to")
    repo.remove("13_skills/skill_refinery/memory/greet.md")
    (entry,) = repo.apex("memory", "greet", "--json").json["entries"]
    assert entry["notes"] == {"Failure": "Forgot the name", "Root cause": "It never says to"}
    assert "Nothing has been filed" in repo.apex("memory", "farewell").out


@pytest.mark.parametrize("command", [name for group in main.COMMANDS.values() for name in group])
def test_every_command_reports_a_usage_error_as_json(tmp_path, command):
    result = apex_in(tmp_path, command, "--no-such-flag", "--json")
    assert (result.code, set(result.json)) == (2, {"error", "remedy"})


def test_a_bug_exits_3_with_its_trace(repo, monkeypatch):
    monkeypatch.setattr("apex_refinery.cli.status.status", None)
    result = repo.apex("status", "--json", code=3)
    assert "Traceback" in result.err
    assert "has a bug" in result.json["error"]


@pytest.mark.parametrize("target", ["agents/reviewer.md", "other/greet"])
def test_the_next_step_names_a_target_that_resolves(repo, target):
    repo.write("agents/reviewer.md", "Review.\n")
    repo.write("other/greet/SKILL.md", repo.read(GREET))
    assert "Filed" in repo.apex(*next_command(repo.apex("improve-skill", target, "--failure", "x").out)).out


def test_status_needs_no_init_and_says_what_to_do_next(plain):
    def steps():
        return [it["command"] for it in plain.apex("status", "--json").json["next"]]

    assert steps() == ["apex lint .", "apex cases draft SKILL --runner KIND:MODEL", "apex init --light"]
    plain.write("skills/greet/evals/cases.yaml", "- {prompt: Hi, assert: [{type: contains, value: Hi}]}")
    assert steps()[1] == "apex test --runner KIND:MODEL"
    before, said = plain.snapshot(), plain.apex("status").out
    assert "3, not governed yet" in said and "1 case in 1 skill" in said and "passes" not in said
    assert plain.snapshot() == before
