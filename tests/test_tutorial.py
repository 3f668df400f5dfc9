import re

from support import PROJECT, posix_only
from terminal import assert_shown, typed

TUTORIAL = (PROJECT / "docs/tutorial.md").read_text("utf-8")
STEPS = re.findall(r"(?s)```sh\n(.*?)```\n\n```text\n(.*?)```", TUTORIAL)
NEXT_STEP = "-- next step --"


@posix_only
def test_every_command_does_what_the_tutorial_says(tmp_path):
    assert len(STEPS) == TUTORIAL.count("```sh")
    screen, answered = typed(f"echo {NEXT_STEP}\n".join(commands for commands, _ in STEPS), tmp_path)
    assert answered >= 2
    for (_, expected), seen in zip(STEPS, screen.split(NEXT_STEP), strict=True):
        assert_shown(expected, seen)
