"""An edit that holds a secret is refused, whichever way it comes in."""

import pytest

from support import GREET, PROPOSALS

PROPOSE = ("improve-skill", "greet", "--failure", "Could not connect")


@pytest.mark.parametrize("line", ["Use postgres://app:devpass123@localhost/dev.", "Use [REDACTED:password]."])
def test_it_is_refused_and_nothing_is_written(repo, tmp_path, line):
    said = [repo.refused(*PROPOSE, "--append", line)]
    repo.append(GREET, f"{line}\n")
    said.append(repo.refused(*PROPOSE, "--from-worktree"))
    (tmp_path / "edit.patch").write_text(repo.git("diff") + "\n")
    repo.git("restore", GREET)
    said.append(repo.refused(*PROPOSE, "--patch", tmp_path / "edit.patch"))
    assert all("looks like a secret" in it and "devpass123" not in it for it in said)
    repo.apex(*PROPOSE, "--append", "Use postgres://app:$DB_PASSWORD@localhost/dev.")
    assert len(repo.glob(f"{PROPOSALS}/*.yaml")) == 1
