import os
import time

import pytest

from apex_refinery.repository import cache
from apex_refinery.repository.documents import Document
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.subjects import sources
from support import GREET, SKILLS, posix_only


@pytest.fixture
def settled(repo, monkeypatch):
    """A warm cache, without the wait for files to grow old enough to be remembered."""
    filed = repo.propose()
    time.sleep(0.05)
    monkeypatch.setattr(cache, "_COARSEST_TICK_NS", 30_000_000)
    assert repo.findings() == []
    return filed


def test_a_warm_check_reads_no_skill(repo, settled, monkeypatch):
    monkeypatch.setattr(sources, "file_hash", None)
    assert repo.apex("check", "--json").json == {"skills": len(SKILLS), "findings": []}


@posix_only
def test_a_same_size_edit_that_restores_its_times_is_seen(repo, settled):
    for path, old, new in ((GREET, "One.", "Uno."), (settled["path"], "the name", "his name")):
        before = os.stat(repo.root / path)
        repo.replace(path, old, new)
        os.utime(repo.root / path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert {"drift-edited", "evidence-mismatch"} <= repo.rules()


def test_same_size_edits_inside_one_clock_tick_are_seen(repo, monkeypatch):
    """On a file system whose clock has not moved, every time that stat reports stays the same."""
    real, frozen = os.lstat, os.lstat(repo.root / GREET)
    monkeypatch.setattr(
        os, "lstat", lambda path, **more: frozen if str(path).endswith(GREET) else real(path, **more)
    )
    utime, now = os.utime, (frozen.st_ctime_ns + 1_000_000,) * 2
    monkeypatch.setattr(os, "utime", lambda path: utime(path, ns=now))
    for _ in range(2):
        assert repo.findings() == []
        repo.replace(GREET, "One.", "Uno.")
        assert repo.rules() == {"drift-edited"}
        repo.replace(GREET, "Uno.", "One.")


def test_a_changed_schema_revalidates_unchanged_records(repo, settled):
    repo.replace("26_schemas/records/proposal.schema.json", '"mistake", "review"', '"review"')
    assert "schema-record" in repo.rules()


@pytest.mark.parametrize(
    "damage", [lambda data: data[:20], lambda data: data[:-9] + b"0" * 9, lambda data: b""]
)
def test_a_damaged_cache_changes_no_result(repo, settled, damage):
    caches = repo.glob(".git/apex/cache/*")
    assert len(caches) > 3
    for path in caches:
        repo.write(path, damage((repo.root / path).read_bytes()))
    assert repo.findings() == []


def test_a_result_that_cannot_be_stored_is_computed_again(repo, settled):
    paths, read = [GREET, settled["path"]], []

    def describe(path):
        read.append(path)
        return Document("not UTF-8: \udcff" if path == GREET else "plain")

    for _ in range(2):
        files = cache.StructCache(Worktree.containing(repo.root), "test", describe, Document)
        assert [files.get(path).id for path in paths] == ["not UTF-8: \udcff", "plain"]
        files.save()
    assert read == [*paths, GREET]


def test_a_change_of_code_at_any_depth_ends_the_cached_results(tmp_path, monkeypatch):
    for package in cache._COMPUTING:
        (tmp_path / package / "inner").mkdir(parents=True)
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "repository/cache.py"))
    before = cache._code_stamp.__wrapped__()
    (tmp_path / "repository/inner/module.py").touch()
    assert cache._code_stamp.__wrapped__() != before
