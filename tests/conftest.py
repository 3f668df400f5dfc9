import os
import signal

import pytest

from support import Repo, unpack_public

_GIT_CONFIG = "[user]\nname = Apex tests\nemail = tests@example.com\nuseConfigOnly = true\n[gc]\nauto = 0\n"

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _scratch_git_and_agent_settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settings")
    (folder / ".gitconfig").write_text(_GIT_CONFIG)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("GIT_") and name != "GIT_SSL_CAINFO"]:
            patch.delenv(name)
        patch.setenv("GIT_CONFIG_GLOBAL", str(folder / ".gitconfig"))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        patch.setenv("GIT_EDITOR", "true")
        patch.setenv("PI_CODING_AGENT_DIR", str(folder / "pi"))
        # Where the link to a governed checkout is kept.
        patch.setenv("XDG_STATE_HOME", str(folder / "state"))
        yield


@pytest.fixture(scope="session")
def _governed(tmp_path_factory):
    repo = Repo.create(tmp_path_factory.mktemp("governed") / "atlas")
    repo.apex("init", "--install-from", "apex-refinery @ git+https://example.com/apex@0123abc")
    return repo


@pytest.fixture
def repo(_governed, tmp_path):
    """Three skills, governed and committed."""
    return _governed.copy(tmp_path / "atlas")


@pytest.fixture
def plain(tmp_path):
    """The same skills, before `apex init`."""
    return Repo.create(tmp_path / "atlas")


@pytest.fixture
def shared_data(tmp_path):
    def unpack(name):
        unpack_public(f"{name}.tar.gz", tmp_path / "data")
        return tmp_path / "data" / name

    return unpack
