"""Small files that expand to vast sets. benchmarks/limits.py tries them at the real limits."""

import json

import pytest

from apex_refinery.common import limits, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.engine.case_formats.reader import read_entries

WORDS = [f"w{it}" for it in range(5000)]
PROMPTFOO = {"providers": ["echo"], "prompts": ["{{a}}"]}
REFERENCES = {f"l{it}": [{"$ref": f"#/l{it + 1}"}] * 1000 for it in range(3)} | {"l3": WORDS}


@pytest.mark.parametrize(
    ("suite", "reason"),
    [
        ([{"prompt": it, "files": ["in.txt"]} for it in WORDS], "pass 1,000,000 bytes"),
        (PROMPTFOO | {"tests": [{"vars": {"a": ["file://in.txt"] * 5000}}]}, "pass 1,000,000 bytes"),
        (PROMPTFOO | {"tests": [{"vars": {"a": "file://in.txt", "b": WORDS[:50]}}]}, "pass 1,000,000 bytes"),
        (PROMPTFOO | {"prompts": WORDS[:50], "scenarios": [{"config": [{}] * 5000}]}, "more than 100 cases"),
        (
            PROMPTFOO | {"prompts": ["{{a}}" * 700], "tests": [{"vars": {"a": "file://in.txt"}}]},
            "fill a template",
        ),
        (PROMPTFOO | REFERENCES, "`$ref` keys expand"),
    ],
)
def test_the_whole_set_is_left_out_with_the_limit(tmp_path, monkeypatch, suite, reason):
    monkeypatch.setattr(limits, "CASE_SET_BYTES", 1_000_000)
    monkeypatch.setattr(limits, "CASES_PER_SET", 100)
    (tmp_path / "in.txt").write_text("a" * 100_000)
    (tmp_path / "suite.json").write_text(json.dumps(suite))
    [entry] = read_entries(tmp_path / "suite.json")
    assert reason in entry.why_not and entry.remedy


def test_a_long_text_counts_for_more_among_aliases():
    def repeated(times):
        return yaml_io.load(f"a: &a {'x' * 99_000}\nb: [{'*a,' * times}]")

    assert len(repeated(1000)["b"]) == 1000
    with pytest.raises(Unreadable, match="aliases expand"):
        repeated(1001)
