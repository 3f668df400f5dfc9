import json
import subprocess
import sys

import pytest

from apex_refinery.common.errors import ApexError
from apex_refinery.engine.case_formats.reader import case_file_problems
from apex_refinery.engine.cases.case import Case, Selector, set_hash, split, user_turn
from apex_refinery.engine.cases.discovery import case_files
from apex_refinery.engine.check_types import patterns
from apex_refinery.engine.check_types.table import should_trigger
from apex_refinery.engine.values import to_json
from case_files import read_cases


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent="\t")
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / next(iter(files))


def checks(case):
    return [(check.name, check.value) for check in case.checks]


def test_own_format_survives_json(tmp_path):
    text = """
- id: 7
  role: regression
  conversation: [hello, {role: assistant, content: hi}, again]
  files: [logo.png]
  should_trigger: false
  assert: [{type: not-contains, value: "x", select: {path: a.0}, weight: 2}]
"""
    [case] = read_cases(write(tmp_path, {"cases.yaml": text, "logo.png": b"\x89\0\r\n"}))
    assert (case.id, case.role, case.prompt, should_trigger(case)) == ("7", "regression", "again", False)
    assert case.files == {"logo.png": b"\x89\0\r\n"}
    assert case.checks[0].select == Selector(path="a.0")
    assert Case.from_json(json.loads(json.dumps(to_json(case)))) == case


def test_both_dialects_of_evals(tmp_path):
    objects = [{"name": "n", "description": "Is short"}, {"type": "not_contains", "value": "TODO"}, "Is kind"]
    evals = [
        {"id": 1, "prompt": "a", "files": ["evals/files/in.txt"], "expectations": ["Has a title"]},
        {"id": 2, "prompt": "b", "assertions": objects},
        {"id": 3, "prompt": "c", "expected_output": "A table"},
    ]
    path = write(tmp_path, {"evals/evals.json": {"evals": evals}, "evals/files/in.txt": "x\r\n"})
    first, second, third = read_cases(path)
    assert (checks(first), first.files) == ([("llm-rubric", "Has a title")], {"evals/files/in.txt": b"x\n"})
    assert checks(second) == [("llm-rubric", "Is short"), ("not-contains", "TODO"), ("llm-rubric", "Is kind")]
    assert "A table" in third.checks[0].value


def test_a_skill_finds_its_own_cases_and_its_share_of_the_plugins(tmp_path):
    evals = [{"id": n, "skill": name, "prompt": name, "expectations": ["x"]} for n, name in enumerate("ab")]
    files = {"evals/evals.json": {"evals": evals}, "skills/a/SKILL.md": "", "skills/b/SKILL.md": ""}
    files["skills/a/tests/routing.json"] = {"should_trigger": ["yes"], "should_not_trigger": ["no"]}
    files["skills/a/evals/one/prompt.md"] = "folder"
    write(tmp_path, files)
    cases = [
        it for path in case_files(tmp_path, "skills/a/", "a") for it in read_cases(path, skill="plugin:a")
    ]
    assert [case.prompt for case in cases] == ["yes", "no", "folder", "a"]


def test_both_forms_of_trigger_set_are_the_same_set(tmp_path):
    rows = [{"query": "no", "should_trigger": False}, {"query": "yes", "should_trigger": True}]
    listed = read_cases(write(tmp_path, {"a.json": rows}))
    sided = read_cases(write(tmp_path, {"b.json": {"should_trigger": ["yes"], "should_not_trigger": ["no"]}}))
    assert [should_trigger(case) for case in listed] == [False, True]
    assert set_hash(listed) == set_hash(sided) != set_hash(listed[:1])


