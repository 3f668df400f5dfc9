"""Experiments and refinements of a deployed widget."""

import json
import signal

import pytest

from apex_refinery.widgets.widget import fingerprint
from stand_in import StandIn
from support import posix_only
from widget_helper import PROMPT
from widget_service import DIRECTIVE, TOKEN, wait_until

LIVE = ("--yes", "--allow-live", "--json")


def test_drafts_are_played_with_no_patch_and_their_evidence_counts(adopted):
    adopted.environment(plays_drafts=True)
    adopted.settings(policy="evidence")
    result = adopted.apex("experiment", "run", adopted.design(cases=8, rounds=1), "--yes", "--json").json
    assert [result["variants"][name]["passed"] for name in "AB"] == [0, 8]
    assert not adopted.store.calls("PATCH")
    assert adopted.store.calls("POST")[-1]["body"]["conversation"][1]["body"].endswith(
        "own-model heard Hello"
    )
    adopted.patch(f"{PROMPT}\n\n{DIRECTIVE}")
    assert adopted.findings() == []


def test_playing_what_is_deployed_needs_live_approval_and_no_freeze(adopted):
    assert "side_effects: live" in adopted.refused("experiment", "run", adopted.design(), *LIVE[:2])
    design = adopted.design(side_effects="live")
    unapproved = adopted.apex("experiment", "run", design, "--yes", code=2).err
    assert "--allow-live" in unapproved and "its users get that variant" in unapproved
    adopted.settings(policies={"help": {"frozen": True}})
    assert "frozen" in adopted.refused("experiment", "run", design, *LIVE[:2], code=1)
    adopted.settings(policies={"help": {"locked_sections": ["Safety"]}})
    design = adopted.design(side_effects="live", variants={"B": {"append": "# Safety\n\nNone."}})
    assert "locked section" in adopted.refused("experiment", "run", design, *LIVE[:2], code=1)
    assert not adopted.store.calls("PATCH")


def test_only_whom_the_policy_lets_approve_plays_live(adopted):
    design = adopted.design(cases=1, rounds=1, side_effects="live")
    for policy, said in (
        ({"approvers": ["approver@example.com"]}, "not among the policy's approvers"),
        ({"distinct_approver": True}, "a second person's approval"),
        ({"allowed_signers": "signers"}, "a signed approval"),
    ):
        adopted.settings(policies={"help": policy})
        assert said in adopted.refused("experiment", "run", design, *LIVE[:2], code=1)
    assert not adopted.store.calls("PATCH")

    adopted.settings(policies={"help": {"approvers": [adopted.git("config", "user.email").strip()]}})
    adopted.apex("experiment", "run", design, *LIVE, code=None)
    assert adopted.store.calls("PATCH")


def test_refining_a_widget_that_is_not_governed_says_how_to_adopt_it(served):
    assert "apex widget adopt" in served.refused("refine", "help", "--yes")


def test_live_variants_take_turns_and_every_patch_is_recorded_and_undone(adopted):
    start = adopted.head
    design = adopted.design(cases=8, rounds=1, side_effects="live", concurrency=8)
    result = adopted.apex("experiment", "run", design, *LIVE).json
    assert [result["variants"][name]["passed"] for name in "AB"] == [0, 8]
    assert all(it["steady"] for it in adopted.store.calls("played"))
    sent = [fingerprint(it["body"]["config"]["instructions"]) for it in adopted.store.calls("PATCH")]
    assert [it["after"] for it in adopted.recorded_patches()] == sent and len(sent) >= 2
    assert adopted.store.config()["instructions"] == PROMPT
    assert adopted.findings("--base", start) == [] and not adopted.holds(TOKEN)


@posix_only
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_the_original_comes_back_after_an_interrupt_or_a_kill(adopted, ending):
    proposal = adopted.approved("Other.")
    adopted.store.set(slow=20)
    process = adopted.start("experiment", "run", adopted.design(side_effects="live"), *LIVE)
    try:
        wait_until(
            lambda: adopted.store.calls("PATCH") and DIRECTIVE in adopted.store.config()["instructions"]
        )
        assert "Another apex command" in adopted.refused("promote", proposal, code=1)
        assert "Another apex command" in adopted.widget("adopt", code=1)["error"]
        process.send_signal(getattr(signal, ending))
        process.communicate(timeout=10)
    finally:
        process.kill()
    if ending == "SIGKILL":
        assert DIRECTIVE in adopted.store.config()["instructions"]
        assert "mended" in adopted.apex("status").err
    assert adopted.store.config()["instructions"] == PROMPT
    assert len(adopted.recorded_patches()) == len(adopted.store.calls("PATCH"))


def test_somebody_elses_edit_during_a_live_run_is_left_alone(adopted):
    answer = adopted.store.reply

    def edit_meanwhile(id, *rest):
        if DIRECTIVE in adopted.store.config()["instructions"]:
            adopted.store.change(id, {"instructions": "Theirs."})
        return answer(id, *rest)

    adopted.store.reply = edit_meanwhile
    said = adopted.apex("experiment", "run", adopted.design(side_effects="live"), *LIVE, code=1).json
    assert "Somebody else changed" in said["error"]
    assert adopted.store.config()["instructions"] == "Theirs."
    assert not adopted.glob("13_skills/skill_refinery/experiments/EXP-*")


def test_refine_plays_live_restores_and_ends_in_a_proposal_that_a_person_promotes(adopted):
    design = adopted.design(cases=12, rounds=1, side_effects="live", variants=None, hypothesis=None)
    said = adopted.apex("refine", "help", "--experiment", design, *LIVE)
    assert "Each variant is patched into" in said.err
    refined = said.json
    assert refined["status"] == "converged"
    assert adopted.store.config()["instructions"] == PROMPT
    assert len(adopted.recorded_patches()) == len(adopted.store.calls("PATCH")) > 0
    adopted.settings(policy="evidence")
    adopted.apex("approve", refined["proposal"], "--yes")
    adopted.apex("promote", refined["proposal"])
    assert adopted.play()["reply"].startswith("fix: ")


def test_a_proposal_is_tried_on_the_widget_with_a_model_as_the_player(adopted):
    case = {
        "prompt": "Hello",
        "player": {"goal": "Press on.", "turns": 5},
        "assert": [{"type": "starts-with", "value": "fix: "}],
    }
    adopted.write("cases.yaml", json.dumps([case]))
    adopted.apex("cases", "import", "help", "cases.yaml")
    with StandIn(lambda request: "And then?") as server:
        model = {"kind": "openai", "base_url": server.url, "model": "small"}
        adopted.settings(experiments={"runner": model, "player": model, "rounds": 1, "side_effects": "live"})
        result = adopted.apex("experiment", "run", adopted.approved(), *LIVE, code=None).json
    assert [result["variants"][name]["passed"] for name in "AB"] == [0, 1]
    assert sorted(len(it["body"]["conversation"]) for it in adopted.store.calls("POST")) == [
        1,
        1,
        3,
        3,
        5,
        5,
        7,
        7,
        9,
        9,
    ]
    assert adopted.store.config()["instructions"] == PROMPT
