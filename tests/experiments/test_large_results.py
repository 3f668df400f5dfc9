"""A result always fits in a record, or nothing is filed."""

import pytest
import yaml

from apex_refinery.changes import case_sets, cases
from apex_refinery.common import flow, limits

CASES = 40


@pytest.fixture
def wordy(lab):
    checks = [{"type": "not-contains", "value": f"word {n} " * 8} for n in range(10)]
    checks.append({"type": "starts-with", "value": "fix: "})
    cases = [{"id": f"c{n}", "prompt": f"Fix bug {n} " * 15, "assert": checks} for n in range(CASES)]
    lab.repo.write("lab/cases.yaml", yaml.safe_dump(cases))
    return lab


@pytest.mark.parametrize(
    ("limit", "warning", "checks"), [(40_000, "only their failed checks", 1), (24_000, "no prompts", 0)]
)
def test_a_large_result_keeps_less_and_the_same_verdict(wordy, monkeypatch, limit, warning, checks):
    monkeypatch.setattr(limits, "RECORD_BYTES", limit)
    result = wordy.run()
    record = yaml.safe_load((wordy.repo.root / result["path"]).read_bytes())
    assert (record["winner"], record["variants"]["B"]["passed"]) == ("B", CASES)
    assert warning in record["warnings"][-1]
    assert {len(trial["checks"]) for trial in record["trials"] if trial["variant"] == "A"} == {checks}
    assert wordy.ask("report")["winner"] == "B"
    assert wordy.repo.findings() == []


def test_a_result_that_cannot_fit_is_not_filed(wordy, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 12_000)
    assert "too large for a record" in wordy.run(code=1)["error"]
    assert wordy.repo.findings() == []


def test_too_many_trials_are_refused_before_any_is_played(lab, monkeypatch):
    monkeypatch.setattr(limits, "TRIALS_PER_EXPERIMENT", 15)
    assert "16 trials" in lab.run(code=2)["error"]
    assert lab.server.requests == []


def test_many_rows_share_their_words():
    rows = [{"status": "passed", "round": n, "usage": {"cost": None}} for n in range(20_000)]
    first, *_, last = read = flow.load_with_rows("id: x\n" + flow.rows("trials", rows))["trials"]
    assert read == rows
    assert first["status"] is last["status"]


def test_an_import_reads_each_recorded_case_once(lab, monkeypatch):
    lab.repo.apex("cases", "import", "commit-message", "lab/cases.yaml")
    lab.write_cases(9)
    real, calls = case_sets.on_record, []
    for module in (case_sets, cases):
        monkeypatch.setattr(module, "on_record", lambda *given: calls.append(given) or real(*given))
    assert (
        lab.repo.apex("cases", "import", "commit-message", "lab/cases.yaml", "--json").json["unchanged"] == 8
    )
    assert len(calls) == 1
