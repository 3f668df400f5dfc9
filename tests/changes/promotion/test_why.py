import pytest

from support import GREET


def why(repo, text, skill="greet", path=GREET):
    line = repo.read(path).split("\n").index(text) + 1
    told = repo.apex("why", f"{skill}:{line}", "--json").json
    assert told["text"] == text
    return told["note"] or told["chain"][0]["proposal"]


def test_a_line_leads_to_its_failure_its_trials_and_its_approver(team):
    proposal = team.file()
    experiment = team.trial(proposal)["id"]
    with team.acting_as("lead@example.com"):
        team.approve(proposal)
    team.promote(proposal)
    told = team.apex("why", f"{GREET}:16").out
    assert all(
        it in told
        for it in (
            "Begin with 'fix: '",
            "Left out the prefix",
            experiment,
            "lead@example.com",
            "accidents only",
        )
    )
    assert "has 16 lines" in team.refused("why", "greet:17")
    assert "No line of it has a chain" in team.apex("why", "farewell").out


def test_lines_are_followed_through_every_kind_of_change(team, tmp_path):
    first = team.ship("First.")["proposal"]
    team.replace(GREET, "One.", "Direct.\n\nOne.")
    team.apex("record", "greet", "--reason", "Style")
    team.commit()
    second = team.file_edit(lambda: team.replace(GREET, "Two.\n\nThree.", "Second.\nAnd more."))
    team.approve(second), team.promote(second)
    undone = team.file_edit(lambda: team.replace(GREET, "First.", "Undone."))
    team.approve(undone), team.promote(undone)
    team.apex("rollback", undone, "--reason", "No")
    shallow = team.clone(tmp_path / "shallow", "--depth=1")
    assert why(shallow, "And more.") == second
    assert "lacks the history" in why(shallow, "First.")
    team.git("mv", "skills/greet", "plugins/git/skills/greet")
    team.apex("record", "--all", "--reason", "Into the plugin")
    team.commit()
    moved = {"skill": "git:greet", "path": "plugins/git/skills/greet/SKILL.md"}
    team.replace(moved["path"], "# greet", "Unrecorded.\n\n# greet")
    assert (why(team, "First.", **moved), why(team, "Second.", **moved)) == (first, second)
    assert "a direct edit" in why(team, "Direct.", **moved)
    assert "when Apex was set up" in why(team, "Four.", **moved)
    assert "no change record accepts" in why(team, "Unrecorded.", **moved)


def test_a_broken_chain_is_said(team):
    promoted = team.ship()
    team.append(GREET, "Mine.\n")
    team.forge("promote", approval=promoted["approval"], proposal=promoted["proposal"])
    assert "Broken" in team.apex("why", "greet", code=1).out


def test_a_deleted_skill_keeps_its_chain(team):
    proposal = team.ship()["proposal"]
    team.remove("skills/greet")
    team.apex("record", "greet", "--reason", "Nobody used it")
    told = team.apex("why", "greet").out
    assert all(it in told for it in ("no longer there", "Nobody used it", proposal))


@pytest.mark.parametrize(
    "typed, said",
    [("greet:3-4", "no line number"), ("greet:x", "no line number"), ("skills/greet/no.py:1", "has no file")],
)
def test_a_mistyped_place_is_not_blamed_on_the_skill(team, typed, said):
    assert said in team.refused("why", typed)


def test_a_retired_case_guards_nothing(team):
    team.ship()
    team.approve(
        team.glob("13_skills/**/CASE-*.yaml")[0].rpartition("/")[2][:-5], "--retire", "--reason", "R"
    )
    assert "prefix (retired)" in team.apex("why", "greet").out


def test_a_renamed_skill_keeps_its_chain_and_its_protected_cases(team):
    proposal = team.ship()["proposal"]
    team.branch()
    team.git("mv", "skills/greet", "skills/hello")
    team.replace("skills/hello/SKILL.md", "name: greet", "name: hello")
    team.apex("record", "--all", "--reason", "Rename")
    team.commit()
    assert team.findings("--base", "main") == []
    assert why(team, "Begin with 'fix: ' always.", "hello", "skills/hello/SKILL.md") == proposal
    assert "prefix" in team.apex("cases", "list", "hello").out


def test_another_skill_in_its_place_is_no_rename(team):
    team.ship()
    team.remove("skills/greet")
    team.write("skills/sum/SKILL.md", "---\nname: sum\ndescription: Add numbers up.\n---\n\nOne.\n")
    assert "protected cases go with it: prefix" in team.apex("approve", "skills/greet", "--dry-run").out
    accepted = team.apex("record", "--all", "--reason", "Replace", "--json").json["accepted"]
    assert [it.get("moved_from") for it in accepted] == [None, None]


def test_the_trials_of_a_deleted_skill_are_not_counted_against_no_cases(team):
    team.write(
        "skills/greet/evals/cases.yaml", "- {prompt: Fix it, assert: [{type: contains, value: 'fix: '}]}"
    )
    team.commit()
    proposal = team.file(test="Ask again")
    team.trial(proposal, code=1)
    team.approve(proposal, "--override", "One case is enough")
    team.promote(proposal)
    team.remove("skills/greet")
    team.apex("record", "--all", "--reason", "Unused")
    said = team.apex("why", "greet").out
    assert "the subject now has none of its own" in said and "0 cases" not in said
