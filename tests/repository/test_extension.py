"""Views that are extended by one change equal views that are planned afresh."""

import random

from apex_refinery.repository import changes
from apex_refinery.repository.views import stamp
from support import LEDGER, MEMORY, TRACEABILITY, skill_text

COMPLETE = (
    "--evidence",
    "x",
    "--root-cause",
    "x",
    "--patch-summary",
    "x",
    "--no-regression-test",
    "x",
    "--verify",
    "x",
)


def test_over_a_seeded_mix_of_actions(repo, monkeypatch):
    extend, views_after, extended, saved = stamp._extended, changes.views_after, [], []
    monkeypatch.setattr(stamp, "_extended", lambda *given: extended.append(extend(*given)) or extended[-1])
    monkeypatch.setattr(changes, "views_after", lambda *given: saved.append(given) or views_after(*given))
    repo.write("other/greet/SKILL.md", skill_text("greet"))
    repo.append(LEDGER, "- {summary: By hand}\n")
    repo.append(TRACEABILITY, "- {intent: By hand}\n")
    repo.apex("record", "--all", "--reason", "Added")
    draw, commits = random.Random(1), []
    for step in range(30):
        target = draw.choice(["skills/greet", "other/greet", "farewell", "commit-message", "atlas"])
        if step % 7 == 6:
            repo.git("revert", "--no-edit", commits.pop(draw.randrange(len(commits))))
            repo.apex("sync", "--commit")
        elif step % 7 == 1:
            skill = draw.choice(["skills/greet", "other/greet"])
            repo.append(f"{skill}/SKILL.md", f"Step {step}.\n")
            repo.apex("record", skill, "--reason", f"Step {step}")
        elif step % 7 == 3:
            repo.apex("cases", "add", "farewell", "--prompt", f"Case {step}", "--assert", "contains:x")
        else:
            commits.append(
                repo.propose(f"Failure *{step}*", *["--mistake-only"] * (step % 3 == 0), target=target)[
                    "commit"
                ]
            )
        # A sync plans every view from the records, and trusts no cache for that.
        assert repo.apex("sync", "--json").json["written"] == []
    assert 10 < len(extended) < len(saved)
    assert len(repo.glob(f"{MEMORY}/greet-*.md")) == 2


def test_work_on_one_subject_never_plans_every_view(repo, monkeypatch):
    repo.propose("Another", target="farewell")
    id = repo.propose("No name", "--append", "Use the name.", *COMPLETE)["id"]
    repo.write(
        "cases.yaml", str([{"prompt": it, "assert": [{"type": "contains", "value": "x"}]} for it in "ab"])
    )
    monkeypatch.setattr(stamp, "plan_views", None)
    for command in (
        ("cases", "import", "farewell", "cases.yaml"),
        ("approve", id, "--yes"),
        ("promote", id),
        ("rollback", id, "--reason", "Worse"),
    ):
        repo.apex(*command)
        assert repo.apex("sync", "--json").json["written"] == []
