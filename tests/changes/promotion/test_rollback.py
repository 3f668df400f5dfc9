import pytest

from support import GREET, MEMORY


def test_rollback_and_revert_end_with_the_same_bytes(team):
    team.rule(policy="approval")
    before, promoted = team.read(GREET), team.ship()
    team.branch("rolled")
    team.apex("rollback", promoted["proposal"], "--reason", "It annoyed people")
    assert (team.read(GREET), team.findings("--base", "main")) == (before, [])
    assert "It annoyed people" in team.read(f"{MEMORY}/greet.md")
    assert team.apex("rollback", promoted["proposal"], "--reason", "Again", "--json").json["created"] is False
    assert team.apex("cases", "list", "greet", "--json").json["cases"][0]["role"] != "protected"
    team.branch("reverted")
    team.git("revert", "--no-edit", promoted["commit"])
    team.apex("sync", "--write")
    assert (team.read(GREET), team.findings("--base", "main")) == (before, [])


def test_a_rolled_back_proposal_needs_a_new_approval(team):
    proposal = team.ship()["proposal"]
    team.apex("rollback", proposal, "--reason", "Too soon")
    team.approve(proposal)
    assert team.promote(proposal)["created"]
    assert (team.status_of(proposal), team.findings()) == ("promoted", [])


def test_later_promotions_are_named(team):
    team.rule(policy="approval")
    before, first, second = team.read(GREET), team.ship()["proposal"], team.ship("Five.")["proposal"]
    team.branch()
    assert second in team.refused("rollback", first, "--reason", "No", code=1)
    assert "--rollback" in team.refused("rollback", first, "--reason", "No", "--with-later", code=1)
    team.approve(first, "--rollback")
    assert team.apex("rollback", first, "--reason", "No", "--with-later", "--json").json["later"] == [second]
    assert (team.read(GREET), team.status_of(second), team.findings("--base", "main")) == (
        before,
        "rolled back",
        [],
    )


@pytest.mark.parametrize("then", [(), ("record", "greet", "--reason", "Style")])
def test_uncommitted_edits_are_never_destroyed(team, then):
    proposal = team.ship()["proposal"]
    team.append(GREET, "Mine.\n")
    if then:
        team.apex(*then)
    assert "uncommitted edits" in team.refused("rollback", proposal, "--reason", "No", "--with-later", code=1)


def test_an_edit_that_only_the_index_holds(team):
    proposal, text = team.ship()["proposal"], team.read(GREET)
    team.append(GREET, "Staged.\n")
    team.git("add", GREET)
    team.write(GREET, text)
    assert "uncommitted edits" in team.refused("rollback", proposal, "--reason", "No", code=1)


def squash(team):
    team.git("switch", "-q", "main")
    team.git("merge", "--squash", "work")
    team.commit("Squashed")
    team.git("branch", "-D", "work")


def test_promotions_that_were_squashed_together_roll_back_one_by_one(team):
    team.branch()
    before, first = team.read(GREET), team.ship()["proposal"]
    between, second = team.read(GREET), team.ship("Five.")["proposal"]
    squash(team)
    for proposal, text in ((second, between), (first, before)):
        team.apex("rollback", proposal, "--reason", "No")
        assert (team.read(GREET), team.findings()) == (text, [])


def test_a_shallow_clone_says_what_it_lacks(team, tmp_path):
    proposal = team.ship()["proposal"]
    shallow = team.clone(tmp_path / "shallow", "--depth=1")
    assert "--unshallow" in shallow.refused("rollback", proposal, "--reason", "No")


@pytest.mark.parametrize("views", ["everywhere", "default-branch"])
def test_reverting_a_squashed_chain_still_tells_what_was_tried(team, tmp_path, views):
    team.rule(policy="evidence", views=views)
    before = team.read(GREET)
    team.branch()
    proposal = team.file()
    experiment = team.trial(proposal)["id"]
    team.approve(proposal), team.promote(proposal)
    squash(team)
    team.branch("undo")
    team.revert("main")
    assert (team.read(GREET), team.findings("--base", "main")) == (before, [])
    shallow = team.clone(tmp_path / "shallow", "--depth=1")
    for told in (
        shallow.apex("why", "greet").out,
        shallow.apex("memory", "greet").out,
        shallow.read(f"{MEMORY}/greet.md"),
    ):
        assert all(
            it in told
            for it in ("reverted", proposal, "Left out the prefix", experiment, "tests@example.com")
        )
    team.revert("HEAD~")
    assert (team.status_of(proposal), team.errors()) == ("promoted", [])


def test_a_skill_means_its_latest_promotion_and_a_repeat_undoes_nothing_more(team):
    assert "no promotion to roll back" in team.refused("rollback", "greet", "--reason", "Bad", code=1)
    team.ship("Be brief.", failure="Ran long")
    earlier = team.read(GREET)
    latest = team.ship()["proposal"]
    assert latest in team.apex("approve", "greet", "--rollback", "--dry-run").out
    for name, is_first in (("greet", True), ("skills/greet", False)):
        done = team.apex("rollback", name, "--reason", "Bad", "--json").json
        assert (done["proposal"], done["created"], team.read(GREET)) == (latest, is_first, earlier)
