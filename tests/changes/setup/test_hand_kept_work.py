"""Daily work in a tree that was kept by hand before `apex init`."""

import re
import shlex

import pytest

from support import PACKETS, PROPOSALS, Repo

ID = "SKILL_TRIAGE_001"
COMMAND, COPY = (
    "37_command_protocol/slash_commands/apex_improve_skill.md",
    ".claude/commands/apex/improve_skill.md",
)
BY_HAND = "# /apex:improve_skill\n\nWrite a proposal in improvement_proposals/.\n"
REFINERY = "13_skills/skill_refinery"
CORRECTIONS = f"""skill_id: {ID}
entries:
- {{date: 2026-05-01, type: import, summary: Imported from the old tree}}
- {{date: 2026-05-02, type: correction, summary: Closed a duplicate without linking it}}
correction_history:
- {{date: 2026-05-03, type: bug, severity: high, summary: Lost the label, fix_summary: Copy labels first}}
hard_constraints: [Never close a security report]
"""


@pytest.fixture(scope="module")
def _adopted(tmp_path_factory):
    repo = Repo.create(tmp_path_factory.mktemp("kept") / "atlas", skills={})
    files = {
        f"13_skills/active/{ID}.yaml": f"id: {ID}\ntitle: Triage\nversion: '1.0'\nstatus: active\n",
        f"13_skills/active/{ID}.playbook.md": "# Triage\n",
        "13_skills/active/SKILL_LONE_001.playbook.md": "# Lone\n",
        f"{PROPOSALS}/PROP-{ID}.yaml": f"id: PROP-{ID}\nskill_id: {ID}\nproposal: Split it\nstatus: open\n",
        f"{REFINERY}/correction_ledgers/{ID}.ledger.yaml": CORRECTIONS,
        f"{REFINERY}/correction_ledgers/SKILL_LONE_001.ledger.yaml": "skill_id: SKILL_LONE_001\nentries: []\n",
        f"{REFINERY}/mistake_ledgers/2026-05-04-stale.md": "# Stale registry\n\nNobody synced it.\n",
        f"{REFINERY}/mistake_ledgers/2026-06.md": f"# June\n\n## 2026-06-01\n{ID} guessed.\n## 2026-06-02\n",
        COMMAND: BY_HAND,
    }
    for path, text in files.items():
        repo.write(path, text)
    repo.commit()
    repo.apex("init", "--no-workflow")
    return repo


@pytest.fixture
def kept(_adopted, tmp_path):
    return _adopted.copy(tmp_path / "atlas")


def follow(repo, remedy):
    return repo.apex(*shlex.split(re.search(r"`apex (.*?)`", remedy)[1]), "--json").json


def errors(repo, *flags):
    return [it for it in repo.findings(*flags) if it["severity"] == "error"]


def test_the_command_files_through_apex_and_the_original_is_kept(kept):
    assert "apex improve-skill" in kept.read(COPY) and kept.read(COPY) == kept.read(COMMAND)
    assert kept.read("18_registry/adopted/apex_improve_skill.md") == BY_HAND
    assert not errors(kept) and not kept.git("status", "--porcelain")


def test_a_tree_that_still_has_the_old_command_is_repaired_by_init(kept):
    kept.remove("18_registry/adopted")
    for path in (COMMAND, COPY):
        kept.write(path, BY_HAND)
    kept.apex("sync")
    kept.commit()
    kept.apex("init")
    test_the_command_files_through_apex_and_the_original_is_kept(kept)


