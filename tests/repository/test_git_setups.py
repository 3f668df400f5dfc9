"""The whole chain, in repositories that are set up unlike git's defaults."""

import subprocess

import pytest

from apex_refinery.common.git_variables import REDIRECTING
from apex_refinery.repository import git
from support import GREET, LEDGER, SKILLS, Repo, needs_git, skill_text

COMPLETE = ("--evidence", "Seen", "--root-cause", "Unsaid", "--patch-summary", "Say it", "--verify", "Ask")
CASE = ("--regression-test", "{id: name, prompt: Hello, assert: [{type: contains, value: Hi}]}")
NEW_SCRIPT = (
    "diff --git a/run.sh b/run.sh\nnew file mode 100755\n--- /dev/null\n+++ b/run.sh\n@@ -0,0 +1 @@\n+true\n"
)
SETTINGS = {
    "output": "color.ui=always core.quotePath=true core.abbrev=5 diff.noprefix=true diff.renames=copies "
    "diff.external=false diff.relative=true log.showSignature=true log.showRoot=false log.follow=true "
    "log.decorate=full format.pretty=oneline status.branch=true status.short=true status.showStash=true "
    "status.showUntrackedFiles=no commit.verbose=true commit.cleanup=strip i18n.logOutputEncoding=UTF-16",
    "windows": "core.autocrlf=true core.safecrlf=true core.fileMode=false core.symlinks=false core.ignoreCase=true",
    "index": "core.splitIndex=true core.untrackedCache=true index.version=4 core.ignoreStat=true",
}


def propose(repo, *edit, target="greet"):
    return repo.propose("Forgot the name", *COMPLETE, *CASE, *edit, target=target)


def promote(repo, proposal):
    repo.apex("approve", proposal["id"], "--yes")
    return repo.apex("promote", proposal["id"], "--json").json


def play_the_chain(repo, skill="skills/greet"):
    entry, start = f"{skill}/SKILL.md", repo.head
    proposal = propose(repo, "--append", "Use the name.", target=skill)
    assert propose(repo, "--append", "Use the name.", target=skill)["commit"] == proposal["commit"]
    promoted = promote(repo, proposal)["proposal"]
    assert "Use the name." in repo.git("cat-file", "blob", f"HEAD:{entry}")
    assert proposal["id"] in repo.apex("why", f"{entry}:{len(repo.read(entry).splitlines())}").out
    assert repo.findings("--base", start) == []
    repo.apex("rollback", promoted, "--reason", "Worse")
    assert repo.git("rev-parse", f"HEAD:{entry}") == repo.git("rev-parse", f"{start}:{entry}")
    assert repo.git("cat-file", "blob", f"HEAD:{LEDGER}") == repo.read(LEDGER).rstrip("\n")
    assert (repo.findings("--base", start), repo.git("status", "--porcelain", "-uall")) == ([], "")


@pytest.mark.parametrize("kind", SETTINGS)
def test_the_users_settings(repo, tmp_path, kind):
    play_the_chain(repo.clone(tmp_path / "clone", *(f"--config={it}" for it in SETTINGS[kind].split())))


@pytest.mark.parametrize(
    "option", ["--object-format=sha256", pytest.param("--ref-format=reftable", marks=needs_git(2, 45))]
)
def test_newer_formats_and_names_outside_ascii(tmp_path, option):
    repo = Repo.create(tmp_path / "größe [1]", {"技能 [a]/greet": SKILLS["skills/greet"]}, [option])
    repo.apex("init", "--no-workflow")
    play_the_chain(repo, "技能 [a]/greet")


def test_a_linked_worktree_of_a_shallow_partial_clone(repo, tmp_path):
    repo.git("config", "uploadpack.allowFilter", "true")
    clone = repo.clone(tmp_path / "clone", "--depth=1", "--filter=blob:none")
    clone.git("worktree", "add", "-q", "-b", "work", str(tmp_path / "linked"))
    play_the_chain(Repo(tmp_path / "linked"))


@pytest.mark.parametrize(("flag", "tag"), [("--assume-unchanged", "h"), ("--skip-worktree", "S")])
def test_a_file_that_git_is_told_not_to_look_at_is_committed_and_keeps_its_flag(repo, flag, tag):
    repo.git("update-index", flag, GREET)
    promote(repo, propose(repo, "--append", "Use the name."))
    assert "Use the name." in repo.git("cat-file", "blob", f"HEAD:{GREET}")
    assert (repo.git("ls-files", "-v", GREET), repo.git("status", "--porcelain")) == (f"{tag} {GREET}", "")


