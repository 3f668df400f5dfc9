import os

import pytest

from support import CHANGES, GREET, LEDGER, SYNC_SCRIPT, Repo, apex_in, posix_only, skill_text

COMMAND_COPY = ".claude/commands/apex/improve_skill.md"
WORKFLOW = ".github/workflows/apex_structure_check.yml"


def test_records_skills_where_they_are_in_two_commits(plain):
    plain.write(".claude/skills/hidden/SKILL.md", skill_text("hidden"))
    plain.write("vendor/ignored/SKILL.md", skill_text("ignored"))
    plain.write(".gitignore", "vendor/ignored\n")
    plain.commit()
    start = plain.head
    assert plain.apex("init", "--json").json["skills"] == 4
    paths = [row["path"] for row in plain.load("13_skills/skills.registry.yaml")["skills"]]
    assert paths == [
        ".claude/skills/hidden",
        "plugins/git/skills/commit-message",
        "skills/farewell",
        "skills/greet",
    ]
    assert plain.git("log", "--format=%s", f"{start}..").split("\n") == [
        "apex: refresh the views",
        "apex: govern 4 skills",
    ]
    assert plain.git("status", "--porcelain") == ""
    assert plain.findings() == []


def test_a_fresh_clone_passes(repo, tmp_path):
    assert repo.clone(tmp_path / "clone").findings() == []


def test_dry_run_lists_the_files_and_writes_nothing(plain):
    before = plain.snapshot(with_git=True)
    files = plain.apex("init", "--dry-run", "--json").json["files"]
    assert plain.snapshot(with_git=True) == before
    assert {"apex.yaml", LEDGER, WORKFLOW, COMMAND_COPY} <= set(files)
    assert len(plain.apex("init", "--json").json["files"]) == len(files)


def test_a_second_run_changes_nothing_and_blesses_nothing(repo):
    repo.append(GREET, "Edited.\n")
    repo.write("skills/new/SKILL.md", skill_text("new"))
    before = repo.snapshot(), repo.head
    assert "Nothing was missing" in repo.apex("init").out
    assert (repo.snapshot(), repo.head) == before
    assert repo.rules() == {"drift-edited", "drift-added"}


def test_overwrites_nothing(plain):
    own = {
        "APEX_PROTOCOL.md": "Ours.\n",
        WORKFLOW: "name: ours\n",
        COMMAND_COPY: "Ours.\n",
        SYNC_SCRIPT: "pass\n",
    }
    for path, text in own.items():
        plain.write(path, text)
    assert f"{SYNC_SCRIPT} is your own" in plain.apex("init").err
    assert {path: plain.read(path) for path in own} == own


def test_in_an_empty_repository(tmp_path):
    repo = Repo.create(tmp_path / "empty", skills={})
    assert repo.apex("init", "--json").json["skills"] == 0
    assert repo.findings() == []
    assert repo.git("status", "--porcelain") == ""


def test_in_a_linked_worktree(plain, tmp_path):
    plain.git("worktree", "add", "-q", "-b", "side", str(tmp_path / "side"))
    side = Repo(tmp_path / "side")
    side.apex("init")
    side.propose()
    assert side.findings() == []
    assert side.load("apex.yaml")["name"] == "atlas"
    assert not (plain.root / "apex.yaml").exists()


def test_in_a_sha256_repository(tmp_path):
    repo = Repo.create(tmp_path / "new", options=["--object-format=sha256"])
    repo.apex("init")
    base = repo.head
    repo.git("revert", "--no-edit", repo.propose()["commit"])
    repo.apex("sync")
    assert repo.findings("--base", base) == []
    assert repo.ledger()[-1]["action"] == "reverted"


def test_dir_nests_everything_but_what_other_programs_look_for(plain):
    plain.apex("init", "--dir", "tools/my governance")
    assert set(os.listdir(plain.root)) == {
        ".prettierignore",
        ".git",
        ".claude",
        ".github",
        "apex.yaml",
        "plugins",
        "skills",
        "tools",
    }
    assert plain.propose()["path"].startswith("tools/my governance/13_skills/")
    assert plain.script(f"tools/my governance/{SYNC_SCRIPT}", "--check").code == 0
    assert plain.apex("check", "--json", cwd="skills").json == {"skills": 3, "findings": []}
    assert "already governs from tools/my governance" in plain.refused("init", "--dir", "other")


@pytest.mark.parametrize("folder", ["../outside", ".git/inside"])
def test_dir_must_be_in_the_working_tree(plain, folder):
    assert "not inside the working tree" in plain.refused("init", "--dir", folder)