def test_plugin_eval_folder(tmp_path):
    graders = {
        "a": "type: regex\npattern: '^FAIL'\nflags: m\nmatch: not_contains\ntarget: {source: file, path: o.txt}",
        "b": "type: llm\nweight: 3",
        "c": "type: tool_used\ntool: Skill\ninput_match: demo",
        "d": "type: tool_order\nbefore: Read\nafter: {tool: Edit, input_match: x}",
        "e": "type: file_exists\npath: '*.md'",
    }
    files = {
        f"evals/one/graders/{name}.md": f"---\n{text}\n---\nIs kind.\n" for name, text in graders.items()
    }
    files["evals/one/case.yaml"] = 'schema_version: "1.1"\nname: first\nexecution: {prompt: Go, max_turns: 3}'
    write(tmp_path, files)
    [case] = read_cases(tmp_path / "evals")
    assert (case.id, case.prompt, case.agent["max_turns"]) == ("first", "Go", 3)
    assert checks(case)[:3] == [("not-regex", "^FAIL"), ("llm-rubric", "Is kind."), ("tool-used", "Skill")]
    assert [check.needs_skill for check in case.checks] == [False, False, True, False, False]
    assert case.checks[0].select == Selector("o.txt")
    grader = write(tmp_path, {"evals/one/graders/f.md": "---\nweight: 1\ntype: custom\n---\n"})
    [problem] = case_file_problems(tmp_path / "evals/one/case.yaml")
    assert (problem.path, problem.line, problem.unsupported) == (grader, 3, True)


def test_promptfoo_configuration_with_csv(tmp_path):
    config = """
prompts: ["Say {{ word }}{% if loud %}!{% endif %}"]
providers: [echo]
defaultTest: {assert: [{type: icontains, value: "{{word}}"}]}
tests:
  - {vars: {word: [a, "{{ b }}"], loud: true}, threshold: 0.5}
  - file://more.csv
"""
    rows = '\ufeffword,__expected1,__expected2,__description\r\nc,"contains-any: x, y",latency(50),Third\r\n\r\nd,Note: d,,\r\n'
    a, b, c, d = read_cases(write(tmp_path, {"promptfooconfig.yaml": config, "more.csv": rows}))
    assert [case.prompt for case in (a, b, c, d)] == ["Say a!", "Say {{ b }}!", "Say c", "Say d"]
    assert checks(c) == [("icontains", "c"), ("contains-any", ["x", "y"]), ("latency", 50)]
    assert (checks(d)[1], a.threshold, c.description) == (("equals", "Note: d"), 0.5, "Third")


@pytest.mark.parametrize(
    ("name", "text", "line", "says", "unsupported"),
    [
        (
            "c.yaml",
            "- vars: {q: a}\n  assert:\n    - type: webhook\n      value: x",
            3,
            "webhook",
            True,
        ),
        ("c.yaml", "- vars: {q: a}\n  options: {transform: x}", 2, "transform", True),
        ("c.yaml", "prompts: ['{{ gone }}']\ntests:\n  - vars: {q: a}", 3, "gone", True),
        ("c.csv", "q,__expected\na,b\nc,bleu(0.8):d", 3, "bleu", True),
        ("c.csv", "q,__expected\na,b,c", 2, "3 cells", False),
        ("c.yaml", "- prompt: a\n  asert: []", 2, "asert", False),
        ("c.yaml", "- prompt: a\n  assert: [{type: regex, value: '('}]", 2, "regular expression", False),
        ("c.yaml", "- prompt: a\n  assert: [{type: contains, value: 1.10}]", 2, "quotes", False),
        ("c.yaml", "- prompt: a\n  assert: [{type: contains, value: ''}]", 2, "expected text", False),
        ("c.yaml", "- prompt: a\n  files: {../x: y}", 2, "outside", False),
        ("c.yaml", "- vars: {q: 'file://../secret.txt'}", 1, "outside", False),
        ("c.yaml", "- {id: a, prompt: x}\n- {id: a, prompt: y}", None, "2 times", False),
        ("c.yaml", "[]", None, "no cases", False),
        ("c.json", '{\n\t"evals": [\n\t\t{"id": 1}\n\t]\n}', 3, "prompt", False),
        ("c.json", '[{"query": "a",\n"should_trigger": "no"}]', 2, "true or false", False),
        ("c.json", '{"should_trigger": [],\n}', 2, "invalid JSON", False),
    ],
)
def test_problems_are_named_with_their_line(tmp_path, name, text, line, says, unsupported):
    (tmp_path / "secret.txt").write_text("x")
    with pytest.raises(ApexError) as raised:
        read_cases(write(tmp_path / "cases", {name: text}))
    problem = raised.value
    assert (problem.line, problem.unsupported) == (line, unsupported)
    assert says in problem.reason


