"""Undoing with plain git, in hand-picked and in seeded random histories."""

import os
import random

import pytest

from support import CHANGES, LEDGER, MEMORY, PROPOSALS, SYNC_SCRIPT, TRACEABILITY

SEEDS = range(int(os.environ.get("APEX_TEST_HISTORIES", "4")))


def actions(repo, proposal):
    return [row["action"] for row in repo.ledger() if proposal["id"] in row.get("records", [])]


def propose_in_one_commit(repo, failure):
    filed = repo.propose(failure, "--no-commit")
    repo.commit(failure)
    return {**filed, "commit": repo.head}


def test_reverting_any_proposal_then_the_revert(repo):
    first, second = repo.propose("First"), repo.propose("Second")
    for expected in (["reverted"], ["reverted", "restored"], ["reverted", "restored", "reverted"]):
        repo.git("revert", "--no-edit", first["commit"])
        first["commit"] = repo.head
        assert repo.script(SYNC_SCRIPT, "--write").code == 0
        assert (repo.findings(), actions(repo, first)) == ([], ["propose", *expected])
    assert actions(repo, second) == ["propose"]
    assert "First" not in repo.read(f"{MEMORY}/greet.md")


def test_reverting_commits_that_hold_the_ledger_too_drops_no_row(repo):
    filed = propose_in_one_commit(repo, "First")
    for _ in range(3):
        repo.git("revert", "--no-edit", "HEAD")
        repo.apex("sync")
        repo.git("commit", "-qa", "--amend", "--no-edit")
    assert actions(repo, filed) == ["propose", "reverted", "restored", "reverted"]


def test_a_commit_of_records_and_views_together_in_a_shallow_clone(repo, tmp_path):
    filed = propose_in_one_commit(repo, "First")
    shallow = repo.clone(tmp_path / "shallow", "--depth=2")
    shallow.git("revert", "--no-edit", filed["commit"])
    assert actions(shallow, filed) == []
    shallow.apex("sync", "--write")
    assert (shallow.findings(), actions(shallow, filed)) == ([], ["propose", "reverted"])


@pytest.mark.parametrize("style", ["merge", "diff3"])
@pytest.mark.parametrize("commit_the_markers", [False, True])
def test_a_revert_that_leaves_conflict_markers(repo, style, commit_the_markers):
    repo.git("config", "merge.conflictStyle", style)
    first, second = propose_in_one_commit(repo, "First"), propose_in_one_commit(repo, "Second")
    assert repo.git("revert", "--no-edit", first["commit"], check=False).returncode
    if commit_the_markers:
        repo.commit()
    assert "registry-conflicted" in repo.rules()
    repo.apex("sync", "--write")
    assert repo.findings() == []
    assert (actions(repo, first), actions(repo, second)) == (["propose", "reverted"], ["propose"])


def test_hand_written_rows_on_both_sides_of_a_conflict_survive(repo):
    for branch in ("one", "two"):
        repo.git("switch", "-qc", branch, "main")
        repo.append(LEDGER, f"- date: 2026-01-01\n  summary: By hand on {branch}\n  sha: 0123456\n")
        repo.append(TRACEABILITY, f"- intent: {branch}\n  adrs: [ADR-0001]\n")
        repo.propose(branch)
    assert repo.git("merge", "one", check=False).returncode
    repo.apex("sync")
    assert repo.findings() == []
    assert [row["summary"] for row in repo.ledger()] == [
        "By hand on two",
        "By hand on one",
        "Govern 3 skills",
        "one",
        "two",
    ]
    assert repo.read(LEDGER).count("sha: 0123456\n") == 2
    assert [row["intent"] for row in repo.load(TRACEABILITY)["links"] if "intent" in row] == ["two", "one"]


def test_a_deleted_ledger_comes_back_whole(repo):
    repo.append(LEDGER, "- {summary: By hand}\n")
    repo.git("revert", "--no-edit", repo.propose()["commit"])
    repo.apex("sync", "--commit")
    whole = repo.read(LEDGER)
    for lose in (lambda: repo.remove(LEDGER), lambda: repo.write(LEDGER, "")):
        lose()
        repo.apex("sync")
        assert repo.read(LEDGER) == whole


