"""A new kind of subject needs its own code and one row of the table, and nothing else."""

from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from apex_refinery.checks import rules
from apex_refinery.checks.lint import rules as lint_rules
from apex_refinery.checks.lint.skill import SkillResult
from apex_refinery.experiments.hooks import ExperimentHooks, PlanExtras
from apex_refinery.repository.subjects.kinds import KINDS, SubjectKind
from apex_refinery.repository.subjects.subject import folder_prefix
from stand_in import StandIn

SIGN = "shop/door.sign"
TEXT = "---\nlit: false\n---\nAnswer briefly.\n"
CASE = "{id: prefix, prompt: Fix the crash, assert: [{type: starts-with, value: 'fix: '}]}"
CONTENT = ("--evidence", "E", "--root-cause", "R", "--patch-summary", "P", "--verify", "V")


class Sign(SubjectKind):
    """A `.sign` file. Its accepted text is deployed to a board beside the repository."""

    name = stored_as = "sign"
    extension = ".sign"
    entry_suffixes = (".sign",)
    linter = f"{__name__}:lint_sign"
    deployer = f"{__name__}:put_up"
    experiment_hooks = f"{__name__}:HOOKS"

    def find(self, index):
        return [self._at(index, it) for it in index.source.paths if it.endswith(".sign") and index.has(it)]

    def find_again(self, index, subject):
        return self._at(index, subject.path) if index.has(subject.path) else None

    def _at(self, index, path):
        return self.subject(index, path, path, folder_prefix(path), [path])

    def growth(self, old, new):
        return ["power: it lights up"] if new.get("lit") and not old.get("lit") else []

    def drift(self, repository, base, paths):
        for path in paths:
            if board(repository.root).read_text() != repository.text(path):
                yield path, rules.DRIFT_EDITED.at(path, "the board says something else")

    def recover(self, worktree, notify):
        if (ladder := worktree.root.parent / "ladder").exists():
            ladder.unlink()
            notify("The ladder was put away.")


class SignHooks(ExperimentHooks):
    def plan(self, workspace, document, spec, variants, cases):
        return PlanExtras(warnings=["Signs are read in passing."])


KIND, HOOKS = Sign(), SignHooks()


def board(root):
    return root.parent / "board"


def lint_sign(target, ignored, run_tests):
    is_blank = not Path(target.entry).read_text().strip()
    return SkillResult([lint_rules.EMPTY_BODY.at(target.entry, "The sign is blank.")] * is_blank, {})


@contextmanager
def put_up(rollout):
    yield
    if not rollout.dry_run:
        text = rollout.after.files[rollout.before.subject.entry_name]
        board(rollout.workspace.repository.root).write_bytes(text)


@pytest.fixture
def shop(plain, monkeypatch):
    monkeypatch.setitem(KINDS.rows, "sign", f"{__name__}:KIND")
    plain.write(SIGN, TEXT)
    plain.commit()
    board(plain.root).write_text(TEXT)
    plain.apex("init", "--install-from", "apex-refinery @ git+https://example.com/apex@0123abc")
    return plain


def test_it_is_linted_by_its_own_rules(shop):
    assert shop.apex("lint", ".", "--json").json["skills"] == 4
    shop.write(SIGN, "\n")
    for path in ("shop", SIGN):
        found = shop.apex("lint", path, "--json").json["findings"]
        assert [(it["path"], it["message"]) for it in found] == [(SIGN, "The sign is blank.")]


def test_it_drifts_in_its_file_and_where_it_is_deployed(shop):
    assert shop.findings() == []
    board(shop.root).write_text("Closed.")
    assert [it["message"] for it in shop.findings()] == ["the board says something else"]
    shop.write(SIGN, "Closed.")
    assert [it["message"].startswith("door was edited") for it in shop.findings()] == [True]


def test_it_recovers_when_a_command_starts(shop):
    (shop.root.parent / "ladder").touch()
    assert "The ladder was put away." in shop.apex("check").err
    assert not (shop.root.parent / "ladder").exists()


def test_an_edit_is_tried_approved_deployed_and_rolled_back(shop, tmp_path):
    edited = TEXT.replace("false", "true") + "Begin with 'fix: ' always.\n"
    shop.write(SIGN, edited)
    filed = shop.propose("No prefix", *CONTENT, "--regression-test", CASE, "--from-worktree", target="door")
    shop.git("checkout", "--", SIGN)
    assert shop.load(filed["path"])["subject"]["kind"] == "sign"

    with StandIn() as server:
        runner = {"kind": "openai", "base_url": server.url, "model": "small"}
        design = {"subject": "door", "hypothesis": "If told, it obeys.", "runner": runner, "rounds": 10}
        file = tmp_path / "experiment.yaml"
        file.write_text(yaml.safe_dump(design | {"variants": {"B": {"proposal": filed["id"]}}}))
        ran = shop.apex("experiment", "run", file, "--yes", "--json")
    assert ran.json["winner"] == "B"
    assert "Signs are read in passing." in ran.out + ran.err

    assert "power: it lights up" in shop.apex("approve", filed["id"], "--dry-run").out
    shop.apex("approve", filed["id"], "--yes")
    shop.apex("promote", filed["id"], "--dry-run")
    assert board(shop.root).read_text() == TEXT
    shop.apex("promote", filed["id"])
    assert board(shop.root).read_text() == shop.read(SIGN) == edited
    assert shop.findings() == []

    shop.apex("rollback", filed["id"], "--reason", "Too bright")
    assert board(shop.root).read_text() == shop.read(SIGN) == TEXT
    assert shop.findings() == []
