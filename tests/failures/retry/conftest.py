import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support import Repo

TEST = "from calc import add\n\nassert add(2, 3) == 5\n"


class Lab(Repo):
    """A plain folder with a bug, a test of it, and a scripted agent."""

    TASK = "Make the sum right"
    FIX = "Path('calc.py').write_text('def add(a, b):\\n    return a + b\\n'); print('Used plus.')"
    MISS = "Path('calc.py').write_text('def add(a, b):\\n    return a * b\\n'); print('Used times.')"
    VERIFY = shlex.join([sys.executable, "-BS", "test_calc.py"])

    def __init__(self, root, desk):
        super().__init__(root)
        self.desk = desk
        desk.mkdir()
        self.write("calc.py", "def add(a, b):\n    return a - b\n")
        self.write("test_calc.py", TEST)

    def arguments(self, moves, *options, task=TASK, verify=VERIFY):
        (self.desk / "moves").write_text(json.dumps(moves))
        agent = shlex.join(
            [sys.executable, "-S", str(Path(__file__).with_name("scripted_agent.py")), str(self.desk)]
        )
        return [
            "retry",
            *(["--task", task] if task else []),
            "--run",
            agent,
            "--verify",
            verify,
            "--json",
            *options,
        ]

    def retry(self, moves, *options, **named):
        result = self.apex(*self.arguments(moves, *options, **named), code=None)
        assert result.code == (result.json["status"] != "passed")
        return result.json

    def start(self, moves, *options, **named):
        command = [sys.executable, "-m", "apex_refinery", *self.arguments(moves, *options, **named)]
        return subprocess.Popen(command, cwd=self.root, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    @property
    def prompts(self):
        return [path.read_text("utf-8") for path in sorted(self.desk.glob("prompt-*"))]

    @property
    def open_state(self):
        return self.glob("**/*.count") + self.glob("**/*.history")


@pytest.fixture(autouse=True)
def _no_installed_engram(monkeypatch):
    """A developer's own Engram must get no lessons from tests."""
    folders = [it for it in os.get_exec_path() if not list(Path(it).glob("engram"))]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))


@pytest.fixture
def lab_in(tmp_path):
    return lambda root, desk="desk": Lab(root, tmp_path / desk)


@pytest.fixture
def lab(lab_in, tmp_path):
    return lab_in(tmp_path / "project")
