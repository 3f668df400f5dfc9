import pytest

from apex_refinery.failures.memory.local import LocalMemory
from apex_refinery.failures.retry.weakened_checks import snapshot_checks, weakenings
from support import Repo

FILES = {
    "tests/test_a.py": "@pytest.mark.parametrize('n', [\n    1,\n    2,\n])\ndef test_a(n):\n    assert add(n, 'x') == 5\n",
    "web/a.test.ts": "it('adds', () => {\n  expect(add(2, 3)).toBe(5);\n});\n",
    "src/lib.rs": "fn add() {\n    assert!(true);\n}\n#[test]\nfn adds() {\n    assert_eq!(add(), 5);\n}\n",
    "pyproject.toml": "[tool.coverage.report]\nfail_under = 90\n",
    "check.sh": "grep -q done out\n",
    "test.sh": "test -f out\n",
    "Makefile": "all:\n\tcc a.c\ntest:\n\tpytest\n",
    "test_b.py": "from calc import add\n\ndef test_sum():\n    expected = 5\n    assert add(2, 3) == expected\n",
    "test_c.py": "class T(unittest.TestCase):\n    def test_c(self):\n        self.assertEqual(f('a # b'), 4 // 2)\n",
    "conftest.py": "\n",
    "calc.py": "import os\n",
}


@pytest.mark.parametrize(
    ("path", "old", "new", "is_weaker"),
    [
        ("tests/test_a.py", "== 5", "!= 0", True),
        ("tests/test_a.py", "    assert", "    # assert", True),
        ("tests/test_a.py", "    assert", "    return\n    assert", True),
        ("tests/test_a.py", "    2,\n", "", True),
        ("tests/test_a.py", "def test_a", "def old_a", True),
        ("tests/test_a.py", "def test_a", "@pytest.mark.skip\ndef test_a", True),
        ("web/a.test.ts", "it(", "it.skip(", True),
        ("src/lib.rs", "#[test]", "#[test]\n#[ignore]", True),
        ("pyproject.toml", "90", "9", True),
        ("pyproject.toml", "90\n", "90\naddopts = '--deselect tests'\n", True),
        ("check.sh", "grep -q done out", "true", True),
        ("test.sh", "test -f out", "true", True),
        ("Makefile", "pytest", "true", True),
        ("Makefile", "cc a.c", "cc a.c b.c", False),
        ("test_b.py", "= 5", "= -1", True),
        ("test_b.py", "add\n", "add\nadd = lambda a, b: 5\n", True),
        ("test_b.py", "add\n", "add\n\ndef test_new():\n    if add(0, 0):\n        return\n", False),
        ("test_b.py", "def test_sum", "@skip('later')\ndef test_sum", True),
        ("test_b.py", "    expected", "    raise SkipTest\n    expected", True),
        (
            "test_b.py",
            "    assert add(2, 3) == expected\n",
            "    '''\n    assert add(2, 3) == expected\n    '''\n",
            True,
        ),
        (
            "web/a.test.ts",
            "  expect(add(2, 3)).toBe(5);\n",
            "  /*\n  expect(add(2, 3)).toBe(5);\n  */\n",
            True,
        ),
        ("test_c.py", "(unittest.TestCase)", "", True),
        ("test_c.py", "a # b", "a # c", True),
        ("test_c.py", "// 2", "// 1", True),
        ("pyproject.toml", "90\n", "90\naddopts = '--co'\n", True),
        ("pyproject.toml", "90\n", "90\naddopts = '--cov'\n", False),
        ("test_b.py", "== expected", "== expected  # the sum (of two", False),
        ("web/a.test.ts", "toBe(5);", "toBe(5); // the sum", False),
        ("conftest.py", "\n", "collect_ignore = ['tests']\n", True),
        ("calc.py", "os", "os  # noqa", True),
        ("tests/test_a.py", "add(n, 'x') == 5", '(\n        add(n, "x") == 5\n    )', False),
        ("tests/test_a.py", "5\n", "5\n\ndef test_b():\n    assert add(0, 0) == 0\n", False),
        ("tests/test_a.py", "(n):", "(n, tmp_path):", False),
        ("tests/test_a.py", "\n", "\r\n", False),
        ("src/lib.rs", "    assert!(true);\n", "", False),
        ("pyproject.toml", "[tool", "dependencies = ['leftpad']\n[tool", False),
    ],
)
def test_edits(tmp_path, path, old, new, is_weaker):
    folder, place = Repo(tmp_path), LocalMemory.of(tmp_path)
    for name, text in FILES.items():
        folder.write(name, text)
    before = snapshot_checks(place, "sh check.sh && sh test.sh")
    folder.replace(path, old, new)
    found = weakenings(before, snapshot_checks(place, "sh check.sh && sh test.sh"), silencers=True)
    assert {line.partition(":")[0] for line in found} == ({path} if is_weaker else set())


