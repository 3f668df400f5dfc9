"""`write_fixture.py NAME` keeps a repository that this version writes. `--interface` promises what it offers."""

import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from apex_refinery import __version__
from stored import archive, interface
from stored.story import Story

_GIT_CONFIG = "[user]\nname = Maintainer\nemail = maintainer@example.com\n"


def main(name, scratch):
    (scratch / "gitconfig").write_text(_GIT_CONFIG)
    kept = {key: os.environ[key] for key in ("PATH", "SYSTEMROOT") if key in os.environ}
    os.environ.clear()
    os.environ.update(kept, GIT_CONFIG_GLOBAL=str(scratch / "gitconfig"), GIT_CONFIG_NOSYSTEM="1")
    os.environ.update(dict.fromkeys(("HOME", "USERPROFILE", "XDG_STATE_HOME"), str(scratch / "home")))
    story = Story.create(scratch / "atlas").tell()
    facts = {"apex": __version__, "head": story.head, "unfinished": story.unfinished, "looks": story.looks()}
    if name == "--interface":
        earlier = interface.PROMISED.read_text("utf-8").splitlines()
        lines = sorted({*earlier, *interface.offered(), *interface.printed(story.answers)})
        interface.PROMISED.write_bytes("".join(f"{line}\n" for line in lines).encode())
    else:
        archive.pack(story, facts, archive.FIXTURES / f"{name}.tar.xz")


if __name__ == "__main__":
    if len(sys.argv) != 2 or (archive.FIXTURES / f"{sys.argv[1]}.tar.xz").exists():
        sys.exit(f"{__doc__} A kept fixture is never rewritten.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        main(sys.argv[1], Path(folder).resolve())
