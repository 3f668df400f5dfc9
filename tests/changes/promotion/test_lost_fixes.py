import pytest

from apex_refinery.repository.subjects.words import Wording
from remedies import commands_in, follow
from support import GREET, skill_text

LINE = "Begin with 'fix: ' always."
FARAWAY = skill_text("greet", "Greet each customer by name, at once.").replace("Two.\n\nThree.", "Other.")


def lost(team):
    return [it for it in team.findings() if it["rule"] == "evidence-lost-fix"]


def take(team, text):
    team.write(GREET, text)
    team.commit("Take the update")
    return team.apex("record", "greet", "--reason", "Upstream")


def restate(team):
    (finding,) = lost(team)
    follow(team, commands_in(finding["remedy"])[0])
    (finding,) = lost(team)
    approve, promote, _ = commands_in(finding["remedy"])
    follow(team, approve, promote)
    assert team.findings() == []


@pytest.mark.parametrize(
    ("line", "text", "is_said"),
    [
        ("Ask before you delete.", "  Ask before\r\n   you delete. Then go on.", True),
        ("- Ask *before* you delete.", "3. Ask _before_ you delete.", True),
        ("Ask before you delete.", "> Ask before\n> you delete.", True),
        ("Ask - then delete.", "Ask\n- then delete.", True),
        ("删除之前先询问", "删除之前\n先询问", True),
        ("|---|---|", "", True),
        ("Wait 10", "Wait 100", False),
        ("if size >= limit:", "if size <= limit:", False),
        ("Never delete.", "Delete.", False),
    ],
)
def test_only_the_words_count(line, text, is_said):
    assert Wording([text]).says(line) == is_said


def test_a_deleted_line_is_named_to_everyone_and_can_be_restated(team):
    fix = team.ship(LINE)["proposal"]
    team.replace(GREET, LINE, "Be brief.")
    named = (fix, LINE, "Left out the prefix", "Its case: prefix")
    (finding,) = lost(team)
    assert (finding["severity"], finding["path"]) == ("warning", GREET)
    shown = team.apex("approve", "greet", "--dry-run", "--json").json["notes"]
    recorded = take(team, team.read(GREET)).out
    for said in (finding["message"], *shown, recorded):
        assert all(it in said for it in named), said
    assert shown
    restate(team)
    assert LINE in team.read(GREET)
    assert "Be brief." in team.read(GREET)


@pytest.mark.parametrize("is_shallow", [False, True])
def test_an_update_that_rewrites_the_place_of_a_fix_keeps_its_own_text(team, tmp_path, is_shallow):
    def edit():
        team.replace(GREET, "Two.", f"Two.\n{LINE}")
        team.replace(GREET, "politely", "warmly")

    proposal = team.file_edit(edit)
    team.approve(proposal)
    team.promote(proposal)
    take(team, FARAWAY)
    if is_shallow:
        team = type(team)(team.clone(tmp_path / "shallow", "--depth", "1").root)
    restate(team)
    text = team.read(GREET)
    assert all(it in text for it in (LINE, "Other.", "warmly"))
    assert text.count("description:") == 1


def test_moving_wrapping_and_rolling_back_lose_nothing(team):
    fix = team.ship(LINE)["proposal"]
    team.replace(GREET, LINE, "")
    team.write("skills/greet/rules.md", "1. Begin with\n   'fix: ' always.\n")
    assert lost(team) == []
    team.git("stash", "-uq")
    team.apex("rollback", fix, "--reason", "Not needed")
    assert team.findings() == []


def test_a_fix_follows_its_skill_and_its_loss_can_be_accepted(team):
    fix = team.ship(LINE)["proposal"]
    assert "apex rollback" in team.refused("approve", fix, "--retire", "--reason", "No", "--yes", code=1)
    team.git("mv", "skills/greet", "greet")
    team.apex("record", "--all", "--reason", "Moved")
    team.commit()
    team.branch()
    team.replace("greet/SKILL.md", LINE, "Be brief.")
    team.apex("record", "--all", "--reason", "Shorter")
    team.commit()
    (finding,) = lost(team)
    assert finding["path"] == "greet/SKILL.md"
    assert "Its case still runs" in follow(team, commands_in(finding["remedy"])[-1])[0]
    assert team.findings("--base", "main") == []


def test_a_line_that_a_fix_took_out_is_named_when_it_comes_back(team):
    before = team.read(GREET)
    proposal = team.file_edit(lambda: team.replace(GREET, "Two.\n\n", ""))
    team.approve(proposal)
    team.promote(proposal)
    take(team, f"{before}\nFive.\n")
    assert 'took out "Two."' in lost(team)[0]["message"]
    restate(team)
    assert "Two." not in team.read(GREET)


def test_a_rewording_that_was_tried_is_no_loss(team):
    team.ship(LINE)
    proposal = team.file_edit(lambda: team.replace(GREET, " always.", " each time."), failure="Too curt")
    assert "is lost" in team.apex("approve", proposal, "--dry-run").out
    team.trial(proposal, code=None, rounds=5)
    team.approve(proposal)
    team.promote(proposal)
    assert lost(team) == []


def test_a_proven_edit_is_a_fix_only_if_it_fixed_something(team):
    team.rule(experiments={"runner": {"kind": "openai", "base_url": team.server.url, "model": "small"}})
    team.branch()
    team.append(GREET, f"\n{LINE}\n")
    team.write(
        "skills/greet/evals/cases.yaml",
        "- {id: prefix, prompt: Hi, assert: [{type: contains, value: 'fix: '}]}",
    )
    team.apex("prove", "--reason", "Left out the prefix", "--yes")
    team.approve("greet")
    team.commit()
    team.git("branch", "-f", "main")
    team.replace(GREET, "One.", "First.")
    team.apex("prove", "--reason", "Plainer", "--yes")
    team.approve("greet")
    team.replace(GREET, "First.", "To begin.")
    assert lost(team) == []
    take(team, team.read(GREET).replace(LINE, "Be brief."))
    (finding,) = lost(team)
    assert all(it in finding["message"] for it in (LINE, "Left out the prefix", "Its case: prefix"))
    restate(team)
    assert LINE in team.read(GREET)
