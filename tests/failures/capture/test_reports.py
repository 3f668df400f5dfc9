import subprocess
import sys

import pytest

from failures.capture.talk import found_in, inbox_of


@pytest.fixture
def reports(repo, tmp_path):
    """A real run, in which a skill's test and an application's test fail."""
    repo.write("skills/greet/tests/test_name.py", "def test_name():\n    assert 'you' == 'Ada'\n")
    repo.write("app/test_sum.py", "def test_sum():\n    assert 1 + 1 == 3\n\ndef test_fine():\n    pass\n")
    argv = [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider", "skills", "app"]
    argv += ["--disable-plugin-autoload", f"--junitxml={tmp_path / 'run.xml'}"]
    log = subprocess.run(argv, cwd=repo.root, capture_output=True, text=True, check=False).stdout
    (tmp_path / "run.log").write_text(log, "utf-8")
    (tmp_path / "powershell.log").write_text(log, "utf-16")
    return tmp_path


def test_only_a_test_in_a_skills_folder_is_blamed_on_it(repo, reports):
    for name in ("run.xml", "run.log", "powershell.log"):
        own, other = found_in(repo, reports / name)
        assert own[:2] == ("greet", "test_failure") and "test_name" in own[2]
        assert other[:2] == (None, "test_failure") and "test_sum" in other[2]
    repo.apex("capture", reports / "run.xml")
    assert repo.apex("capture", reports / "run.xml", "--skill", "farewell", "--json").json["added"] == 0
    assert {it["skill"] for it in inbox_of(repo)} == {"greet", "farewell"}


def test_a_failure_of_no_skill_is_filed_against_the_repository(repo, tmp_path):
    (tmp_path / "tsc.log").write_text("src/skills/a/b.ts(3,1): error TS2304: Cannot find name 'x'.\n")
    (filed,) = repo.apex("capture", tmp_path / "tsc.log", "--yes", "--json").json["filed"]
    assert repo.load(filed["path"])["subject"]["kind"] == "repository"


@pytest.mark.parametrize(
    "text", ["", "3 passed, 0 failed in 0.1s\n", '<testsuite><testcase name="a"/></testsuite>']
)
def test_a_run_that_passed_yields_nothing(repo, tmp_path, text):
    (tmp_path / "run").write_text(text)
    assert found_in(repo, tmp_path / "run") == []


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "does not exist"),
        (b"\x89PNG\0\0", "is not text"),
        (b"<testsuite><testcase", "not a usable JUnit"),
    ],
)
def test_unusable_input_is_named(repo, tmp_path, content, said):
    if content:
        (tmp_path / "given").write_bytes(content)
    assert said in repo.refused("capture", tmp_path / "given")
