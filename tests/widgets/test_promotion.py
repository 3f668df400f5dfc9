"""A patch is a promotion, and leaves the back end and git in agreement."""

import threading

import pytest

from support import FAKE_TOKEN, posix_only
from widget_helper import PROMPT
from widget_service import DIRECTIVE, HELP, TOKEN, wait_until

TRACKED = "13_skills/widgets/prod/shop/help.md"
AWKWARD = '---\nname: x\n---\n-- it\'s `$(date)` "é" \\n {{ x }}\n++ b/y\n\n'


def test_a_patch_is_promoted_explained_checked_offline_and_rolled_back(served, tmp_path):
    before, start = served.store.config(), served.head
    patched = served.patch(AWKWARD, "--reason", "Too curt", "--expect", served.widget("show")["hash"])
    assert served.store.config() == before | {"instructions": AWKWARD}
    assert "Too curt" in served.apex("why", "help").out
    asked = len(served.store.calls("GET"))
    assert served.clone(tmp_path / "fresh").findings("--base", start) == []
    assert len(served.store.calls("GET")) == asked
    served.apex("rollback", patched["proposal"], "--reason", "Worse")
    assert served.store.config() == before
    assert served.patch(PROMPT)["patched"] is False
    assert not served.holds(TOKEN) and not served.git("status", "--porcelain")


def test_a_patch_needs_a_yes_the_expected_hash_and_fit_text(served):
    command = ("widget", "patch-instructions", *HELP, "--instructions-file", "-")
    assert "--yes" in served.refused(*command, stdin="New.")
    assert "changed since" in served.refused(*command, "--yes", "--expect", "0" * 64, stdin="New.", code=1)
    assert "credential" in served.refused(*command, "--yes", stdin=f"Use {FAKE_TOKEN}")
    assert "credential" in served.refused(*command, "--yes", stdin=f"Say {TOKEN}")
    assert "empty" in served.refused(*command, "--yes", stdin="\n")
    assert not served.store.calls("PATCH")


@pytest.mark.parametrize(("policy", "said"), [("evidence", "no experiment"), ({"frozen": True}, "frozen")])
def test_the_policy_holds_for_a_patch(adopted, policy, said):
    adopted.settings(policies={"help": policy})
    assert said in adopted.patch("New.", code=1)["error"]
    assert not adopted.store.calls("PATCH")
    adopted.patch("New.", "--override", "An outage")
    assert adopted.store.config()["instructions"] == "New."


def test_the_git_host_cannot_approve_what_is_deployed_at_once(adopted):
    proposal = adopted.approved()
    adopted.git("reset", "-q", "--hard", "HEAD~2")
    adopted.settings(policy={"level": "approval", "approved_by": "host"})
    assert "before any review" in adopted.refused("promote", proposal, code=1)


def test_drift_shows_when_asked_stops_a_promotion_and_can_be_mended_either_way(adopted):
    proposal = adopted.approved()
    adopted.store.change("help", {"instructions": "Edited in the console."})
    assert adopted.findings() == []
    assert "+Edited in the console." in adopted.widget("show", code=1)["diff"]
    assert adopted.widget("list", at=HELP[:2], code=1)["widgets"][0]["state"] == "drifted"
    assert "changed since they were read" in adopted.refused("promote", proposal, code=1)
    adopted.refused("widget", "restore", *HELP)
    adopted.widget("restore", "--yes")
    assert adopted.store.config()["instructions"] == PROMPT and len(adopted.recorded_patches()) == 1
    adopted.store.change("help", {"instructions": "Again."})
    adopted.settings(policy="approval")
    assert f"apex approve {TRACKED}" in adopted.widget("adopt", code=1)["remedy"]
    adopted.apex("approve", TRACKED, "--yes")
    adopted.widget("adopt")
    assert adopted.widget("show")["state"] == "accepted" and not adopted.git("status", "--porcelain")


