"""A kept branch whose result holds case hashes, scripts and an earlier run that was reset away."""

import lzma
import subprocess

from stored import archive
from support import Repo


def test_its_evidence_still_counts_and_is_described(tmp_path):
    repo, history = Repo(tmp_path), (archive.FIXTURES / "evidence.fast-import.xz").read_bytes()
    repo.git("init", "-q", "-b", "b")
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=tmp_path, input=lzma.decompress(history), check=True
    )
    repo.git("reset", "-q", "--hard")

    assert [it for it in repo.findings("--base", "main") if it["severity"] == "error"] == []
    assert [it["status"] for it in repo.ledger() if it["action"] == "record"] == ["fixed"]
    summary = repo.apex("why", "alpha", "--json").json["chain"][0]["summary"]
    assert (summary["run"]["verdict"], summary["run"]["coverage"]["ran"]) == ("fixed", 2)
    assert [(it["verdict"], it["is_on_record"]) for it in summary["other_runs"]] == [("inconclusive", False)]