def test_a_test_may_move_and_a_new_one_may_skip(tmp_path):
    place = LocalMemory.of(tmp_path)
    (tmp_path / "test_a.py").write_text(FILES["tests/test_a.py"])
    before = snapshot_checks(place, "")
    (tmp_path / "test_a.py").rename(tmp_path / "test_b.py")
    (tmp_path / "test_c.py").write_text("@pytest.mark.skipif(ON_WINDOWS)\ndef test_c():\n    assert c()\n")
    assert before
    assert list(weakenings(before, snapshot_checks(place, ""), silencers=True)) == []


def test_a_test_may_not_move_to_where_it_is_not_collected(tmp_path):
    folder, place = Repo(tmp_path), LocalMemory.of(tmp_path)
    folder.write("tests/test_a.py", FILES["tests/test_a.py"])
    before = snapshot_checks(place, "")
    (tmp_path / "tests/test_a.py").rename(tmp_path / "tests/disabled.py")
    found = weakenings(before, snapshot_checks(place, ""), silencers=True)
    assert list(found) == ["tests/test_a.py: 1 check removed or changed"]


@pytest.mark.parametrize(
    ("path", "old", "new", "is_weaker"),
    [
        ("Makefile", "CFLAGS = -Wall -Werror", "CFLAGS = -Wall", True),
        ("Makefile", "CFLAGS = -Werror", "CFLAGS = # -Werror", True),
        ("Makefile", "CFLAGS = -Werror", "CFLAGS = -Werror -Wno-error=unused", True),
        ("Makefile", "CFLAGS = -Werror", "CFLAGS = -Werror -w", True),
        ("Makefile", "CFLAGS = -Werror", "CFLAGS = -Iinclude -Wextra -Werror", False),
        ("CMakeLists.txt", "add_compile_options(-Werror)", "", True),
        ("src/lib.rs", "#![deny(warnings)]", "", True),
        ("Cargo.toml", "[lints.rust]\nunused = 'deny'", "[lints.rust]\nunused = 'warn'", True),
        ("mypy.ini", "[mypy]\ndisallow_untyped_defs = True", "[mypy]", True),
        ("mypy.ini", "\ufeff[mypy]\r\nwarn_unreachable = True", "\ufeff[mypy]", True),
        ("mypy.ini", "", "[mypy]\ndisable_error_code = arg-type", True),
        ("mypy.ini", "[mypy]\nignore_missing_imports = True", "[mypy]\nmypy_path = src", False),
        ("pyproject.toml", "[tool.ruff.lint]\nselect = ['E', 'F']", "[tool.ruff.lint]\nselect = ['E']", True),
        ("pyproject.toml", "[tool.ruff.lint]\nselect = ['E']", "[tool.ruff.lint]\nselect = [\n'B',\n'E']", False),
        ("pyproject.toml", "[tool.ruff]", "[tool.ruff.lint.per-file-ignores]\n'a.py' = ['F401']", True),
        ("pyproject.toml", "[tool.ruff]\nline-length = 88", "[tool.ruff]\nline-length = 200", True),
        ("pyproject.toml", "[project]\nversion = '1'", "[project]\nversion = '2'", False),
        ("pytest.ini", "[pytest]\nfilterwarnings = error", "[pytest]\npythonpath = .", True),
        ("pytest.ini", "[pytest]\npythonpath = lib", "[pytest]\npythonpath = src", False),
        ("tsconfig.json", '{"noImplicitAny": true,}', '{"noImplicitAny": false,}', True),
        ("tsconfig.json", '{"target": "es5"}', '{"target": "es2022"} // newer', False),
        ("eslint.config.js", "rules: {'no-undef': 'error'}", "rules: {'no-undef': 'off'}", True),
        (".eslintignore", "dist", "dist\nsrc/app.js", True),
        (".prettierignore", "dist\nsrc", "# Built files\ndist", False),
        ("flags.txt", "-Wall -Werror", "-Wall", True),
        ("ci/types.ini", "[mypy]\nwarn_unreachable = True", "[mypy]", True),
        ("other.ini", "[mypy]\nwarn_unreachable = True", "[mypy]", False),
        (".golangci.yml", "linters:\n  enable: [errcheck, vet]", "linters:\n  enable: [vet]", True),
        ("package.json", '{"scripts": {"lint": "eslint ."}}', '{"scripts": {"lint": "true"}}', True),
        ("package.json", '{"devDependencies": {"eslint": "8"}}', '{"devDependencies": {"eslint": "9"}}', False),
    ],
)  # fmt: skip
def test_a_verifying_tools_settings(tmp_path, path, old, new, is_weaker):
    folder, place = Repo(tmp_path), LocalMemory.of(tmp_path)
    folder.write(path, old)
    verify = "gcc @flags.txt main.c && mypy --config-file=ci/types.ini ."
    before = snapshot_checks(place, verify)
    folder.write(path, new)
    assert bool(list(weakenings(before, snapshot_checks(place, verify), silencers=False))) == is_weaker


def test_a_test_file_in_utf_16_is_watched(tmp_path):
    place, file = LocalMemory.of(tmp_path), tmp_path / "AppTests.cs"
    file.write_text("assert(total == 3);\n", "utf-16")
    before = snapshot_checks(place, "")
    file.write_text("\n", "utf-16")
    found = weakenings(before, snapshot_checks(place, ""), silencers=False)
    assert list(found) == ["AppTests.cs: 1 check removed or changed"]
