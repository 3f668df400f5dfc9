"""The package as users get it: installed outside the checkout, from a wheel, a git URL and pre-commit."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from apex_refinery.common import layout
from support import GREET, PROJECT, SYNC_SCRIPT, Repo, posix_only

pytestmark = pytest.mark.xdist_group("installed")


def call(*command, cwd=None, code=0, **options):
    done = subprocess.run(
        [str(word) for word in command], cwd=cwd, capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr if code else done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The checkout as it stands, as a repository of its own."""
    repo = Repo.create(tmp_path_factory.mktemp("source"), skills={})
    for path in (
        Repo(PROJECT).git("-c", "safe.directory=*", "ls-files", "-co", "--exclude-standard").split("\n")
    ):
        if (PROJECT / path).is_file():
            repo.write(path, (PROJECT / path).read_bytes())
    repo.commit()
    return repo


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    """Built from the source distribution, as `build` does by default."""
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source.root)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def scripts(wheel, tmp_path_factory):
    """The scripts folder of a new environment that has the wheel and only what it declares."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder)
    scripts = folder / ("Scripts" if os.name == "nt" else "bin")
    pip(scripts, "install", "--constraint", PROJECT / "requirements-dev.lock", wheel)
    return scripts


def pip(scripts, *arguments, cwd=None):
    call(
        sys.executable,
        "-m",
        "pip",
        "--quiet",
        "--python",
        shutil.which("python", path=scripts),
        *arguments,
        cwd=cwd,
    )


def main_job(scripts, repo, skill):
    apex, python = (shutil.which(name, path=scripts) for name in ("apex", "python"))
    call(apex, "init", cwd=repo.root)
    evidence = ("--evidence", "User: one at a time, please")
    filed = call(
        apex,
        "improve-skill",
        skill,
        "--failure",
        "Asked six questions at once",
        *evidence,
        "--json",
        cwd=repo.root,
    )
    call(apex, "check", cwd=repo.root)
    repo.git("revert", "--no-edit", json.loads(filed)["commit"])
    call(python, SYNC_SCRIPT, "--write", cwd=repo.root)
    assert repo.ledger()[-1]["action"] == "reverted"
    return json.loads(call(apex, "check", "--json", cwd=repo.root))


def test_the_wheel_carries_exactly_the_shipped_files(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.partition("/assets/")[2] for name in names if "/assets/" in name} == set(
        layout.shipped_files()
    )


def test_the_main_job_on_real_skills(scripts, shared_data):
    repo = Repo.create(shared_data("real-skills"), skills={})
    assert main_job(scripts, repo, "brainstorming") == {"skills": 203, "findings": []}


def test_a_git_url_and_then_what_its_workflow_installs(scripts, source, plain, tmp_path):
    pip(scripts, "install", "--force-reinstall", "--no-deps", f"git+{source.root.as_uri()}")
    assert main_job(scripts, plain, "greet") == {"skills": 3, "findings": []}
    plain.commit()

    runner = plain.clone(tmp_path / "runner")
    pip(
        scripts,
        "install",
        "--force-reinstall",
        "--no-deps",
        runner.load(layout.WORKFLOW)["env"]["APEX_PACKAGE"],
        cwd=runner.root,
    )
    assert main_job(scripts, runner, "farewell") == {"skills": 3, "findings": []}


def test_scripts_use_the_command_or_say_what_to_install(scripts, plain):
    plain.apex("init")
    git = os.path.dirname(shutil.which("git"))
    without_package = (sys.executable, "-I", "-S")
    for script in (*plain.glob("25_automation/*/*.py"), *plain.glob("42_context_compiler/*.py")):
        said = call(*without_package, script, cwd=plain.root, code=2, env=os.environ | {"PATH": git})
        assert "pip install 25_automation" in said
        assert "Traceback" not in said
    with_command = os.environ | {"PATH": f"{scripts}{os.pathsep}{git}"}
    assert "no findings" in call(*without_package, SYNC_SCRIPT, "--check", cwd=plain.root, env=with_command)
    assert plain.git("status", "--porcelain") == ""


def test_the_pre_commit_hooks(source, repo, tmp_path, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "pre-commit"))
    hooks = [{"id": "apex-lint"}, {"id": "apex-check"}]
    config = {"repos": [{"repo": source.root.as_uri(), "rev": source.head, "hooks": hooks}]}
    repo.write(".pre-commit-config.yaml", json.dumps(config))
    repo.commit()
    call(sys.executable, "-m", "pre_commit", "install", cwd=repo.root)

    repo.write("staged", "Somebody's work.\n")
    repo.git("add", "staged")
    assert repo.propose()["commit"] == repo.git("rev-parse", "HEAD~")
    assert repo.git("status", "--porcelain") == "A  staged"

    sound = repo.read(GREET)
    repo.replace(GREET, "description: Greet", "description: Use when: greet")
    said = call("git", "commit", "-am", "Break it", cwd=repo.root, code=1)
    assert (said.count("Failed"), said.count("unquoted-colon"), said.count("drift-edited")) == (2, 2, 1)

    repo.write(GREET, sound + "Five.\n")
    repo.apex("record", "greet", "--reason", "One more step")
    repo.git("commit", "-am", "Add a step")
    assert repo.git("status", "--porcelain") == ""


def test_the_demo():
    said = call(sys.executable, PROJECT / "examples/demo.py")
    assert all(
        it in said for it in ("1 failed", "is fixed", "Promoted", "guarded by  accents", "Rolled back")
    )


@posix_only
def test_the_demo_where_there_is_no_sandbox(tmp_path, monkeypatch):
    (tmp_path / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path))
    said = call(sys.executable, PROJECT / "examples/demo.py")
    assert "This machine has no sandbox" in said and "Rolled back" in said