@pytest.mark.parametrize("has_staged_work", [False, True])
def test_a_new_script_is_executable_where_files_have_no_mode(repo, tmp_path, has_staged_work):
    repo.git("config", "core.fileMode", "false")
    if has_staged_work:
        repo.write("notes", "x\n")
        repo.git("add", "notes")
    (tmp_path / "patch").write_bytes(NEW_SCRIPT.encode())
    promote(repo, propose(repo, "--patch", tmp_path / "patch"))
    assert repo.git("ls-tree", "HEAD", "skills/greet/run.sh").startswith("100755")
    assert repo.git("status", "--porcelain") == ("A  notes" if has_staged_work else "")


def test_a_mode_that_git_does_not_trust_is_not_proposed(repo):
    repo.git("config", "core.fileMode", "false")
    repo.write("skills/greet/notes.md", "On a mounted Windows drive every file looks executable.\n")
    (repo.root / "skills/greet/notes.md").chmod(0o755)
    shown = repo.apex("show", propose(repo, "--from-worktree")["id"], "--json").json
    assert [file.get("executable") for file in shown["record"]["edit"]["files"]] == [None]


def test_a_message_is_labelled_as_the_utf8_that_it_is(repo):
    repo.git("config", "i18n.commitEncoding", "ISO-8859-1")
    repo.replace("apex.yaml", "apex: {{ summary }}", "größe: {{ summary }}")
    repo.propose()
    assert repo.git("log", "-1", "--format=%s", "--encoding=UTF-8").startswith("größe: ")


@pytest.mark.parametrize("refs", [(), pytest.param(["--ref-format=reftable"], marks=needs_git(2, 45))])
@pytest.mark.parametrize("operation", ["cherry-pick", "am"])
def test_an_unfinished_operation_is_named(tmp_path, refs, operation):
    repo = Repo.create(tmp_path / "atlas", options=refs)
    repo.apex("init", "--no-workflow")
    for branch in ("one", "two"):
        repo.git("switch", "-qc", branch, "main")
        repo.write("clash", f"{branch}\n")
        repo.commit()
    source = repo.git("format-patch", "-1", "one", "-o", str(tmp_path)) if operation == "am" else "one"
    assert repo.git(operation, source, check=False).returncode
    assert f"git {operation} --continue" in repo.refused("improve-skill", "greet", "--failure", "Forgot")


def test_every_variable_that_git_calls_local_is_dropped_except_settings(repo):
    settings = {"GIT_CONFIG_PARAMETERS", "GIT_CONFIG_COUNT"}
    assert set(repo.git("rev-parse", "--local-env-vars").split()) - REDIRECTING <= settings


def test_history_is_read_whatever_a_hook_passes_down(repo, tmp_path, monkeypatch):
    start = repo.head
    promoted = promote(repo, propose(repo, "--append", "Use the name."))["proposal"]
    monkeypatch.setenv("GIT_ICASE_PATHSPECS", "1")
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(tmp_path))
    repo.apex("rollback", promoted, "--reason", "Worse")
    assert repo.findings("--base", start) == []


def test_a_skills_tests_do_not_inherit_a_hooks_index(repo, monkeypatch):
    repo.write(
        "skills/greet/test_it.py", "import os\ndef test_it(): assert 'GIT_INDEX_FILE' not in os.environ\n"
    )
    monkeypatch.setenv("GIT_INDEX_FILE", str(repo.root / ".git/index"))
    assert repo.apex("lint", "skills/greet", "--run-tests", "--json").json["findings"] == []


def test_many_paths_are_passed_in_lines_that_windows_accepts(repo, monkeypatch):
    paths = [f"skills/greet/references/{number:04}-{'x' * 40}.md" for number in range(600)]
    for path in paths:
        repo.write(path, skill_text("x"))
    lengths, start = [], subprocess.Popen

    def measured(argv, **options):
        lengths.append(len(subprocess.list2cmdline(argv)))
        return start(argv, **options)

    monkeypatch.setattr(subprocess, "Popen", measured)
    assert git.Worktree.containing(repo.root).status(paths) == [f"?? {path}" for path in paths]
    assert max(lengths) < 32_767 < sum(lengths)
