import os
import subprocess
from contextlib import contextmanager
from unittest import mock

import pytest
import yaml

from apex_refinery.changes.direct_edits import acceptances
from apex_refinery.repository.changes import ChangeDraft, save_change
from apex_refinery.repository.workspace import open_workspace
from stand_in import StandIn
from support import Repo

CONTENT = (
    "--evidence",
    "User: no prefix",
    "--root-cause",
    "Never said",
    "--patch-summary",
    "Say it",
    "--verify",
    "Ask",
)
CASE = "{id: prefix, prompt: Fix the crash, assert: [{type: starts-with, value: 'fix: '}]}"
DIRECTIVE = "Begin with 'fix: ' always."


class Team(Repo):
    """A governed repository, with a word for each step of the chain."""

    server = None

    def settings(self, **keys):
        self.write("apex.yaml", yaml.safe_dump(self.load("apex.yaml") | keys, sort_keys=False))

    def rule(self, **keys):
        self.settings(**keys)
        self.commit("Set the rules")

    def branch(self, name="work", start="main"):
        self.git("switch", "-qc", name, start)

    def file(self, text=DIRECTIVE, *flags, target="greet", test=CASE, failure="Left out the prefix"):
        edit = ("--append", text) if text else ()
        return self.propose(failure, *CONTENT, "--regression-test", test, *edit, *flags, target=target)["id"]

    def file_edit(self, changes, target="greet", **options):
        """A proposal that holds whatever `changes` does to the working tree."""
        changes()
        id = self.file(None, "--from-worktree", target=target, **options)
        self.git("stash", "-uq")
        self.git("stash", "drop", "-q")
        return id

    def trial(self, proposal, code=0, **keys):
        runner = {"kind": "openai", "base_url": self.server.url, "model": "small", "retries": 0}
        subject = self.apex("show", proposal, "--json").json["record"]["subject"]["path"]
        design = {"subject": subject, "hypothesis": "If told, it obeys.", "runner": runner, "rounds": 10}
        file = self.root.parent / "experiment.yaml"
        file.write_text(yaml.safe_dump(design | {"variants": {"B": {"proposal": proposal}}} | keys))
        return self.apex("experiment", "run", file, "--yes", "--json", code=code).json

    def approve(self, what, *flags):
        return self.apex("approve", what, "--yes", "--json", *flags).json

    def promote(self, proposal, *flags):
        return self.apex("promote", proposal, "--json", *flags).json

    def ship(self, text=DIRECTIVE, **options):
        proposal = self.file(text, **options)
        self.approve(proposal)
        return self.promote(proposal)

    def status_of(self, proposal):
        return self.apex("show", proposal, "--json").json["status"]

    def revert(self, commit):
        self.git("revert", "--no-edit", commit, check=False)
        self.apex("sync", "--write")
        self.commit("Revert")

    def errors(self, base="main"):
        return [
            f"{it['rule']}: {it['message']}"
            for it in self.findings("--base", base)
            if it["severity"] == "error"
        ]

    def fails_with(self, *parts, base="main"):
        errors = self.errors(base)
        assert any(all(part in error for part in parts) for error in errors), errors

    def acting_as(self, address):
        return mock.patch.dict(os.environ, GIT_AUTHOR_EMAIL=address)

    @contextmanager
    def ignoring_the_rules(self, **keys):
        """As someone who edits apex.yaml, runs commands, and puts the file back."""
        kept = self.read("apex.yaml")
        self.settings(**{"policy": "record", "policies": None} | keys)
        yield
        self.write("apex.yaml", kept)
        self.commit()

    def forge(self, action="record", records=lambda workspace, accepted: [], **claims):
        """Well-formed records that accept the drifted skill, with whatever they are told to claim."""
        with open_workspace(self.root, print, to_write=True) as workspace:
            accepts = [it.replace(**claims) for it in acceptances(workspace, workspace.drifts)[0]]
            added = records(workspace, accepts[0] if accepts else None)
            if added and added[0].kind == "approval" and accepts:
                accepts[0] = accepts[0].replace(approval=added[0].id)
            save_change(
                workspace.repository,
                ChangeDraft(action, "forge", "Forged", None, added, accepts),
                print,
                commit=True,
            )
        self.commit()

    def key(self, address):
        """A new SSH key, and its line for an allowed-signers file."""
        path = self.root.parent / f"key-{len(list(self.root.parent.glob('key-*')))}"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path], check=True)
        return path, f"{address} {path.with_suffix('.pub').read_text().strip()}\n"


@pytest.fixture(scope="module")
def _server():
    with StandIn() as server:
        yield server


@pytest.fixture
def team(repo, _server):
    team = Team(repo.root)
    team.server = _server
    return team
