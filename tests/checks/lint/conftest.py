import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from apex_refinery.cli.main import run
from support import unpack_public


class Tree:
    """A scratch working directory to put skills in and lint."""

    def __init__(self, root, capsys):
        self.root, self._capsys = root, capsys

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def text(self, name="demo", *, description=None, more="", body="Do the work.\n"):
        """The description is on line 3, `more` starts on line 4, and without it the body is on line 5."""
        description = f"Handles {name}" if description is None else description
        return f"---\nname: {name}\ndescription: {description}\n{more}---\n{body}"

    def skill(self, folder="demo", **parts):
        return self.write(f"{folder}/SKILL.md", self.text(**{"name": Path(folder).name, **parts}))

    def link(self, path, target):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):
            (self.root / path).symlink_to(target)
        if not (self.root / path).is_symlink():
            pytest.skip("symbolic links are not allowed here")

    def git(self, *arguments):
        subprocess.run(["git", *arguments], cwd=self.root, check=True, capture_output=True)

    def unpack(self, archive):
        unpack_public(archive, self.root)

    def run(self, *arguments):
        code = run(["lint", *arguments])
        return code, self._capsys.readouterr().out

    def report(self, *arguments):
        return json.loads(self.run(*arguments, "--json")[1])

    def found(self, *arguments, show=("rule", "line")):
        rows = [tuple(found[key] for key in show) for found in self.report(*arguments)["findings"]]
        return [row[0] for row in rows] if len(show) == 1 else rows

    def rules(self, *arguments):
        return self.found(*arguments, show=("rule",))


@pytest.fixture
def tree(tmp_path, monkeypatch, capsys):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    root = tmp_path / "work"
    root.mkdir()
    monkeypatch.chdir(root)
    return Tree(root, capsys)