def test_an_edit_cannot_aim_a_promotion_at_another_widget(adopted):
    adopted.replace(TRACKED, '"site": "shop", "id": "help"', '"site": "blog", "id": "x"')
    grounds = (
        "--evidence",
        "E",
        "--root-cause",
        "R",
        "--patch-summary",
        "P",
        "--verify",
        "V",
        "--no-regression-test",
        "N",
    )
    proposal = adopted.propose("F", *grounds, "--from-worktree", target="help")["id"]
    adopted.apex("approve", proposal, "--yes")
    assert "front matter" in adopted.refused("promote", proposal)
    assert not adopted.store.calls("PATCH")


@posix_only
def test_a_failure_at_any_step_leaves_both_as_they_were(adopted):
    proposal = adopted.approved()
    adopted.store.set(fails="PATCH")
    assert "HTTP 500" in adopted.refused("promote", proposal)
    adopted.store.set(fails=None, keeps=len(PROMPT) + 5)
    assert "read back as" in adopted.refused("promote", proposal)
    assert adopted.store.config()["instructions"] == PROMPT
    adopted.store.set(keeps=None)
    adopted.hook("pre-commit", "exit 1")
    adopted.refused("promote", proposal)
    assert DIRECTIVE in adopted.store.calls("PATCH")[-2]["body"]["config"]["instructions"]
    assert adopted.store.config()["instructions"] == PROMPT


def test_what_cannot_be_undone_is_said_until_it_can(adopted):
    proposal = adopted.approved()
    adopted.service.on_patch = lambda: adopted.store.set(fails="GET")
    said = adopted.refused("promote", proposal)
    assert "may still hold sha256:" in said and "while git accepts sha256:" in said
    assert "may still hold" in adopted.apex("status").err
    adopted.service.on_patch = lambda: None
    adopted.store.set(fails=None)
    assert "mended" in adopted.apex("status").err
    assert adopted.store.config()["instructions"] == PROMPT


@posix_only
@pytest.mark.parametrize("is_committed", [False, True])
def test_after_a_kill_the_next_command_brings_them_together(adopted, is_committed):
    proposal = adopted.approved()
    if is_committed:
        adopted.hook("post-commit", "rm .git/hooks/post-commit; kill -9 $(cat .git/pid)")
    process = adopted.start("promote", proposal)
    adopted.write(".git/pid", str(process.pid))
    adopted.service.on_patch = (lambda: None) if is_committed else process.kill
    process.communicate(timeout=60)
    assert process.returncode == -9 and DIRECTIVE in adopted.store.config()["instructions"]
    adopted.apex("status")
    assert (DIRECTIVE in adopted.store.config()["instructions"]) is is_committed
    assert adopted.widget("show")["state"] == "accepted"
    adopted.apex("promote", proposal)
    assert DIRECTIVE in adopted.widget("show")["config"]["instructions"]


def test_line_ends_of_the_deployed_text_are_kept(served):
    served.store.change("help", {"instructions": "One.\r\nTwo.\r\n"})
    patched = served.patch("One.\nThree.\n")
    assert served.store.config()["instructions"] == "One.\r\nThree.\r\n"
    served.apex("rollback", patched["proposal"], "--reason", "No")
    assert served.store.config()["instructions"] == "One.\r\nTwo.\r\n"


def test_a_patch_that_arrives_after_its_time_out_is_still_undone(adopted):
    adopted.environment(timeout=2)
    proposal, released = adopted.approved(), threading.Event()
    adopted.service.before_patch = released.wait
    assert "took over 2 seconds" in adopted.refused("promote", proposal)
    released.set()
    wait_until(lambda: DIRECTIVE in adopted.store.config()["instructions"])
    assert "mended" in adopted.apex("status").err
    assert adopted.store.config()["instructions"] == PROMPT


def test_an_edit_between_the_comparison_and_the_patch_is_not_overwritten(adopted):
    proposal, note = adopted.approved(), adopted.store.note

    def edit_first(verb, **fields):
        note(verb, **fields)
        if verb == "PATCH":
            adopted.store.change("help", {"instructions": "Theirs."})

    adopted.store.note = edit_first
    assert "HTTP 412" in adopted.refused("promote", proposal, code=1)
    assert adopted.store.config()["instructions"] == "Theirs."
