"""Where a library or program behaves otherwise than its plain use suggests."""

import os
import shutil
import subprocess
import sys
import zlib
from random import Random

import anyio
import anyio.to_thread
import pytest
from filelock import FileLock
from mcp.client import Client
from pre_commit.clientlib import load_manifest

from apex_refinery.cli import questions
from apex_refinery.cli.render import tables
from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.failures.memory.local import LocalMemory, MemoryNote, remember
from apex_refinery.mcp import server
from apex_refinery.processes.expressions.source import ExpressionSource
from apex_refinery.processes.model.faults import ProcessStuck
from apex_refinery.processes.model.graph import Element, Flow, Graph
from apex_refinery.processes.play.trial_data import TrialData
from apex_refinery.processes.play.walk import Walk, WalkSetup
from apex_refinery.repository import templates
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.history import History
from apex_refinery.repository.policy import signatures
from apex_refinery.repository.record_types import Approval, SubjectRef
from case_files import read_cases
from support import PROJECT

APPROVAL = Approval(SubjectRef("skill", "x"), "edit", None, signature="x")
GREEDY = {
    "{{ 'a' * 10 ** 12 }}": "limit",
    "{{ 9 ** (9 ** 9) }}": "too large",
    "{% for a in range(999) %}{% for b in 'x' * 999 %}{% endfor %}{% endfor %}": "limit",
    "{% macro m(n) %}{{ n and m(n - 1) ~ m(n - 1) and '' }}{% endmacro %}{{ m(40) }}": "limit",
    "{% set n = namespace(a='a') %}{% for _ in range(20) %}{% set n.a = n.a ~ n.a %}{% endfor %}": "limit",
    "{% set n = namespace(a='a') %}{% for _ in range(20) %}{% set n.a = n.a + n.a %}{% endfor %}": "limit",
    "{% set a %}{% for _ in range(200) %}{{ 'a' * 999 }}{% endfor %}{% endset %}": "limit",
    "{% for a in 'a' %}" * 25 + "{% endfor %}" * 25: "nested",
    "{{ [1] | dictsort }}": "items",
}


@pytest.mark.parametrize(("source", "reason"), GREEDY.items())
def test_a_greedy_or_broken_template_is_refused(source, reason, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TEMPLATE_STEPS", 2_000)
    monkeypatch.setattr(limits, "RECORD_BYTES", 100_000)
    with pytest.raises(ApexError, match=reason):
        templates.render("a.txt.j2", source, {})
    cases = tmp_path / "promptfooconfig.yaml"
    cases.write_text(f'prompts: ["{source}"]\ntests: [{{assert: [{{type: contains, value: a}}]}}]\n')
    with pytest.raises(ApexError, match=reason):
        read_cases(cases)


def test_each_rendering_has_its_own_steps(monkeypatch):
    monkeypatch.setattr(limits, "TEMPLATE_STEPS", 3)
    source = "{% for it in 'abc' %}{{ (it * 2) ~ (loop.length + 2 ** 2) }}{% endfor %}"
    assert [templates.render("a.txt.j2", source, {}) for _ in range(2)] == ["aa7bb7cc7\n"] * 2


def test_a_long_path_through_a_process_is_not_taken_for_its_end():
    gateways = [Element(f"g{n}", "exclusiveGateway") for n in range(60)]
    row = [Element("start", "startEvent"), Element("task", "task"), *gateways]
    flows = [Flow(f"f{n}", it.id, row[n + 1].id) for n, it in enumerate(row[:-1])]
    flows += [Flow("out", "g59", "end", condition="done"), Flow("back", "g59", "task")]
    elements = {it.id: it for it in (*row, Element("end", "endEvent"))}
    graph = Graph(elements, tuple(flows), expressions={"out": ExpressionSource("done")})
    walk = Walk(graph, TrialData(graph, {}, {"done": False}), WalkSetup(frozenset({"task"}), {}, (), {}))
    with pytest.raises(ProcessStuck, match="a path of 500 elements"):
        for _ in range(limits.PROCESS_VISITS):
            walk.finish(*walk.advance(), {})


def test_a_lock_that_stays_held_is_not_blamed_on_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LOCK_WAIT_SECONDS", 0)
    place = LocalMemory(tmp_path, tmp_path / ".apex", None)
    with FileLock(place.folder("memory") / "lock"), pytest.raises(ApexError, match="Another apex command"):
        remember(place, MemoryNote("a", "lesson", "", None, {}))


def test_a_piped_table_is_whole_even_with_forced_colour(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    tables.print_table([{"summary": "x" * 999}], ["summary"])
    assert "x" * 999 in capsys.readouterr().out


def test_closed_input_is_no_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert not questions.agrees("Go on?")


def test_history_needs_no_working_gitpython(repo):
    program = (
        "from pathlib import Path; from apex_refinery.repository.history import History, Worktree;"
        "print(History(Worktree.containing(Path.cwd())).text('HEAD', 'apex.yaml'))"
    )
    environment = os.environ | {"GIT_PYTHON_GIT_EXECUTABLE": str(repo.root / "absent")}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=repo.root, env=environment)
    assert repo.read("apex.yaml").splitlines()[0] in printed.decode()


def test_half_a_blob_is_not_taken_for_the_whole(repo):
    data, id = Random(0).randbytes(200_000), "ab" * 20
    stored = repo.root / ".git/objects" / id[:2] / id[2:]
    stored.parent.mkdir(exist_ok=True)
    stored.write_bytes(zlib.compress(b"blob 200000\0" + data)[:100_000])
    with pytest.raises(ApexError):
        History(Worktree.containing(repo.root)).read(id)


@pytest.fixture
def keygen(tmp_path, monkeypatch):
    if sys.platform == "win32":
        pytest.skip("needs a shell script on PATH")

    def acting(script):
        (tmp_path / "ssh-keygen").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "ssh-keygen").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    return acting


