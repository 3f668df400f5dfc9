"""Runs the real tools on tiny programs. `python tests/failures/retry/record_logs.py` rewrites `logs/` with their output.

Needs on PATH: pytest (with pytest-cov and pytest-rerunfailures), coverage, ruff, mypy, lint-imports, tsc,
eslint, cargo and gcc.
"""

import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

LOGS = Path(__file__).with_name("logs")
_ADD = "def add(a, b):\n    return a + b\n"
_TEST = "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"
_HALF_COVERED = {"calc.py": _ADD + "\n\ndef unused(a):\n    a += 1\n    return a\n", "test_calc.py": _TEST}
_ESLINT = {
    "eslint.config.mjs": 'export default [{rules: {"no-undef": "error", "no-var": "error", "no-debugger": "warn"}}];'
}
_LAYERS = {
    ".importlinter": "[importlinter]\nroot_package = app\n[importlinter:contract:1]\nname = Layers\ntype = layers\nlayers =\n  app.web\n  app.db\n",
    "app/__init__.py": "",
    "app/web.py": "",
    "app/db.py": "",
}
_PYTEST, _TSC = "pytest -p no:cacheprovider --no-header", "tsc --noEmit calc.ts"


def _crate(source):
    return {
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": source,
    }


def _rust(body):
    return _crate(
        f"pub fn add(a: i32, b: i32) -> i32 {{\n    {body}\n}}\n#[test]\nfn failover_adds() {{\n    assert_eq!(add(2, 3), 5);\n}}\n"
    )


