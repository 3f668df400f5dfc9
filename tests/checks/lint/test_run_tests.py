import shutil

import pytest

SECRET = "gh" + "p_" + "q7Zp2LmV9xKd" * 3


def test_a_skills_tests_run_only_when_asked_and_in_its_folder(tree):
    tree.skill()
    tree.write("demo/tests/test_a.py", "def test_it():\n    open('ran', 'w').close()\n")
    tree.write("demo/assets/test_template.py", "raise SystemExit(1)\n")
    assert tree.rules() == [] and not (tree.root / "demo/ran").exists()
    assert tree.rules("--run-tests") == []
    assert {path.name for path in (tree.root / "demo").rglob("*") if path.is_file()} == {
        *("SKILL.md", "test_a.py", "test_template.py", "ran")
    }


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_a_failure_and_a_hang_are_errors(tree, monkeypatch):
    monkeypatch.setenv("LEAK", SECRET)
    tree.skill()
    tree.write("apex.yaml", "lint: {test_timeout: 1}")
    tree.write("demo/tests/test_fails.sh", "echo got $LEAK; exit 3\n")
    tree.write("demo/tests/test_hangs.sh", "sleep 60\n")
    assert tree.found("--run-tests", show=("severity", "message")) == [
        ("error", "`bash tests/test_fails.sh` exited with 3: got [REDACTED:github-token]"),
        ("error", "`bash tests/test_hangs.sh` was stopped after 1 s."),
    ]


def test_tests_that_cannot_run_do_not_pass_silently(tree, monkeypatch):
    monkeypatch.setenv("PATH", str(tree.root))
    tree.skill()
    tree.write("demo/tests/a.test.js", "")
    tree.write("demo/tests/test_empty.py", "")
    assert tree.rules("--run-tests") == ["test-not-run", "test-not-run"]