def test_a_held_out_case_can_never_be_tuned_on():
    cases = [Case(f"c{n}", user_turn(f"prompt {n}")) for n in range(200)]
    tuning, held_out = split(cases)
    assert 60 < len(held_out) < 100
    assert len(tuning) + len(held_out) == 200
    renamed_and_grown = [case.replace(id=f"x{case.id}") for case in held_out] + list(tuning[:5])
    assert split(renamed_and_grown).tuning == tuning[:5]
    assert split([case.replace(role="regression") for case in cases]).held_out == ()


@pytest.mark.parametrize(
    ("pattern", "flags", "text", "expected"),
    [
        ("a$", "", "a\n", False),
        ("a$", "m", "a\nb", True),
        (r"\d|[\w]", "", "\u0663", False),
        (r"(?<x>a)[^]\k<x>[$]", "", "a\na$", True),
        (r"(?<=a+)É", "i", "aaé", True),
    ],
)
def test_patterns_mean_what_they_do_in_javascript(pattern, flags, text, expected):
    assert patterns.matches(pattern, text, flags) is expected


def test_lint_and_check_load_nothing_costly():
    code = "import sys, apex_refinery.engine.case_formats.reader, apex_refinery.engine.verdicts.verdict; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not set(loaded.split()) & {"aiohttp", "asyncio", "jinja2", "jsonschema", "numpy", "regex", "scipy"}


def promptfoo_case(folder, prompt="{{q}}", files=None, **test):
    test = {"vars": {"q": "Hi"}, "assert": [{"type": "contains", "value": "x"}]} | test
    config = {"prompts": [prompt], "defaultTest": {"assert": [{"type": "is-json"}]}, "tests": [test]}
    return read_cases(write(folder, {"promptfooconfig.json": config, **(files or {})}))


@pytest.mark.parametrize(
    ("value", "items"),
    [
        ('"a, b" , c,, " d"', ["a, b", "c", " d"]),
        (r'"say \"hi\"", "x""y", 5" nail', ['say "hi"', 'x"y', '5" nail']),
        (["file://word.txt", "b"], ["a", "b"]),
    ],
)
def test_promptfoo_lists(tmp_path, value, items):
    test = {"assert": [{"type": "contains-any", "value": value}], "options": {"disableDefaultAsserts": True}}
    [case] = promptfoo_case(tmp_path, files={"word.txt": "a\n"}, **test)
    assert checks(case) == [("contains-any", items)]


def test_promptfoo_variables_name_each_other_and_lose_a_last_line_break(tmp_path):
    variables = {
        "q": "Greet {{ who }}{{ none }} {{ q }}\n",
        "who": "{{ name }}",
        "name": "Ada\n",
        "none": None,
    }
    [case] = promptfoo_case(tmp_path, "<{{q}}>{% if q %}!{% endif %}\n", vars=variables)
    assert case.prompt == "<Greet Ada {{ q }}>!\n"
    doubling = {f"v{n}": f"{{{{v{n + 1}}}}}" * 2 for n in range(40)} | {"v40": "x" * 9999, "q": "Hi"}
    with pytest.raises(ApexError, match="name each other too often"):
        promptfoo_case(tmp_path, vars=doubling)


@pytest.mark.parametrize(
    "prompt",
    [
        "- role: system\n  content: Be brief.\n- role: user\n  content: {{ q }}",
        '[{% if q %}{"role": "system", "content": "Be brief."},{% endif %} {"role": "user", "content": {{ q | dump }} }]',
    ],
)
def test_promptfoo_chat_prompts(tmp_path, prompt):
    [case] = promptfoo_case(tmp_path, prompt)
    assert [it.as_tuple() for it in case.turns] == [("system", "Be brief."), ("user", "Hi")]


def test_promptfoo_prompts_are_parted_with_any_line_ending(tmp_path):
    cases = promptfoo_case(tmp_path, "file://p.txt", {"p.txt": "One\r\n--- \r\nTwo\r\n"})
    assert [case.prompt for case in cases] == ["One", "Two"]


@pytest.mark.parametrize("spelled", ["12:30", "02134", "007", "+44", "0xFF", "42"])
@pytest.mark.parametrize("anchor", ["", "&a "])
def test_an_unquoted_number_keeps_its_spelling(tmp_path, spelled, anchor):
    text = f"- id: a\n  prompt: p\n  assert:\n  - type: contains\n    value: {anchor}{spelled}\n"
    [case] = read_cases(write(tmp_path, {"cases.yaml": text}))
    assert checks(case) == [("contains", spelled)]
