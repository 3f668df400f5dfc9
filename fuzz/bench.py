"""The governed repository in which targets run, with a record of each kind."""

import io
import shutil
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

from apex_refinery.cli.main import apex
from apex_refinery.common.errors import ApexError
from support import PROJECT, Repo
from text.story import tell


class Bench:
    def __init__(self, folder: Path) -> None:
        self.repo = Repo.create(folder / "atlas")
        self.root = self.repo.root
        shutil.copytree(PROJECT / "examples/skills/slugify", self.root / "skills/slugify")
        self.repo.commit()
        self.repo.apex("init", "--no-workflow")
        self.story = tell(self.repo, "Forgot the name")

    @contextmanager
    def holding(self, name: str, data: bytes) -> Iterator[Path]:
        """The file has this content for a while."""
        path = self.root / name
        before = path.read_bytes() if path.exists() else None
        self.repo.write(name, data)
        try:
            yield path
        finally:
            path.unlink() if before is None else path.write_bytes(before)

    def apex(self, *commands: str) -> None:
        """Runs them all, then raises the first refusal. Unlike the real entry point, this lets a bug out."""
        refusals = []
        with chdir(self.root), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            for command in commands:
                try:
                    apex.main(command.split(), "apex", standalone_mode=False)
                except ApexError as refusal:
                    refusals.append(refusal)
        if refusals:
            raise refusals[0]
