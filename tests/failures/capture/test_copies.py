"""A failure belongs to the bytes that ran."""

import shutil

import pytest

from failures.capture.talk import Talk
from support import GREET


@pytest.fixture
def copy(repo, home):
    return shutil.copytree((repo.root / GREET).parent, home / ".claude/skills/greet")


@pytest.fixture
def fix(repo, copy, tmp_path):
    (filed,) = repo.apex("capture", Talk(tmp_path / "a").corrected().path, "--yes", "--json").json["filed"]
    flags = (
        "--root-cause",
        "Unsaid",
        "--patch-summary",
        "Say it",
        "--verify",
        "Replay",
        "--append",
        "Use it.",
    )
    id = repo.apex("improve-skill", "greet", "--group", filed["id"], *flags, "--json").json["id"]
    repo.apex("approve", id, "--yes")
    repo.apex("promote", id)
    return id


def update(repo, copy):
    shutil.copy(repo.root / GREET, copy)


def flags_of(repo, talk):
    (found,) = repo.apex("capture", talk.path, "--json").json["mistakes"]
    return found["recurs_after"], found["predates"]


def test_a_failure_of_an_old_copy_is_no_recurrence(repo, copy, fix, tmp_path):
    assert flags_of(repo, Talk(tmp_path / "b").corrected(folder=copy)) == (None, fix)
    update(repo, copy)
    repo.apex("capture", "--inbox", "--yes")
    said = repo.apex("status").out
    assert f"predates its fix {fix}" in said and "recurred" not in said and "--group" not in said
    assert flags_of(repo, Talk(tmp_path / "c").corrected(folder=copy)) == (fix, None)


def test_the_transcript_tells_the_version_after_the_copy_is_updated(repo, copy, fix, tmp_path):
    body = (copy / "SKILL.md").read_text().split("---")[2]
    talk = Talk(tmp_path / "b").corrected(folder=copy, instructions=f"{body}\n\nARGUMENTS: Ada")
    update(repo, copy)
    assert flags_of(repo, talk) == (None, fix)


def test_status_and_doctor_name_copies_that_are_behind_or_edited(repo, copy, fix):
    def states():
        checks = repo.apex("doctor", "--json", code=None).json["checks"]
        copies = repo.apex("status", "--json").json["copies"]
        named = [it["detail"] for it in checks if it["name"] == "installed skill"]
        assert named == [f"greet is {it['state']} in {copy}" for it in copies]
        return [it["state"] for it in copies]

    assert states() == ["behind"] and f"greet is behind in {copy}" in repo.apex("status").out
    update(repo, copy)
    assert states() == []
    (copy / "SKILL.md").write_text(repo.read(GREET) + "Be brief.\n")
    assert states() == ["edited"]
    (copy / "SKILL.md").write_text("---\nname: greet\n---\n" + " ".join(f"w{n}" for n in range(99)))
    assert states() == []