def test_the_remedy_converts_a_new_hand_written_proposal(kept, tmp_path):
    base = kept.head
    text = f"id: PROP-2\nskill_id: {ID}\nproblem: Guessed\nproposal: Ask first\nevidence: [Ticket 7]\n"
    kept.write(f"{PROPOSALS}/2026-05-09-ask.yaml", text)
    kept.write(f"{PROPOSALS}/PROP-3.yaml", text)
    kept.write(f"{PACKETS}/EP-2026-05-09-ask.yaml", "id: EP-2026-05-09-ask\n")
    remedy = next(it["remedy"] for it in errors(kept) if it["path"].startswith(f"{PROPOSALS}/2026"))
    assert remedy in kept.refused("improve-skill", ID, "--failure", "Another")
    record = kept.load(follow(kept, remedy)["path"])
    assert (record["failure"], record["patch_summary"], record["evidence"]) == (
        "Guessed",
        "Ask first",
        ["Ticket 7"],
    )
    assert not errors(kept.clone(tmp_path / "ci"), "--base", base) and not kept.git("status", "--porcelain")


def test_an_existing_proposal_is_completed_and_promoted(kept):
    assert "is about" in kept.refused("improve-skill", "SKILL_LONE_001", "--supersedes", f"PROP-{ID}")
    (remedy,) = (it["remedy"] for it in kept.findings("schema") if PROPOSALS in it["path"])
    assert remedy in kept.refused("approve", f"PROP-{ID}", "--yes")
    draft = follow(kept, remedy)["id"]
    rest = ("--evidence", "e", "--root-cause", "c", "--no-regression-test", "n", "--verify", "v")
    done = kept.apex("improve-skill", ID, "--supersedes", draft, *rest, "--append", "Split.", "--json").json[
        "id"
    ]
    kept.apex("approve", done, "--yes")
    kept.apex("promote", done)
    statuses = {it["id"]: it["status"] for it in kept.apex("list", "proposals", "--json").json["items"]}
    assert statuses == {f"PROP-{ID}": "superseded", draft: "superseded", done: "promoted"}
    assert "Split it" in kept.apex("why", ID).out
    assert not errors(kept) and not [it for it in kept.findings() if PROPOSALS in it["path"]]


def test_the_ledgers_feed_memory_context_and_drafts(kept):
    for command in ("memory", "context"):
        said = " ".join(kept.apex(command, ID, "--json").out.split())
        assert all(it in said for it in ("a duplicate", "Copy labels first", "security report", "guessed"))
        assert "Imported" not in said and "Nobody synced" not in said
    (hit,) = kept.apex("memory", "--search", "synced", "--json").json["hits"]
    assert hit["skill"] == "atlas" and "Nobody synced it." in kept.apex("show", hit["id"]).out
    drafts = [
        kept.load(it["path"]) for it in kept.apex("improve-skill", "target=atlas", "--json").json["proposals"]
    ]
    assert [(it["subject"]["name"], it["failure"][:14]) for it in drafts] == [
        (ID, "Closed a dupli"),
        ("atlas", "Stale registry"),
        (ID, "2026-06-01 SKI"),
    ]
    assert kept.apex("improve-skill", "target=atlas", "--json").json["proposals"] == []


def test_a_ledger_that_cannot_be_read_is_named(kept):
    path = f"{REFINERY}/correction_ledgers/{ID}.ledger.yaml"
    kept.write(path, "entries: [unclosed\n")
    assert [it["severity"] for it in kept.findings() if it["path"] == path] == ["warning"]


def test_a_playbook_with_no_card_is_governed(kept):
    assert len(kept.apex("list", "skills", "--json").json["items"]) == 2
    kept.propose("Was vague", "--append", "Be exact.", target="SKILL_LONE_001")
    kept.append("13_skills/active/SKILL_LONE_001.playbook.md", "More.\n")
    assert [it["rule"] for it in errors(kept)] == ["drift-edited"]
    kept.apex("record", "SKILL_LONE_001", "--reason", "More")
    assert not errors(kept)


def test_a_playbook_that_an_earlier_apex_overlooked_is_no_drift_until_it_changes(repo):
    playbook = "13_skills/active/SKILL_LONE_001.playbook.md"
    repo.write(playbook, "# Lone\n")
    assert repo.findings() != []
    repo.commit()
    assert repo.findings() == []
    repo.append(playbook, "More.\n")
    assert repo.findings() != []
    repo.git("restore", playbook)
    assert playbook in repo.apex("init", "--upgrade", "--json").json["newly_governed"]
