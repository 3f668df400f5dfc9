"""The helper back end: run here, and through a real sshd on loopback."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import widget_helper
from apex_refinery.widgets.backends.helper import FileArgument, prepare_call
from widget_helper import PROMPT
from widget_service import wait_until

SSHD = shutil.which("sshd", path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin")
AWKWARD = 'it\'s "a" $(touch ran) `touch ran`; * \\ ! é '


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    """The `ssh` setting for a server with scratch keys and a scratch config."""
    if not (SSHD and shutil.which("ssh")) or os.name == "nt":
        pytest.skip("needs OpenSSH's sshd and ssh")
    if os.geteuid() == 0 and sys.platform == "linux":
        Path("/run/sshd").mkdir(exist_ok=True)  # Root's sshd needs it, and only its service makes it.
    folder = tmp_path_factory.mktemp("sshd")
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "home").mkdir()
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "server").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        f"PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        f"PermitUserRC no\nSetEnv HOME={folder}/home\nKexAlgorithms curve25519-sha256\n"
    )
    (folder / "client").write_text(
        f"Host widgets\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nIdentityFile {folder}/user\n"
        f"IdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile {folder}/known\nGlobalKnownHostsFile none\n"
    )
    with subprocess.Popen([SSHD, "-D", "-f", folder / "server", "-E", folder / "log"]) as server:
        try:
            wait_until(lambda: _is_listening(port))
            yield {"host": "widgets", "options": ["-F", str(folder / "client")]}
        finally:
            server.terminate()


@pytest.fixture(params=["here", "ssh"])
def helped(request, site):
    over_ssh = {"ssh": request.getfixturevalue("sshd")} if request.param == "ssh" else {}
    command = [sys.executable, "-IS", widget_helper.__file__, str(site.store.folder)]
    site.environment(kind="helper", command=command, **over_ssh)
    return site


def test_words_and_files_arrive_exactly_and_no_file_is_left(helped):
    widgets = helped.store.load()["widgets"]
    widgets[0] |= {"site": AWKWARD, "id": AWKWARD.strip()}
    helped.store.set(widgets=widgets)
    at = ("--site", AWKWARD, "--id", "Help | Desk")
    played = helped.play("--model", AWKWARD, body=f"{AWKWARD}\nEOF\n.", at=at)
    assert played["reply"] == f"{AWKWARD} heard {AWKWARD}\nEOF\n."
    argv = helped.store.calls("play")[0]["argv"]
    assert argv[:8] == ["--env", "prod", "play", "--site", AWKWARD, "--id", AWKWARD.strip(), "--conversation"]
    assert not Path(argv[8]).parent.exists()
    assert "start with a dash" in helped.widget("list", at=("--site=--help",), code=2)["remedy"]


@pytest.mark.parametrize("helped", ["ssh"], indirect=True)
def test_a_patch_travels_as_a_file_and_is_rolled_back(helped):
    text = "".join(f"{number} {AWKWARD * 40}\n" for number in range(50))
    patched = helped.patch(text, at=("--site", "shop", "--id", "faq"))
    assert helped.store.config("faq") == {"instructions": text, "model": "own-model", "temperature": 0.2}
    assert "touch" not in json.dumps(helped.store.calls("patch-instructions"))
    helped.apex("rollback", patched["proposal"], "--reason", "No")
    assert helped.store.config("faq")["instructions"] == PROMPT


def test_a_helpers_failure_and_silence_are_explained(helped):
    assert "--model" in helped.play("--model", "mute", code=2)["remedy"]
    helped.store.set(fails="list")
    assert "exited with 1. the database is down" in helped.widget("show", code=2)["error"]


@pytest.mark.parametrize("helped", ["here"], indirect=True)
def test_a_live_run_through_the_helper_restores_the_original(helped):
    helped.widget("adopt")
    design = helped.design(cases=1, rounds=1, side_effects="live")
    result = helped.apex("experiment", "run", design, "--yes", "--allow-live", "--json", code=None).json
    assert [result["variants"][name]["passed"] for name in "AB"] == [0, 1]
    assert helped.store.config()["instructions"] == PROMPT


def test_input_that_is_cut_short_starts_nothing(sshd):
    words = ["cat", FileArgument("a", b"one\n"), FileArgument("empty", b""), FileArgument("b", b"two")]
    with prepare_call(["ssh", *sshd["options"], sshd["host"]], words) as call:
        whole, cut = (
            subprocess.run(call.argv, input=it, capture_output=True, check=False)
            for it in (call.stdin, call.stdin[:-1])
        )
    assert (whole.returncode, whole.stdout) == (0, b"one\ntwo")
    assert (cut.returncode, cut.stdout) == (1, b"")


def test_a_refused_login_says_what_to_try(site, sshd):
    site.environment(
        kind="helper",
        command="true",
        ssh=sshd | {"options": [*sshd["options"], "-o", "PubkeyAuthentication=no"]},
    )
    said = site.widget("show", code=2)
    assert "Permission denied" in said["error"] and "`ssh widgets`" in said["remedy"]
