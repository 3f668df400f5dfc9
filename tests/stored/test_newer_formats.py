"""What a newer Apex stored is refused by name, and left as it is."""

import json

import pytest

from apex_refinery.common import layout
from support import CHANGES, Repo

NOTE = ("improve-skill", "greet", "--mistake-only", "--failure", "Forgot the name")
LESSON = ("memory", "--save", "Ask first", "--what", "It guessed", "--local")
RETRY = ("retry", "--task", "Add", "--failure", "AssertionError", "--prompt-only")
RUNNER = "runner: {kind: openai, base_url: 'http://127.0.0.1:9/v1', model: small}\n"


def is_refused(repo, *arguments):
    before = repo.snapshot(with_git=True)
    said = repo.apex(*arguments, "--json", code=2).json
    after = repo.snapshot(with_git=True)
    assert [it for it in before if "/cache" not in it and before[it] != after.get(it)] == []
    return "newer version of Apex" in said["error"] and "Upgrade apex-refinery" in said["remedy"]


@pytest.mark.parametrize(
    ("path", "commands"),
    [
        (
            layout.SETTINGS,
            [("init",), ("init", "--upgrade"), ("sync", "--write"), ("check",), ("lint",), NOTE],
        ),
        (layout.CATALOG, [("init",), ("init", "--upgrade"), ("sync", "--write"), ("check",), NOTE]),
        (f"{CHANGES}/*.yaml", [("init",), ("init", "--upgrade"), ("sync", "--write"), NOTE]),
        (layout.ORIGINALS, [("init", "--upgrade")]),
    ],
)
def test_a_tracked_file(repo, path, commands):
    (path,) = repo.glob(path)
    key = '"schema_version": ' if path.endswith(".json") else "schema_version: "
    repo.replace(path, f"{key}1", f"{key}2")
    assert [it for it in commands if not is_refused(repo, *it)] == []


def test_the_untracked_state(repo):
    repo.write(".git/apex/schema_version", "2\n")
    repo.write(".git/apex/memory/notes.jsonl", '{"unknown": "shape"}\n')
    repo.write(".git/apex/journal.json", '{"unknown": "shape"}\n')
    commands = [LESSON, RETRY, NOTE, ("capture", "--inbox"), ("experiment", "list"), ("sync", "--write")]
    assert [it for it in commands if not is_refused(repo, *it)] == []


def test_the_state_of_a_folder_without_git(tmp_path):
    folder = Repo(tmp_path)
    folder.write(".apex/schema_version", "2\n")
    assert is_refused(folder, *RETRY)
    folder.write(".apex/schema_version", "two\n")
    assert "does not hold a number" in folder.apex(*RETRY, code=2).err
    folder.write(".apex/schema_version", "1\n")
    assert folder.apex(*RETRY, "--json").json["status"] == "retry"


def test_an_install_receipt(repo, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    repo.write(".claude/apex-install.json", json.dumps({"schema_version": 2}))
    assert is_refused(repo, "install", "claude-code") and is_refused(repo, "install", "claude-code", "--undo")


@pytest.mark.parametrize("newer", ["lab.yaml", "cases.yaml"])
def test_files_that_users_write(repo, newer):
    repo.write(
        "lab.yaml",
        f"subject: greet\nhypothesis: H\n{RUNNER}variants: {{B: {{append: x}}}}\ncases: cases.yaml\n",
    )
    repo.write("cases.yaml", "cases: [{prompt: Hi, assert: [{type: contains, value: x}]}]\n")
    repo.append(newer, "schema_version: 1\n")
    assert "10 trials" in repo.apex("experiment", "plan", "lab.yaml", code=None).out
    repo.replace(newer, "schema_version: 1\n", "unheard_of: true\nschema_version: 2\n")
    assert is_refused(repo, "experiment", "plan", "lab.yaml")
