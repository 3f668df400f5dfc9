"""What a command reads, parses and imports, counted."""

import gc
import subprocess
import sys
import time

from apex_refinery.common import yaml_io
from apex_refinery.repository import cache, transaction
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.records import Records
from apex_refinery.repository.subjects.sources import WorkingFiles
from apex_refinery.repository.views import stamp
from support import LEDGER, MEMORY


def spy(monkeypatch, module, name):
    real, calls = getattr(module, name), []
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or real(*given))
    return calls


def test_a_check_with_no_cache_gives_no_plain_record_to_the_yaml_parser(repo, monkeypatch):
    repo.propose()
    for path in repo.glob(".git/apex/cache/*"):
        (repo.root / path).unlink()
    parsed = spy(monkeypatch, yaml_io, "_load_with_pyyaml")
    assert repo.findings() == []
    assert parsed
    assert not [text for (text,) in parsed if text.startswith("schema_version: 1\nid: ")]


def test_a_filing_reads_only_the_views_that_it_extends(repo, monkeypatch):
    repo.propose("First", target="farewell")
    repo.propose("Second")
    time.sleep(0.05)
    monkeypatch.setattr(cache, "_COARSEST_TICK_NS", 30_000_000)
    repo.apex("check")
    read, hashed = spy(monkeypatch, stamp, "present_text"), spy(monkeypatch, stamp, "file_hash")
    repo.apex("check")
    assert read == hashed == []
    written = repo.propose("Third")["views"]
    assert f"{MEMORY}/farewell.md" not in written
    assert sorted(path for _, path in read) == sorted(written)
    assert hashed == []


def test_a_row_that_is_written_while_the_views_are_extended_is_kept(repo, monkeypatch):
    repo.propose("First")
    extend = stamp._extended
    monkeypatch.setattr(
        stamp, "_extended", lambda *given: [repo.append(LEDGER, "- {summary: By hand}\n"), extend(*given)][1]
    )
    repo.propose("Second")
    assert "By hand" in (repo.root / LEDGER).read_text()
    assert repo.findings() == []


def test_git_holds_a_large_view_before_it_is_written(repo, monkeypatch):
    monkeypatch.setattr(transaction, "_WORTH_A_PROCESS", 1)
    write, held = transaction._write_views, []
    listing = ("cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
    monkeypatch.setattr(
        transaction, "_write_views", lambda *it: (held.append(repo.git(*listing)), write(*it))
    )
    repo.propose()
    assert repo.git("rev-parse", f"HEAD:{LEDGER}").strip() in held[0]
    assert repo.findings() == []


def test_one_large_file_among_many_is_read_once(repo, monkeypatch):
    monkeypatch.setattr(cache, "_COARSEST_TICK_NS", -(10**10))
    worktree, read, paths = Worktree.containing(repo.root), [], [f"many/{n}" for n in range(600)]

    def read_all():
        files = cache.FileCache(worktree, "test", read.append)
        for path in paths:
            files.get(path)
        files.save()

    for path in paths:
        repo.write(path, "")
    read_all()
    repo.write(paths[0], "x" * 100_000)
    read_all()
    read_all()
    assert read == [*paths, paths[0]]


def test_a_command_lets_go_of_the_repository_without_the_collector(repo):
    """A server would otherwise hold one copy of the records for each of its last requests."""
    gc.collect()
    gc.disable()
    try:
        before = held()
        filled = ("--evidence", "--root-cause", "--patch-summary", "--no-regression-test", "--verify")
        id = repo.propose("No name", "--append", "Use it.", *(f"{flag}=x" for flag in filled))["id"]
        for command in (f"approve {id} --yes", f"promote {id}", "why greet", "check --base HEAD~2", "status"):
            repo.apex(*command.split())
            assert held() == before, command
    finally:
        gc.enable()


def held():
    return sum(type(it) in (Records, WorkingFiles) for it in gc.get_objects())


def test_check_can_start_git_before_it_loads_the_gates():
    script = "import sys, apex_refinery.cli.check; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"yaml", "apex_refinery.repository.workspace"}.intersection(loaded.split())