def test_a_link_to_a_reverted_record_is_a_warning(repo):
    draft = repo.propose("First")
    repo.propose("First", "--evidence", "More")
    repo.git("revert", "--no-edit", draft["commit"])
    repo.apex("sync")
    assert [(it["rule"], it["severity"]) for it in repo.findings()] == [("trace-reverted", "warning")]


class RandomHistory:
    """Drives git as a team would, and remembers every change and ledger row that it has seen."""

    def __init__(self, repo, seed):
        self.repo, self.random, self.changes, self.rows = repo, random.Random(seed), set(), set()

    def file(self):
        # Few enough that the same filing recurs, after a revert and on other branches.
        failure, skill = f"Failure {self.random.randrange(4)}", self.random.choice(["greet", "farewell"])
        self.repo.propose(failure, *self.random.choice([[], [], ["--no-commit"]]), target=skill)
        self.repo.commit()

    def revert(self):
        """Any commit that filed, or that reverted: so also a revert of a revert."""
        log = self.repo.git("log", "--no-merges", "--format=%H", f"{self.start}..", "--", CHANGES).split()
        if log:
            self.repo.git("revert", "--no-edit", self.random.choice(log), check=False)
            self.resolve()
            self.repo.git("revert", "--quit")

    def integrate(self):
        git, branch = self.repo.git, f"branch-{self.random.getrandbits(32)}"
        git("switch", "-qc", branch)
        for _ in range(self.random.randint(1, 2)):
            self.file()
        git("switch", "-q", "main")
        self.random.choice([self.file, self.revert])()
        way = self.random.choice(["merge", "squash", "rebase"])
        if way == "rebase":
            git("rebase", "main", branch, check=False)
            while (self.repo.root / ".git/rebase-merge").exists():
                self.resolve()
                git("rebase", "--continue", check=False)
            git("switch", "-q", "main")
        git("merge", *(["--squash"] if way == "squash" else ["--no-edit"]), branch, check=False)
        self.resolve()

    def resolve(self):
        self.repo.apex("sync", "--write")
        self.repo.commit()

    def play(self, steps):
        self.start = self.repo.head
        for _ in range(steps):
            self.random.choice([self.file, self.revert, self.revert, self.integrate, self.integrate])()
            self.verify()

    def verify(self):
        assert {finding["rule"] for finding in self.repo.findings()} <= {"trace-reverted"}
        present = {
            path.rpartition("/")[2].removesuffix(".yaml") for path in self.repo.glob(f"{CHANGES}/*.yaml")
        }
        self.changes |= present
        rows = self.repo.ledger()
        assert self.rows <= {row["id"] for row in rows}, "no row is ever dropped"
        self.rows = {row["id"] for row in rows}
        last = {row["id"].partition("/")[0]: row["action"] for row in rows}
        assert {id for id, action in last.items() if action == "reverted"} == last.keys() - present
        assert self.changes <= last.keys()


@pytest.mark.parametrize("views", ["everywhere", "default-branch"])
@pytest.mark.parametrize("seed", SEEDS)
def test_random_histories(repo, tmp_path, views, seed):
    repo.replace("apex.yaml", "views: everywhere", f"views: {views}")
    repo.commit()
    RandomHistory(repo, seed).play(steps=10)
    shallow = repo.clone(tmp_path / "shallow", "--depth=1")
    assert shallow.findings() == repo.findings()
    assert shallow.apex("sync", "--json").json["written"] == []


def test_the_same_filing_on_two_branches_merges_and_either_reverts(repo):
    filings = []
    for branch in ("one", "two"):
        repo.git("switch", "-qc", branch, "main")
        filings.append(repo.propose())
    repo.git("merge", "one", check=False)
    assert PROPOSALS not in repo.git("diff", "--name-only", "--diff-filter=U")
    repo.apex("sync")
    repo.commit()
    assert repo.findings() == []
    for filed, left in zip(filings, ({"trace-reverted"}, set()), strict=True):
        base = repo.head
        repo.git("revert", "--no-edit", filed["commit"])
        repo.apex("sync", "--commit")
        assert repo.rules("--base", base) == left
