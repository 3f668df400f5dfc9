import hashlib
import os
import unicodedata

import pytest

from apex_refinery.common import files
from support import GREET, Repo, posix_only, skill_text


def test_the_digest_is_as_documented(repo):
    manifest = f"SKILL.md\0{hashlib.sha256(repo.read(GREET).encode()).hexdigest()}\n"
    digest = repo.apex("show", "greet", "--json").json["about"]["digest"]
    assert digest == "sha256:" + hashlib.sha256(manifest.encode()).hexdigest()


@pytest.mark.parametrize(
    "path",
    ["evals/evals.json", "tests/routing.json", ".DS_Store", "__pycache__/a.pyc", "run.log", "mine.txt"],
)
def test_leaves_out_cases_litter_and_what_git_ignores(repo, path):
    repo.write(".gitignore", "*.log\n")
    repo.write(".git/info/exclude", "mine.txt\nSKILL.md\n")
    repo.write(f"skills/greet/{path}", "{}")
    assert repo.findings() == []


@pytest.mark.parametrize("path", ["tests/test_it.py", "references/evals/notes.md", ".hidden", "empty"])
def test_counts_every_other_file(repo, path):
    repo.write(f"skills/greet/{path}", "")
    assert repo.rules() == {"drift-edited"}


def test_a_nested_skill_is_its_own(repo):
    repo.write("skills/greet/inner/SKILL.md", skill_text("inner"))
    assert [(it["rule"], it["path"]) for it in repo.findings()] == [
        ("drift-added", "skills/greet/inner/SKILL.md")
    ]


def test_a_lower_case_skill_file_counts_and_a_page_of_that_name_does_not(repo):
    repo.write("skills/lower/skill.md", skill_text("lower"))
    repo.write("docs/skill.md", "# What a skill is\n")
    assert [it["path"] for it in repo.findings("skill-drift")] == ["skills/lower/skill.md"]


@posix_only
def test_is_the_same_on_every_checkout(tmp_path, monkeypatch):
    repo = Repo.create(tmp_path / "origin", {"skills/café": "Order a coffee."})
    repo.write("skills/café/résumé.md", "One.\nTwo.\n")
    repo.write("skills/café/logo.png", b"\0\r\n")
    repo.write("shared/style.md", "Be brief.\n")
    (repo.root / "skills/café/shared").symlink_to("../../shared")
    (repo.root / "skills/café/loop").symlink_to("loop")
    repo.commit()
    repo.apex("init")
    repo.propose("Two\nlines", target="café")

    other = repo.clone(tmp_path / "other", "-c", "core.autocrlf=true", "-c", "core.symlinks=false")
    assert b"\r\n" in (other.root / "18_registry/change_ledger.yaml").read_bytes()
    for path in ("skills/café/résumé.md", "skills/café"):
        folder, _, name = path.rpartition("/")
        other.git("mv", path, f"{folder}/{unicodedata.normalize('NFD', name)}")
    next(other.root.glob("skills/*/SKILL.md")).chmod(0o755)
    monkeypatch.setenv("TZ", "Pacific/Kiritimati")
    assert other.findings("--base", "origin/main") == []
    assert other.propose("Two\nlines", target="café")["created"] is False
    for checkout in (repo, other):
        checkout.write("shared/style.md", "Ramble.\n")
        assert "drift-edited" in checkout.rules()


@posix_only
def test_linked_skills_are_counted_once_and_a_link_that_leaves_is_named(repo, tmp_path):
    for folder in ("a", "b"):
        (repo.root / "links" / folder).mkdir(parents=True)
    (repo.root / "links/folder").symlink_to("../skills/greet")
    (repo.root / "links/a/SKILL.md").symlink_to(f"../../{GREET}")
    assert repo.apex("check", "--json").json == {"skills": 3, "findings": []}
    (tmp_path / "outside.md").write_text(skill_text("b"))
    (repo.root / "links/b/SKILL.md").symlink_to(tmp_path / "outside.md")
    assert repo.rules() == {"drift-added", "drift-outside"}


@posix_only
def test_a_pipe_or_an_undecodable_name_stops_nothing(repo):
    os.mkfifo(repo.root / "skills/greet/pipe")
    assert repo.findings() == []
    try:
        repo.write(os.fsdecode(b"skills/caf\xe9/SKILL.md"), skill_text("cafe"))
    except OSError:
        pytest.skip("this file system refuses such names")
    repo.apex("record", "--all", "--reason", "Added")
    assert repo.findings() == []


def test_a_sparse_checkout_does_not_look_like_a_deletion(repo):
    repo.git("status")
    repo.git("sparse-checkout", "set", "--no-cone", "/*", "!/plugins")
    assert repo.apex("check", "--json").json == {"skills": 2, "findings": []}


@pytest.mark.parametrize("data", [b"abc\r\nde\r\n\r", b"abc\r\nde\r\n\0", b"abcd", b"ab\r\r\n"])
def test_a_large_file_hashes_as_a_small_one(tmp_path, monkeypatch, data):
    monkeypatch.setattr(files, "_CHUNK", 4)
    (tmp_path / "file").write_bytes(data)
    assert files.file_hash(tmp_path / "file") == files.content_hash(data)
