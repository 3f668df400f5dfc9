"""Kept branches whose results hold the fields that came after the first release."""

import lzma
import subprocess

from stored import archive
from support import Repo


def restored(name, tmp_path):
    repo, history = Repo(tmp_path), (archive.FIXTURES / f"{name}.fast-import.xz").read_bytes()
    repo.git("init", "-q", "-b", "b")
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=tmp_path, input=lzma.decompress(history), check=True
    )
    repo.git("reset", "-q", "--hard")
    return repo


def test_case_hashes_scripts_and_an_earlier_run_that_was_reset_away(tmp_path):
    repo = restored("evidence", tmp_path)
    assert [it for it in repo.findings("--base", "main") if it["severity"] == "error"] == []
    assert [it["status"] for it in repo.ledger() if it["action"] == "record"] == ["fixed"]
    summary = repo.apex("why", "alpha", "--json").json["chain"][0]["summary"]
    assert (summary["run"]["verdict"], summary["run"]["coverage"]["ran"]) == ("fixed", 2)
    assert [(it["verdict"], it["is_on_record"]) for it in summary["other_runs"]] == [("inconclusive", False)]


def test_an_early_stop_a_variants_own_selector_and_partial_usage(tmp_path):
    repo = restored("stopped-early", tmp_path)
    assert [it for it in repo.findings("--base", "main") if it["severity"] == "error"] == []
    record = repo.load(*repo.glob("13_skills/**/EXP-*.yaml"))
    assert record["variants"]["C"]["selector"] and record["trials"][0]["usage_is_partial"]
    report = repo.apex("experiment", "report", record["id"], "--json").json
    assert (report["verdict"], report["winner"], report["stopping"]) == ("better", "B", "early")
    assert report["trials"] < report["most_trials"] == 165


def test_a_test_for_harm_a_join_and_a_proven_deletion(tmp_path):
    repo = restored("proven", tmp_path)
    assert [it for it in repo.findings("--base", "main") if it["severity"] == "error"] == []
    newest = (repo.apex("why", it, "--json").json["chain"][0] for it in ("alpha", "beta"))
    assert [it["summary"]["run"]["verdict"] for it in newest] == ["fixed", "no-harm"]
