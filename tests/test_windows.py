"""What Windows does differently. Where the rule can be tried on another system, it is."""

import ntpath
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from apex_refinery.common import child_process, command_lines, files, paths
from apex_refinery.common.errors import ApexError
from apex_refinery.failures.retry import operations
from apex_refinery.repository.subjects.edits import require_inside
from apex_refinery.repository.workspace import open_workspace

windows_only = pytest.mark.skipif(os.name != "nt", reason="needs Windows")


@pytest.fixture
def resolve(tmp_path, monkeypatch):
    for name in ("here/tool.exe", "bin/tool", "bin/tool.cmd", "bin/real.exe", "work/scripts/run.exe"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path / "here")
    search = os.pathsep.join(["", ".", f'"{tmp_path / "bin"}"'])
    return lambda *argv: command_lines.for_windows(argv, tmp_path / "work", {"PATH": search})


def test_a_program_is_the_shim_on_path_and_never_the_repositorys_own(resolve, tmp_path):
    assert resolve("tool", "a b") == [str(tmp_path / "bin/tool.cmd"), "a b"]
    with pytest.raises(FileNotFoundError):
        resolve("tool.exe")


def test_a_relative_program_starts_from_the_commands_folder(resolve, tmp_path):
    assert resolve("scripts/run") == [str(tmp_path / "work/scripts/run.exe")]


@pytest.mark.parametrize("argument", ["a&b", "%PATH%", 'say "a"', "one\ntwo"])
def test_a_batch_file_gets_nothing_that_cmd_would_act_on(resolve, argument):
    assert resolve("real", argument)[1:] == [argument]
    with pytest.raises(ValueError, match="batch file"):
        resolve("tool", argument)


@windows_only
def test_a_batch_file_runs(tmp_path):
    (tmp_path / "tool.cmd").write_bytes(b"@echo %1\r\n")
    outcome = child_process.run(["tool", "hello"], timeout=60, env={**os.environ, "PATH": str(tmp_path)})
    assert outcome.stdout.strip() == b"hello"


def test_a_typed_command_keeps_its_backslashes_and_quoted_values(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        words = operations._words(r'"C:\My Tools\check.exe" --name="a b" tests\#1')
    assert words == [r"C:\My Tools\check.exe", "--name=a b", r"tests\#1"]


@pytest.mark.parametrize("name", [r"..\farewell\notes.md", r"a\..\..\notes.md", "C:notes.md", r"\notes.md"])
def test_an_edit_cannot_leave_its_skill_by_a_windows_path(repo, name):
    with open_workspace(repo.root, print) as workspace, pytest.raises(ApexError, match="not part of"):
        require_inside(workspace.inventory.subjects["skills/greet"], name, None)


def test_a_file_is_replaced_once_its_reader_lets_go(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(), PermissionError()], os.replace

    def replace_when_free(source, target):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_when_free)
    monkeypatch.setattr(files, "_WAITS_FOR_READERS", (0, 0))
    files.write_atomically(tmp_path / "view", b"new")
    assert (tmp_path / "view").read_bytes() == b"new"


@windows_only
def test_a_real_reader_is_waited_for(tmp_path):
    (tmp_path / "view").write_bytes(b"old")
    with open(tmp_path / "view", "rb") as reader:
        threading.Timer(0.2, reader.close).start()
        files.write_atomically(tmp_path / "view", b"new")
    assert (tmp_path / "view").read_bytes() == b"new"


@windows_only
def test_piped_output_is_utf8_with_lf(plain):
    plain.write("技能/SKILL.md", "No front matter.\n")
    command = [sys.executable, "-X", "utf8=0", "-m", "apex_refinery", "lint"]
    printed = subprocess.run(command, cwd=plain.root, capture_output=True, check=False).stdout
    assert "技能/SKILL.md".encode() in printed and b"\r" not in printed


def test_a_path_on_another_drive_stays_absolute(monkeypatch):
    monkeypatch.setattr(paths, "os", SimpleNamespace(path=ntpath, sep="\\"))
    assert paths.relative(r"C:\repo\cases\a.yaml", r"C:\repo\lab") == "../cases/a.yaml"
    assert paths.relative(r"D:\cases\a.yaml", r"C:\repo\lab") == "D:/cases/a.yaml"