@pytest.mark.parametrize(
    ("script", "reason"),
    [("echo 'usage: ssh-keygen [-q]' >&2; exit 1", "too old"), ("kill -9 $$", "was stopped")],
)
def test_a_failing_ssh_keygen_is_not_a_forged_approval(keygen, script, reason):
    keygen(script)
    with pytest.raises(ApexError, match=reason):
        signatures.is_intact(APPROVAL)


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs OpenSSH")
def test_gits_key_signs_from_any_folder_and_with_any_line_ends(repo, keygen):
    real = shutil.which("ssh-keygen")
    subprocess.run([real, "-q", "-t", "ed25519", "-N", "", "-f", repo.root / "key"], check=True)
    repo.git("config", "gpg.format", "ssh")
    repo.git("config", "user.signingKey", "key")
    keygen(
        f"""[ $2 = sign ] || exec "{real}" "$@"\n"{real}" -Y sign -n $4 -f "$6" <"$7" | awk '{{printf "%s\\r\\n", $0}}' >"$7.sig" """
    )
    key = signatures.configured_key(Worktree.containing(repo.root))
    signed = APPROVAL.replace(signature=signatures.sign(APPROVAL, key))
    line = (repo.root / "key.pub").read_text()
    assert signatures.is_allowed(signed, "a@example.com", f"a@example.com {line}")
    assert not signatures.is_allowed(signed, "a@example.com", f'a@example.com valid-before="20200101" {line}')


@pytest.mark.skipif(not shutil.which("ssh-keygen") or os.name == "nt", reason="needs OpenSSH and a shell")
def test_gits_signing_program_signs_with_a_key_that_only_it_holds(repo):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", repo.root / "vault"], check=True)
    repo.write("bin/signer", f'#!/bin/sh\nexec ssh-keygen -Y sign -n "$4" -f "{repo.root}/vault" "$7"\n')
    repo.git("config", "gpg.ssh.program", "bin/signer")
    key, program = repo.read("vault.pub"), signatures.configured_program(Worktree.containing(repo.root))
    with pytest.raises(ApexError, match=r"gpg\.ssh\.program"):
        signatures.sign(APPROVAL, key, program)
    (repo.root / "bin/signer").chmod(0o755)
    assert signatures.is_intact(APPROVAL.replace(signature=signatures.sign(APPROVAL, key, program)))


def test_a_tool_takes_none_of_the_threads_that_carry_messages(tmp_path, monkeypatch):
    async def call():
        shared = anyio.to_thread.current_default_thread_limiter()
        monkeypatch.setattr(server, "answer", lambda *_: (str(shared.borrowed_tokens), None))
        async with Client(server._server(tmp_path)) as client:
            return await client.call_tool("get_context", {})

    assert anyio.run(call).content[0].text == "0"


def test_the_pre_commit_hooks_stay_out_of_checkouts_and_messages():
    stages = {it for hook in load_manifest(str(PROJECT / ".pre-commit-hooks.yaml")) for it in hook["stages"]}
    assert stages == {"pre-commit", "pre-merge-commit", "pre-push", "manual"}
