import pytest

from support import FAKE_TOKEN, GREET, posix_only, skill_text


def record(repo, *targets):
    return repo.apex("record", *targets, "--reason", "On purpose", "--json").json


def test_accepts_an_edit_as_unevaluated_and_leaves_the_edit_to_the_user(repo):
    repo.append(GREET, "Five.\n")
    assert record(repo, "greet")["uncommitted"] == ["skills/greet"]
    assert repo.findings() == []
    assert repo.git("status", "--porcelain") == f" M {GREET}"
    row = repo.ledger()[-1]
    assert (row["action"], row["status"], row["summary"]) == ("record", "unevaluated", "On purpose")
    assert "On purpose" in repo.apex("memory", "greet").out


def test_accepts_only_the_named_skill(repo):
    repo.append(GREET, "Five.\n")
    repo.append("skills/farewell/SKILL.md", "Five.\n")
    record(repo, "greet")
    assert [finding["path"] for finding in repo.findings()] == ["skills/farewell/SKILL.md"]


def test_all_takes_additions_edits_moves_and_deletions(repo):
    repo.write("skills/new/SKILL.md", skill_text("new"))
    repo.append(GREET, "Five.\n")
    repo.git("mv", "skills/farewell", "plugins/git/skills/farewell")
    repo.remove("plugins/git/skills/commit-message")
    assert repo.rules() == {"drift-added", "drift-edited", "drift-moved", "drift-deleted"}
    record(repo, "--all")
    assert repo.findings() == []
    assert record(repo, "--all")["id"] is None


@pytest.mark.parametrize("target", ["greet", "skills/greet", GREET])
def test_a_deleted_skill_answers_to_its_old_names(repo, target):
    repo.remove("skills/greet")
    record(repo, target)
    assert repo.findings() == []
    repo.git("restore", "skills/greet")
    assert repo.rules() == {"drift-added"}


def test_memory_follows_a_move(repo):
    repo.propose("Forgot the name")
    repo.git("mv", "skills/greet", "plugins/git/skills/greet")
    record(repo, "greet")
    assert "Forgot the name" in repo.apex("memory", "git:greet").out


def test_naming_an_instruction_file_starts_to_govern_it(repo):
    repo.write("agents/reviewer.md", "Review carefully.\n")
    record(repo, "agents/reviewer.md")
    assert repo.findings() == []
    repo.append("agents/reviewer.md", "Quickly.\n")
    assert repo.rules() == {"drift-edited"}


def merge_two_recorded_edits(repo, theirs):
    repo.git("switch", "-qc", "side")
    repo.replace(GREET, *theirs)
    repo.commit()
    record(repo, "greet")
    repo.git("switch", "-q", "main")
    repo.replace(GREET, "One.", "Uno.")
    repo.commit()
    record(repo, "greet")
    repo.git("merge", "side", check=False)
    repo.apex("sync")
    repo.commit()


def test_a_merge_of_recorded_edits_warns_until_a_record_joins_them(repo):
    merge_two_recorded_edits(repo, ("Four.", "Cuatro."))
    assert [(it["rule"], it["severity"]) for it in repo.findings()] == [("drift-merged", "warning")]
    assert len(record(repo, "greet")["accepted"][0]["parents"]) == 2
    assert repo.findings() == []


def test_the_same_edit_recorded_on_two_branches_is_no_drift(repo):
    merge_two_recorded_edits(repo, ("One.", "Uno."))
    assert repo.findings() == []


def test_a_missing_parent_is_drift_until_a_record_joins_it(repo):
    commits = []
    for line in ("Five.\n", "Six.\n"):
        repo.append(GREET, line)
        repo.commit()
        commits.append(record(repo, "greet")["commit"])
    repo.git("revert", "--no-edit", commits[0])
    repo.apex("sync")
    assert repo.rules() == {"drift-missing-parent"}
    record(repo, "greet")
    assert repo.findings() == []


def test_says_which_lint_errors_it_accepts(repo):
    repo.replace(GREET, "description: Greet", "description: Use when: greet")
    assert "This accepts 1 lint error" in repo.apex("record", "greet", "--reason", "Reworded").out
    assert repo.ledger()[-1]["lint_errors"] == 1


def test_redacts_the_reason(repo):
    repo.append(GREET, "Five.\n")
    repo.apex("record", "greet", "--reason", f"Rotated {FAKE_TOKEN}")
    assert FAKE_TOKEN not in repo.git("log", "-p")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["greet", "--reason", " "], "reason is empty"),
        (["--reason", "Why"], "pass --all"),
        (["gret", "--reason", "Why"], "Did you mean greet?"),
        (["greet"], "--reason"),
    ],
)
def test_bad_input(repo, arguments, said):
    assert said in repo.refused("record", *arguments)


def test_an_edit_after_a_merge_is_seen_against_the_base(repo):
    merge_two_recorded_edits(repo, ("Four.", "Cuatro."))
    assert repo.rules("--base", "HEAD~") == repo.rules("--base", "HEAD") == {"drift-merged"}
    repo.append(GREET, "Unrecorded.\n")
    assert repo.rules("--base", "HEAD") == {"drift-edited"}


@posix_only
@pytest.mark.parametrize("target", ["../skills/farewell", "../nowhere", None])
def test_the_link_that_an_agent_loads_a_skill_through_is_governed(plain, target):
    link = plain.root / "linked/greet"
    link.parent.mkdir()
    link.symlink_to("../skills/greet")
    plain.commit()
    plain.apex("init")
    link.unlink()
    if target:
        link.symlink_to(target)
    assert [(it["rule"], it["path"]) for it in plain.findings()] == [("drift-link", "linked/greet")]
    record(plain, "greet")
    assert plain.findings() == []


def test_taking_a_neighbours_name_is_a_new_lint_error(repo):
    repo.replace("skills/farewell/SKILL.md", "name: farewell", "name: greet")
    assert [(it["rule"], it["path"]) for it in repo.findings("lint")] == [
        ("duplicate-name", "skills/farewell/SKILL.md")
    ]
    assert len(record(repo, "--all")["lint_errors"]) == 1


def test_a_deleted_skill_keeps_its_memory_and_its_proposals_cause_no_error(repo):
    repo.propose("Forgot the name")
    repo.remove("skills/greet")
    record(repo, "greet")
    repo.replace(repo.glob("04_architecture/adrs/*.md")[0], "\nAccepted", "\nSuperseded")
    repo.apex("sync")
    assert repo.rules() == {"evidence-stale-proposal"}
    assert "Forgot the name" in repo.apex("memory", "greet").out
