import pytest
from msgspec import convert

from apex_refinery.repository.record_types import Edit
from apex_refinery.repository.subjects.edits import apply_file_edit
from support import FAKE_TOKEN, GREET, posix_only, skill_text

PROPOSE = ("improve-skill", "greet", "--failure", "x")


def edit_of(repo, *arguments, stdin=""):
    before = {path: hash for path, hash in repo.snapshot().items() if path.startswith("skills/")}
    filed = repo.apex(*PROPOSE, *arguments, "--json", stdin=stdin).json
    assert {path: hash for path, hash in repo.snapshot().items() if path.startswith("skills/")} == before
    return repo.load(filed["path"])["edit"]


def applied(repo, edit):
    """Apply the edit to the committed skill, and confirm that it gives the digest that it promised."""
    repo.git("restore", "skills")
    repo.git("clean", "-fdq", "skills")
    for file in convert(edit, Edit).files:
        path = repo.root / "skills/greet" / file.path
        after = apply_file_edit(file, path.read_bytes() if path.exists() else None)
        repo.remove(path) if after is None else repo.write(path, after)
    assert repo.apex("show", "greet", "--json").json["about"]["digest"] == edit["digest"]
    return (repo.root / GREET).read_bytes()


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\n"), ("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-16", "\r\n")]
)
def test_append_adds_a_paragraph_in_the_files_own_encoding(repo, encoding, line_end):
    repo.write(GREET, skill_text("greet").rstrip().replace("\n", line_end).encode(encoding))
    repo.commit()
    text = applied(repo, edit_of(repo, "--append", "  - Füñf.\n")).decode(encoding)
    assert text.replace("\r\n", "\n") == skill_text("greet") + "\n  - Füñf.\n"


def edit_many_files(repo):
    repo.write("skills/greet/old.md", "Old.\n")
    repo.write("skills/greet/before name.md", "Moved.\n")
    repo.commit()
    repo.replace(GREET, "Two.", "Dos.")
    repo.remove("skills/greet/old.md")
    repo.remove("skills/greet/before name.md")
    repo.write("skills/greet/after name.md", "Moved.\n")
    repo.write("skills/greet/scripts/new.py", "pass")
    repo.write("skills/greet/logo.png", b"\x89PNG\0\r\n")
    return repo.apex("show", "greet", "--json").json["about"]["digest"]


def test_from_worktree_carries_uncommitted_edits_against_the_commit(repo):
    digest = edit_many_files(repo)
    edit = edit_of(repo, "--from-worktree")
    assert edit["digest"] == digest
    assert "-Two.\n+Dos.\n" in edit["diff"]
    assert "evidence-stale-proposal" not in repo.rules()
    assert b"Dos." in applied(repo, edit)


@pytest.mark.parametrize("style", [[], ["--no-prefix"], ["--relative=skills/greet"], ["-U0"]])
def test_patch_takes_what_git_diff_prints(repo, style):
    digest = edit_many_files(repo)
    repo.git("add", "-A")
    patch = repo.git("diff", "--cached", "--binary", *style) + "\n\n"
    repo.git("reset", "-q", "--hard")
    edit = edit_of(repo, "--patch", "-", stdin=patch)
    assert edit["digest"] == digest
    assert b"Dos." in applied(repo, edit)


def test_patch_forgives_miscounted_lines_and_crlf(repo):
    patch = "--- SKILL.md\n+++ SKILL.md\n@@ -3,2 +3,2 @@\n One.\n \n-Two.\n+Dos.\n+Y más.\n \n Three.\n"
    assert b"Dos.\nY m" in applied(repo, edit_of(repo, "--patch", "-", stdin=patch.replace("\n", "\r\n")))


@pytest.mark.parametrize(
    ("patch", "said"),
    [
        ("--- a/SKILL.md\n+++ b/SKILL.md\n@@ -1 +1 @@\n-Nothing like it\n+x\n", "does not apply"),
        ("Please be nicer.\n", "does not apply"),
        ("", "is empty"),
        ("--- /dev/null\n+++ b/../../evil\n@@ -0,0 +1 @@\n+x\n", "not part of skills/greet"),
        ("--- /dev/null\n+++ b/skills/farewell/x.md\n@@ -0,0 +1 @@\n+x\n", "not part of skills/greet"),
        ("--- /dev/null\n+++ b/evals/evals.json\n@@ -0,0 +1 @@\n+{}\n", "not part of skills/greet"),
        (
            "diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+..\n",
            "symbolic link",
        ),
    ],
)
def test_a_bad_patch_is_refused(repo, patch, said):
    assert said in repo.refused(*PROPOSE, "--patch", "-", stdin=patch)


def test_from_worktree_needs_a_committed_skill_and_an_edit(repo):
    assert "no uncommitted edits" in repo.refused(*PROPOSE, "--from-worktree")
    repo.write("skills/new/SKILL.md", skill_text("new"))
    assert "is not committed" in repo.refused("improve-skill", "new", "--failure", "x", "--from-worktree")


@posix_only
def test_a_new_script_stays_executable_and_a_link_is_refused(repo):
    repo.write("skills/greet/run.sh", "true\n")
    (repo.root / "skills/greet/run.sh").chmod(0o755)
    assert edit_of(repo, "--from-worktree")["files"][0]["executable"] is True
    (repo.root / "skills/greet/link").symlink_to("run.sh")
    assert "symbolic link" in repo.refused(*PROPOSE, "--from-worktree")


def test_an_edit_can_remove_a_secret_without_storing_it(repo):
    repo.replace(GREET, "Two.", f"Use {FAKE_TOKEN}.")
    repo.commit()
    start = repo.head
    repo.replace(GREET, FAKE_TOKEN, "$TOKEN")
    edit = edit_of(repo, "--from-worktree")
    assert FAKE_TOKEN not in repo.git("diff", start, "HEAD")
    assert b"Use $TOKEN." in applied(repo, edit)
