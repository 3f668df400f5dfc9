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


def test_a_file_of_too_many_values_or_too_deep_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CASE_YAML_NODES", 50)
    (tmp_path / "cases.yaml").write_text("- prompt: Go\n" * 20)
    (tmp_path / "deep.json").write_text(f'{{"providers": ["a"], "tests": {"[" * 700}{"]" * 700}}}')
    assert "more than 50 values" in read_entries(tmp_path / "cases.yaml")[0].why_not
    assert "nested too deeply" in read_entries(tmp_path / "deep.json")[0].why_not


def test_the_limits_hold_over_all_of_a_skills_case_folders(repo, monkeypatch):
    monkeypatch.setattr(limits, "CASES_PER_SET", 2)
    for number in range(3):
        repo.write(f"skills/greet/evals/c{number}/prompt.md", "Go\n")
    said = repo.apex("cases", "list", "greet", code=None)
    assert "before it, it holds more than 2 cases" in said.out + said.err
