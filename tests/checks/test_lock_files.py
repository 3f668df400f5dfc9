"""`skills.lock_files`: a bot's update passes the gate, and nothing else passes with it."""

import pytest

from support import GREET

LOCK, SETTING = "skills/greet/package-lock.json", 'lock_files: ["**/package-lock.json"]'


def on_a_branch(repo, setting):
    repo.write(LOCK, "1\n")
    repo.commit()
    repo.apex("record", "greet", "--reason", "Pin the packages")
    repo.replace("apex.yaml", "policy: record", "policy: approval")
    repo.replace("apex.yaml", "lock_files: []", setting)
    repo.commit()
    repo.git("switch", "-qc", "bot")
    repo.write(LOCK, "2\n")


def graded(repo):
    repo.commit()
    return {(it["rule"], it["severity"]) for it in repo.findings("--base", "main")}


@pytest.mark.parametrize("other", [GREET, "skills/greet/more/package-lock.json"])
def test_only_an_update_of_lock_files_passes(repo, other):
    on_a_branch(repo, SETTING)
    assert graded(repo) == {("drift-lock-file", "warning")}
    repo.write(other, repo.read(GREET) + "Five.\n")
    assert ("drift-edited", "error") in graded(repo)


def test_a_branch_cannot_list_its_own_files(repo):
    on_a_branch(repo, "lock_files: []")
    repo.replace("apex.yaml", "lock_files: []", SETTING)
    assert graded(repo) == {("drift-edited", "error"), ("policy-loosened", "error")}
