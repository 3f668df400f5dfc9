"""One test for each kind of crash that fuzz/run.py has found."""

import pytest

from apex_refinery.trials.cases.reading import case_file_problem

LONG_NUMBER = "0x" + "f" * 4000


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cases.yaml", "- prompt: Go\n  assert: [{type: equals, value: {a: NUMBER}}]\n"),
        ("cases.yaml", "- prompt: Go\n  id: !!int NUMBER\n"),
        ("case.yaml", "execution: {prompt: Go}\nname: NUMBER\n"),
    ],
)
def test_a_number_too_long_to_print_is_refused_at_its_line(tmp_path, name, text):
    (tmp_path / name).write_text(text.replace("NUMBER", LONG_NUMBER))
    problem = case_file_problem(tmp_path / name)
    assert (problem.line, problem.reason) == (2, "invalid YAML: a number is too long")
