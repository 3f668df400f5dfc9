"""The tutorial's commands, typed at a real terminal by someone who answers each question with `y`."""

import os
import re
import subprocess
import sysconfig
from contextlib import suppress

from support import PROJECT, posix_only

TUTORIAL = (PROJECT / "docs/tutorial.md").read_text("utf-8")
STEPS = re.findall(r"(?s)```sh\n(.*?)```\n\n```text\n(.*?)```", TUTORIAL)
NEXT_STEP = "-- next step --"


def script():
    """It stops at the first command that does not exit as the tutorial says."""
    commands = f"echo {NEXT_STEP}\n".join(commands for commands, _ in STEPS)
    return re.sub(r"(?m)^(.*?) +# exits (\d)$", r"code=0; \1 || code=$?; test $code = \2", commands)


def typed(commands, folder):
    keyboard, terminal = os.openpty()
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    shell = subprocess.Popen(
        ["sh", "-ec", commands],
        cwd=folder,
        env={**os.environ, "PATH": path, "TERM": "dumb", "GIT_PAGER": "cat"},
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
    )
    os.close(terminal)
    screen, answered = b"", 0
    # Linux ends a terminal's output with an error.
    with open(keyboard, "r+b", buffering=0) as keys, shell, suppress(OSError):
        while chunk := keys.read(4096):
            screen += chunk
            if screen.count(b"[y/N]") > answered:
                answered += 1
                keys.write(b"y\n")
    shown = re.sub(r"\r|\x1b\[[\d;?]*[a-zA-Z]", "", screen.decode())
    assert shell.returncode == 0, shown
    return shown, answered


def without_ids(text):
    return re.sub(r"(?:-\d{8}-\d{6})?-[0-9a-f]{8}\b", "-ID", text)


@posix_only
def test_every_command_does_what_the_tutorial_says(tmp_path):
    assert len(STEPS) == TUTORIAL.count("```sh")
    screen, answered = typed(script(), tmp_path)
    assert answered >= 2
    for (_, expected), seen in zip(STEPS, screen.split(NEXT_STEP), strict=True):
        pattern = ".*".join(map(re.escape, without_ids(expected).split("...\n")))
        assert re.search(pattern, without_ids(seen), re.DOTALL), f"{expected}\nis not in\n{seen}"