def test_a_repository_that_is_one_skill(tmp_path):
    repo = Repo.create(tmp_path / "solo", skills={})
    repo.write("SKILL.md", skill_text("solo"))
    repo.commit()
    repo.apex("init")
    repo.propose(target="solo")
    assert repo.findings() == []
    repo.write("scripts/run.py", "pass\n")
    assert repo.rules() == {"drift-edited", "evidence-stale-proposal"}


def test_a_remote_picks_default_branch_views_and_the_name(plain, tmp_path):
    clone = plain.clone(tmp_path / "elsewhere")
    clone.git("switch", "-qc", "adopt")
    clone.apex("init")
    settings = clone.load("apex.yaml")
    assert (settings["views"], settings["default_branch"], settings["name"]) == (
        "default-branch",
        "main",
        "atlas",
    )
    assert clone.findings("--base", "origin/main") == []


def test_says_so_where_git_ignores_the_slash_command(plain, tmp_path):
    plain.write(".gitignore", ".claude/\n")
    plain.commit()
    assert f"git ignores {COMMAND_COPY}" in plain.apex("init").err
    assert plain.read(COMMAND_COPY) == plain.read("37_command_protocol/slash_commands/apex_improve_skill.md")
    teammate = plain.clone(tmp_path / "teammate")
    assert teammate.findings() == []
    head = teammate.head
    assert teammate.apex("init", "--json").json["files"] == plain.glob(".claude/commands/apex/*")
    assert teammate.head == head


@posix_only
def test_does_not_write_through_a_linked_settings_folder(plain, tmp_path):
    (tmp_path / "dotfiles").mkdir()
    (plain.root / ".claude").symlink_to(tmp_path / "dotfiles")
    assert "was not written" in plain.apex("init").err
    assert os.listdir(tmp_path / "dotfiles") == []


def test_the_slash_command_is_registered_and_states_the_bounds(repo):
    rows = repo.load("37_command_protocol/commands.registry.yaml")["commands"]
    assert "/apex:improve_skill" in [row["command"] for row in rows]
    for text in (repo.read(COMMAND_COPY), repo.read("APEX_PROTOCOL.md")):
        assert "edit no skill, script, test or metadata" in text
        assert "A proposal is not an approval" in text
        assert "Ask before destructive edits, publishing, enabling" in text


def test_the_slash_commands_example_input_files_a_complete_proposal(repo):
    example = repo.read(COMMAND_COPY).split("<<'APEX_INPUT'")[1].split("APEX_INPUT")[0]
    given = example.replace("target: the skill", "target: greet").replace("mistake, review or test", "review")
    assert repo.apex("improve-skill", "--input", "-", "--json", stdin=given).json["missing"] == []


def test_restores_the_committed_copy_rather_than_the_shipped_one(repo):
    repo.append("APEX_PROTOCOL.md", "\nOur own rule.\n")
    repo.commit()
    before = repo.snapshot()
    for path in ("APEX_PROTOCOL.md", "apex.yaml", CHANGES, "26_schemas", LEDGER):
        repo.remove(path)
    repo.apex("init")
    assert repo.snapshot() == before


def test_restores_what_a_commit_removed(repo):
    repo.git("rm", "-rq", "14_templates", "13_skills/skill_refinery/mistakes")
    repo.commit()
    repo.apex("init")
    assert repo.findings() == []
    assert repo.ledger()[-1]["action"] == "restore"


def test_no_commit_leaves_git_alone(plain):
    head = plain.head
    assert plain.apex("init", "--no-commit", "--json").json["commit"] is None
    assert (plain.head, plain.git("diff", "--cached", "--name-only")) == (head, "")
    assert plain.findings() == []


def test_says_that_uncommitted_skills_need_a_commit(plain):
    plain.write("skills/new/SKILL.md", skill_text("new"))
    assert "1 skill not committed" in plain.apex("init").err
    assert plain.git("status", "--porcelain") == "?? skills/new/"


def test_outside_a_repository(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    result = apex_in(tmp_path, "init")
    assert (result.code, os.listdir(tmp_path)) == (2, [])
    assert "git init" in result.err


def test_other_commands_point_to_init(plain):
    assert "apex init" in plain.refused("check")


def test_every_path_suits_windows_and_every_file_passes_whitespace_checks(repo):
    repo.propose("trailing  \n\n=======\n \tindented\n", "--evidence", "a \n", "--append", "x  \n\ty")
    empty_tree = repo.git("hash-object", "-t", "tree", os.devnull)
    assert repo.git("diff", "--check", empty_tree, "HEAD") == ""
    paths = repo.git("ls-files").split("\n")
    assert len({path.casefold() for path in paths}) == len(paths)
    for path in paths:
        assert len(path) < 120
        assert not set(path) & set('<>:"|?*\\')
        assert repo.read(path) in ("", repo.read(path).rstrip() + "\n")
