import pytest

from support import MEMORY, posix_only, skill_text


def subject_of(repo, target, cwd="."):
    planned = repo.apex("improve-skill", target, "--failure", "x", "--dry-run", "--json", cwd=cwd).json
    return next(line for line in planned["files"][planned["path"]].split("\n") if "path:" in line).split(
        ": "
    )[1]


def note(repo, skill, failure):
    return repo.propose(failure, "--evidence", f"Seen: {failure}", "--mistake-only", target=skill)["id"]


@pytest.mark.parametrize(
    "target",
    [
        "commit-message",
        "Commit-Message",
        "/commit-message",
        "git:commit-message",
        "plugins/git/skills/commit-message/SKILL.md",
    ],
)
def test_every_name_of_a_skill(repo, target):
    assert subject_of(repo, target) == "plugins/git/skills/commit-message"


def test_a_path_from_the_working_directory_and_a_manifests_name(repo):
    repo.write("plugins/git/.claude-plugin/plugin.json", '{"name": "vcs"}')
    assert subject_of(repo, ".", cwd="skills/greet") == "skills/greet"
    assert subject_of(repo, "vcs:commit-message") == "plugins/git/skills/commit-message"


def test_a_near_miss_gets_suggestions(repo):
    assert "Did you mean commit-message?" in repo.refused("improve-skill", "comit-mesage", "--failure", "x")


def test_a_shared_name_gets_both_paths_and_separate_memories(repo):
    repo.write("plugins/chat/skills/greet/SKILL.md", skill_text("greet"))
    said = repo.refused("improve-skill", "greet", "--failure", "x")
    assert "\n  plugins/chat/skills/greet\n  skills/greet" in said
    repo.propose("First", target="skills/greet")
    repo.propose("Second", target="chat:greet")
    memories = [repo.read(path) for path in repo.glob(f"{MEMORY}/*.md")]
    assert sorted(("First" in text, "Second" in text) for text in memories) == [(False, True), (True, False)]
    assert repo.git("status", "--porcelain") == "?? plugins/chat/"


@pytest.mark.parametrize("name", ["привет", "con", "a b/c: d"])
def test_any_skill_name_gives_a_portable_file_name(repo, name):
    repo.write("skills/odd one/SKILL.md", skill_text(f'"{name}"'))
    assert repo.propose(target="skills/odd one")["path"].isascii()
    assert repo.glob(f"{MEMORY}/*.md")[0].rpartition("/")[2] in ("skill.md", "con-skill.md", "a-b-c-d.md")
    assert repo.apex("check", "registry", "schema", "traceability").code == 0


@posix_only
def test_a_linked_skill_is_its_source_and_one_outside_is_explained(repo, tmp_path):
    (repo.root / "linked").symlink_to("skills/greet")
    assert subject_of(repo, "linked") == "skills/greet"
    (tmp_path / "outside").mkdir()
    (repo.root / "away").symlink_to(tmp_path / "outside")
    assert "outside this repository" in repo.refused("improve-skill", "away", "--failure", "x")


def test_the_repository_is_a_target(repo):
    subject = repo.load(repo.propose("No skill covers releases", target="ATLAS")["path"])["subject"]
    assert subject == {"kind": "repository", "name": "atlas", "path": None, "digest": None}
    assert repo.findings() == []
    assert "only a skill can be edited" in repo.refused(
        "improve-skill", "atlas", "--failure", "x", "--append", "y"
    )


def test_a_scope_with_no_mistake_says_so(repo):
    assert "no unaddressed mistake in atlas" in repo.apex("improve_skill", "target=ATLAS").out
    assert repo.apex("improve_skill", "target=ATLAS", "--json").json["created"] is False


def test_a_scope_drafts_one_proposal_for_each_unaddressed_mistake_in_it(repo):
    repo.write("22_vertical_slices/chat.yaml", "id: SLICE-0001\nskills: [greet]\n")
    inside, outside = note(repo, "greet", "Too curt"), note(repo, "farewell", "Too long")
    assert note(repo, "greet", "Too curt") == inside

    (drafted,) = repo.apex("improve-skill", "SLICE-0001", "--json").json["proposals"]
    record = repo.load(drafted["path"])
    assert (record["mistakes"], record["failure"], record["evidence"]) == (
        [inside],
        "Too curt",
        ["Seen: Too curt"],
    )

    another = note(repo, "atlas", "No owner")
    rest = repo.apex("improve-skill", "atlas", "--json").json["proposals"]
    assert {repo.load(it["path"])["mistakes"][0] for it in rest} == {outside, another}
    assert len({it["commit"] for it in rest}) == 2
    assert repo.apex("improve-skill", "atlas", "--json").json["proposals"] == []
    assert repo.findings() == []
