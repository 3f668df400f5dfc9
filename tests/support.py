"""Real git repositories, and apex run in them as a user would."""

import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest import mock

import pytest
import yaml

from apex_refinery.cli.main import run

PROJECT = Path(__file__).parents[1]
PUBLIC_DATA = Path(os.environ.get("APEX_TEST_DATA") or PROJECT.parent / "shared" / "data").absolute()
PROPOSALS = "13_skills/skill_refinery/improvement_proposals"
MEMORY = "13_skills/skill_refinery/memory"
CHANGES = "18_registry/changes"
LEDGER = "18_registry/change_ledger.yaml"
TRACEABILITY = "18_registry/traceability.yaml"
PACKETS = "23_evidence/evidence_packets"
SYNC_SCRIPT = "25_automation/registry_sync/sync_registries.py"
SKILLS = {
    "skills/greet": "Greet a customer politely by name at the start of a support chat.",
    "skills/farewell": "Say goodbye to a customer politely at the end of a support chat.",
    "plugins/git/skills/commit-message": "Write a commit message for staged changes.",
}
GREET = "skills/greet/SKILL.md"
FAKE_TOKEN = "ghp" + "_" + "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5"

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals, modes or symbolic links")


def unpack_public(archive, folder):
    """Other people's files are kept outside the checkout."""
    if not (PUBLIC_DATA / archive).exists():
        pytest.skip(f"APEX_TEST_DATA names no folder with {archive}")
    with tarfile.open(PUBLIC_DATA / archive) as tar:
        tar.extractall(folder, filter="data")


@cache
def git_version():
    return tuple(map(int, re.findall(r"\d+", subprocess.check_output(["git", "version"], text=True))[:2]))


def needs_git(*version):
    return pytest.mark.skipif(git_version() < version, reason="needs git {}.{}".format(*version))


def skill_text(name, description="Do one small thing well when asked for it."):
    return (
        f"---\nname: {name}\ndescription: {description}\n---\n\n# {name}\n\nOne.\n\nTwo.\n\nThree.\n\nFour.\n"
    )


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Repo:
    def __init__(self, root):
        self.root = Path(root)

    @classmethod
    def create(cls, root, skills=SKILLS, options=()):
        Path(root).mkdir(parents=True, exist_ok=True)
        repo = cls(root)
        repo.git("init", "-q", "-b", "main", *options)
        for folder, description in skills.items():
            repo.write(f"{folder}/SKILL.md", skill_text(folder.rpartition("/")[2], description))
        repo.commit("Add skills")
        return repo

    def copy(self, root):
        shutil.copytree(self.root, root, symlinks=True)
        return Repo(root)

    def clone(self, root, *options):
        self.git("clone", "-q", *options, self.root.as_uri(), str(root))
        return Repo(root)

    def git(self, *arguments, check=True):
        done = subprocess.run(
            ["git", *arguments], cwd=self.root, capture_output=True, encoding="utf-8", check=False
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done.stdout.rstrip("\n") if check else done

    def commit(self, message="Work"):
        self.git("add", "-A")
        if self.git("status", "--porcelain"):
            self.git("commit", "-qm", message)

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def write(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, path):
        return (self.root / path).read_text(encoding="utf-8")

    def load(self, path):
        return yaml.safe_load(self.read(path))

    def append(self, path, text):
        self.write(path, self.read(path) + text)

    def replace(self, path, old, new):
        assert old in self.read(path)
        self.write(path, self.read(path).replace(old, new))

    def remove(self, path):
        (shutil.rmtree if (self.root / path).is_dir() else os.unlink)(self.root / path)

    def glob(self, pattern):
        return sorted(path.relative_to(self.root).as_posix() for path in self.root.glob(pattern))

    def hook(self, name, script):
        self.write(f".git/hooks/{name}", f"#!/bin/sh\n{script}\n")
        (self.root / ".git/hooks" / name).chmod(0o755)

    def snapshot(self, *, with_git=False):
        """Every file's hash and every folder, to show that nothing was written."""
        paths = (
            it for it in self.root.rglob("*") if with_git or ".git" not in it.relative_to(self.root).parts
        )
        return {
            path.relative_to(self.root).as_posix(): path.is_file()
            and hashlib.sha1(path.read_bytes()).digest()
            for path in paths
        }

    def apex(self, *arguments, code=0, stdin="", cwd="."):
        result = apex_in(self.root / cwd, *arguments, stdin=stdin)
        assert code in (None, result.code), f"exit {result.code}\n{result.out}{result.err}"
        return result

    def refused(self, *arguments, code=2, **options):
        """Run a command that must fail, change nothing, and say what to do. Returns what it said."""
        before = self.snapshot(), self.git("for-each-ref"), self.git("status", "--porcelain")
        said = self.apex(*arguments, "--json", code=code, **options).json
        assert (self.snapshot(), self.git("for-each-ref"), self.git("status", "--porcelain")) == before
        assert said["remedy"]
        return f"{said['error']} {said['remedy']}"

    def script(self, path, *arguments, **options):
        command = [sys.executable, str(self.root / path), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        return Result(done.returncode, done.stdout, done.stderr)

    def propose(self, failure="Forgot the name", *arguments, target="greet"):
        return self.apex("improve-skill", target, "--failure", failure, *arguments, "--json").json

    def findings(self, *arguments):
        result = self.apex("check", *arguments, "--json", code=None)
        found = result.json["findings"]
        assert result.code == any(finding["severity"] == "error" for finding in found)
        return found

    def rules(self, *arguments):
        return {finding["rule"] for finding in self.findings(*arguments)}

    def ledger(self):
        return self.load(LEDGER)["changes"]


def apex_in(folder, *arguments, stdin=""):
    out, err = io.StringIO(), io.StringIO()
    piped = io.TextIOWrapper(io.BytesIO(stdin if isinstance(stdin, bytes) else stdin.encode()))
    with chdir(folder), redirect_stdout(out), redirect_stderr(err), mock.patch("sys.stdin", piped):
        code = run([str(argument) for argument in arguments])
    return Result(code, out.getvalue(), err.getvalue())
