"""The GitHub workflow that `init` writes. Its steps run here in a shell, against a real remote."""

import os
import shutil
import subprocess
import sys

import pytest

from apex_refinery.changes.setup.scaffold import remote_requirement
from apex_refinery.checks.check import GATES
from apex_refinery.common.layout import WORKFLOW
from support import GREET, LEDGER, PROJECT, Repo, posix_only

JOBS = ["structure-check", "schema-validate", "registry-sync-check", "drift-check"]
PIN = ("--install-from", "apex-refinery @ git+https://example.com/apex@0123abc")


def run_job(repo, job, **variables):
    script = repo.load(WORKFLOW)["jobs"][job]["steps"][-1]["run"]
    path = os.pathsep.join([variables.pop("tools", ""), os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "GITHUB_STEP_SUMMARY": "../summary.md", **variables}
    return subprocess.run(
        ["sh", "-ec", script], cwd=repo.root, env=environment, capture_output=True, text=True, check=False
    )


def test_the_four_jobs_run_every_gate_once_and_cannot_push(repo):
    workflow = repo.load(WORKFLOW)
    assert (list(workflow["jobs"]), workflow["permissions"]) == ([*JOBS, "test-skills"], {"contents": "read"})
    words = [word for job in workflow["jobs"].values() for word in job["steps"][-1]["run"].split()]
    assert sorted(word for word in words if word in GATES) == sorted(GATES)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
@pytest.mark.parametrize("views", ["everywhere", "default-branch"])
def test_passes_actionlint(plain, views):
    plain.apex("init", "--views", views, *PIN)
    own = PROJECT.glob(".github/workflows/*.yml")
    done = subprocess.run(
        ["actionlint", WORKFLOW, *own], cwd=plain.root, capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout) == (0, "")


@posix_only
def test_only_the_drift_job_fails_on_an_unrecorded_edit(repo):
    base = repo.head
    repo.append(GREET, "Five.\n")
    repo.commit()
    results = {job: run_job(repo, job, BASE=base) for job in JOBS}
    assert [job for job, done in results.items() if done.returncode] == ["drift-check"]
    assert f"::error file={GREET},title=drift-edited::" in results["drift-check"].stdout
    assert "## Apex: fails" in repo.read("../summary.md")


@posix_only
def test_views_catch_up_through_one_rolling_branch(plain, tmp_path):
    plain.apex("init", "--views", "default-branch", *PIN)
    tools = Repo(tmp_path / "tools")
    # Stands in for GitHub's own command: it notes each pull request, and lists them.
    tools.write(
        "gh",
        f'#!/bin/sh\ncase "$2" in create) echo 1 >> {tools.root}/open;; list) cat {tools.root}/open;; esac\n',
    )
    tools.write("open", "")
    (tools.root / "gh").chmod(0o755)
    for failure in (None, "First", "Second"):
        if failure:
            plain.git("switch", "-qc", failure)
            plain.propose(failure)
            plain.git("switch", "-q", "main")
            plain.git("merge", failure)
        main, runner = plain.head, plain.clone(tmp_path / f"runner-{failure}")
        done = run_job(
            runner, "catch-up-views", tools=str(tools.root), GITHUB_SHA=main, GITHUB_REF_NAME="main"
        )
        assert (done.returncode, plain.head) == (0, main), done.stderr
        assert tools.read("open") == ("1\n" if failure else "")
    assert plain.git("show", f"apex/views:{LEDGER}").count('"propose"') == 2


@pytest.mark.parametrize(
    ("origin", "requirement"),
    [
        (
            {"url": "https://me:pw@example.com/a.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "apex-refinery @ git+https://example.com/a.git@abc",
        ),
        (
            {"url": "https://example.com/a.whl", "archive_info": {"hashes": {"sha256": "f00"}}},
            "apex-refinery @ https://example.com/a.whl#sha256=f00",
        ),
        ({"url": "https://example.com/a.whl", "archive_info": {}}, None),
        ({"url": "ssh://git@example.com/a.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}, None),
        ({"url": "file:///somewhere", "dir_info": {}}, None),
        ({}, None),
    ],
)
def test_pins_only_what_ci_can_reach(origin, requirement):
    assert remote_requirement(origin) == requirement


@posix_only
def test_a_pull_request_is_judged_against_the_base_that_was_merged(plain):
    plain.apex("init", "--light", *PIN)
    workflow = plain.load(WORKFLOW)
    assert list(workflow["jobs"]) == ["drift-check", "test-skills"]
    assert "'pull_request' && 'HEAD^1'" in workflow["env"]["BASE"]
    plain.git("switch", "-qc", "work")
    plain.append(GREET, "Five.\n")
    plain.commit()
    plain.apex("record", "greet", "--reason", "Count on")
    for policy, code in (("record", 0), ("approval", 1)):
        plain.git("switch", "-q", "main")
        plain.replace("apex.yaml", "policy: record", f"policy: {policy}")
        plain.commit()
        plain.git("switch", "-q", "--detach")
        plain.git("merge", "-q", "--no-ff", "--no-edit", "work")
        assert run_job(plain, "drift-check", BASE="HEAD^1").returncode == code


def test_no_workflow(plain):
    plain.apex("init", "--no-workflow")
    assert (plain.glob(".github"), plain.glob("25_automation/vendor"), plain.findings()) == ([], [], [])


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="sha256sum is not installed")
def test_a_branch_cannot_swap_the_wheel_that_judges_it(plain):
    plain.apex("init")
    workflow = plain.load(WORKFLOW)
    step = workflow["jobs"]["drift-check"]["steps"][2]["run"]
    for expected in (0, 1):
        done = subprocess.run(
            ["sh", "-c", step], cwd=plain.root, env=os.environ | workflow["env"], check=False
        )
        assert done.returncode == expected
        plain.write(workflow["env"]["APEX_PACKAGE"], b"another wheel")


def test_the_default_branch_is_matched_by_name_and_not_as_a_pattern(plain):
    plain.git("branch", "-m", "c++")
    plain.apex("init", *PIN)
    assert plain.load(WORKFLOW)[True]["push"]["branches"] == [r"c\+\+"]  # YAML reads the key `on` as true.
