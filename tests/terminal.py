"""The manual's commands, typed at a real terminal by someone who answers each question with `y`."""

import os
import re
import select
import subprocess
import sysconfig
from contextlib import suppress

ID = r"(?:-\d{8}-\d{6})?-[0-9a-f]{8,12}\b"


def typed(commands, folder):
    """It stops at the first command that does not exit with 0, or as its `# exits N` comment says."""
    commands = re.sub(r"(?m)^(.*?) +# exits (\d)$", r"code=0; \1 || code=$?; test $code = \2", commands)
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
        while True:
            if not select.select([keys], [], [], 120)[0]:
                shell.kill()
                raise AssertionError(f"It waits for another answer:\n{screen.decode()}")
            if not (chunk := keys.read(4096)):
                break
            screen += chunk
            if screen.count(b"[y/N]") > answered:
                answered += 1
                keys.write(b"y\n")
    shown = re.sub(r"\r|\x1b\[[\d;?]*[a-zA-Z]", "", screen.decode())
    assert shell.returncode == 0, shown
    return shown, answered


def assert_shown(expected, screen):
    """Ids may differ, and a line of `...` stands for any text."""
    pattern = ".*".join(map(re.escape, re.sub(ID, "-ID", expected).split("...\n")))
    assert re.search(pattern, re.sub(ID, "-ID", screen), re.DOTALL), f"{expected}\nis not in\n{screen}"