# Name: command (several are joined by `&&`), files.
PROGRAMS = {
    "pytest-pass": (f"{_PYTEST} -v", {"test_calc.py": "import pytest\n\n\ndef test_failover_on_error():\n    pass\n\n\n@pytest.mark.xfail\ndef test_known():\n    assert 0\n"}),
    "pytest-pass-noisy": (f"{_PYTEST} -q -s", {"test_calc.py": "def test_log():\n    print('ERROR: build failed, Connection refused')\n    print('ValueError: handled')\n"}),
    "pytest-assert": (_PYTEST, {"calc.py": _ADD.replace("+", "-"), "test_calc.py": _TEST}),
    "pytest-colour": (f"{_PYTEST} -q --color=yes", {"calc.py": _ADD.replace("+", "-"), "test_calc.py": _TEST}),
    "pytest-quoting": (f"{_PYTEST} -q", {"test_calc.py": "def test_message():\n    said = 'ok'\n    assert said == 'Connection refused: No module named x'\n"}),
    "pytest-import": (f"{_PYTEST} -q", {"calc.py": "import leftpad\n" + _ADD, "test_calc.py": _TEST}),
    "pytest-syntax": (f"{_PYTEST} -q --tb=line", {"calc.py": "def add(a, b)\n", "test_calc.py": _TEST}),
    "pytest-type": (f"{_PYTEST} -q", {"calc.py": _ADD.replace("+ b", "+ str(b)"), "test_calc.py": _TEST}),
    "pytest-fixture": (f"{_PYTEST} -q", {"test_calc.py": "def test_add(database):\n    assert database\n"}),
    "pytest-none": (f"{_PYTEST} -q", {"calc.py": _ADD}),
    "pytest-service": (f"{_PYTEST} -q", {"test_calc.py": "import socket\n\n\ndef test_database():\n    with socket.socket() as down, socket.socket() as client:\n        down.bind(('127.0.0.1', 0))\n        client.connect(down.getsockname())\n"}),
    "pytest-flaky": (f"{_PYTEST} -q", {"test_calc.py": "import queue\nfrom concurrent.futures import Future\n\n\ndef test_worker():\n    raise TimeoutError('no reply in 0.1 s')\n"}),
    "pytest-rerun-pass": (f"{_PYTEST} -q --reruns 1", {"test_calc.py": "seen = []\n\n\ndef test_twice():\n    seen.append(1)\n    assert seen[1:]\n"}),
    "pytest-cov-low": (f"{_PYTEST} -q --cov=calc --cov-fail-under=90", _HALF_COVERED),
    "pytest-cov-pass": (f"{_PYTEST} -q --cov=calc --cov-fail-under=50", _HALF_COVERED),
    "pytest-cov-and-assert": (f"{_PYTEST} -q --cov=calc --cov-fail-under=90", {**_HALF_COVERED, "test_calc.py": _TEST.replace("5", "6")}),
    "unittest-assert": ("python -m unittest", {"test_calc.py": "import unittest\n\n\nclass Sums(unittest.TestCase):\n    def test_add(self):\n        self.assertEqual(1, 2)\n"}),
    "coverage-low": ("coverage run calc.py && coverage report --fail-under=90", _HALF_COVERED),
    "coverage-pass": ("coverage run calc.py && coverage report --fail-under=10", _HALF_COVERED),
    "ruff-unused": ("ruff check --no-cache --select F", {"calc.py": "import os\n"}),
    "ruff-concise": ("ruff check --no-cache --select F --output-format concise", {"calc.py": "print(os.name)\n"}),
    "ruff-format": ("ruff format --no-cache --check", {"calc.py": "a=1\n"}),
    "ruff-pass": ("ruff check --no-cache --select F", {"calc.py": _ADD}),
    "mypy-type": ("mypy calc.py", {"calc.py": "total: int = 'five'\n"}),
    "mypy-import": ("mypy calc.py", {"calc.py": "import leftpad\n"}),
    "mypy-pass": ("mypy calc.py", {"calc.py": _ADD}),
    "imports-broken": ("lint-imports --no-cache", {**_LAYERS, "app/db.py": "import app.web\n"}),
    "imports-pass": ("lint-imports --no-cache", _LAYERS),
    "tsc-type": (_TSC, {"calc.ts": "const total: number = 'five';\n"}),
    "tsc-pretty": (f"{_TSC} --pretty", {"calc.ts": "const total: number = 'five';\n"}),
    "tsc-import": (_TSC, {"calc.ts": "import { pad } from 'leftpad';\npad();\n"}),
    "tsc-pass": (_TSC, {"calc.ts": "const total: number = 5;\n"}),
    "eslint-error": ("eslint calc.js", {**_ESLINT, "calc.js": "var total = 5;\n"}),
    "eslint-warning-pass": ("eslint calc.js", {**_ESLINT, "calc.js": "debugger;\n"}),
    "eslint-pass": ("eslint calc.js", {**_ESLINT, "calc.js": "export const total = 5;\n"}),
    "cargo-type": ("cargo test --offline", _rust('"five"')),
    "cargo-import": ("cargo build --offline", _crate("pub use leftpad::pad;\n")),
    "cargo-assert": ("cargo test --offline", _rust("a - b")),
    "cargo-clippy": ("cargo clippy --offline -- -D warnings", _rust("return a + b;")),
    "cargo-pass": ("cargo test --offline", _rust("let unused = 1;\n    a + b")),
    "gcc-syntax": ("gcc calc.c", {"calc.c": "int main(void) { return 0 }\n"}),
    "gcc-type": ("gcc calc.c", {"calc.c": "struct S { int a; };\nint main(void) { struct S s = {1}; int n; n = s; return n; }\n"}),
    "gcc-import": ("gcc calc.c", {"calc.c": "#include <leftpad.h>\nint main(void) { return 0; }\n"}),
    "gcc-link": ("gcc calc.c", {"calc.c": "int add(void);\nint main(void) { return add(); }\n"}),
    "gcc-warning-pass": ("gcc -Wall calc.c", {"calc.c": "int main(void) { int error; return 0; }\n"}),
}  # fmt: skip


def output_of(name, folder):
    """The exit code and the output of one program, with no path of this machine."""
    commands, files = PROGRAMS[name]
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    environment = {**os.environ, "COLUMNS": "100", "RUST_BACKTRACE": "0"}
    for command in commands.split(" && "):
        done = subprocess.run(shlex.split(command), cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", check=False)  # fmt: skip
    text = re.sub(r"(?:(?:\.\./)+|(?<![\w./])/(?!project\b))[\w.-]+(?:/[\w.-]+)*/", "/system/", done.stdout.replace(str(folder), "/project"))  # fmt: skip
    return done.returncode, "".join(f"{line.rstrip()}\n" for line in text.rstrip().splitlines())


if __name__ == "__main__":
    LOGS.mkdir(exist_ok=True)
    for name in PROGRAMS:
        with tempfile.TemporaryDirectory() as scratch:
            code, text = output_of(name, Path(scratch).resolve())
        (LOGS / f"{name}.txt").write_text(f"exit {code}\n{text}", encoding="utf-8")
