"""Other tools' suites: each is read, and then graded against replies that should pass and fail."""

import asyncio
import json
import os
import shutil

import pytest

from apex_refinery.engine.case_formats.reader import read_entries
from apex_refinery.engine.cases.case import WHOLE_OUTPUT, Case, CaseNote, LeftOutCase, set_hash
from apex_refinery.engine.cases.discovery import case_files, case_material
from apex_refinery.engine.cases.setup import CaseSetup
from apex_refinery.engine.check_types.interface import CheckInput
from apex_refinery.engine.check_types.table import rubrics_of, should_trigger, type_of
from apex_refinery.engine.errors import InfrastructureError
from apex_refinery.engine.runners.interface import ToolCall, TrialReply, Variant
from apex_refinery.engine.sandbox.launcher import Launcher
from apex_refinery.engine.sandbox.policy import SideEffects
from apex_refinery.engine.trial import Usage
from case_files import read_cases

from .test_cases import checks, promptfoo_case, write

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="JavaScript assertions need Node.js")
needs_shell = pytest.mark.skipif(not shutil.which("sh"), reason="These commands need a shell")


def failing(case, output="", files=None, calls=(), skills=()):
    """The names of the checks that this reply fails. Rubrics are left aside."""
    made = {name: text.encode() for name, text in (files or {}).items()}
    tools = tuple(ToolCall(*call) for call in calls)
    reply = TrialReply(output, 1, Usage(10, 10), made, tools, tuple(skills))

    async def graded():
        launcher, failed = Launcher(SideEffects(), [], os.environ, 1), []
        for check in (it for it in case.checks if type_of(it).rubric(it) is None):
            text = (
                output if check.select in (None, WHOLE_OUTPUT) else (files or {}).get(check.select.file, "")
            )
            variant = Variant({}, "SKILL.md", skill="demo")
            given = CheckInput(text, reply, case.prompt, (), {**case.files, **made}, variant, launcher, None)
            if (await type_of(check).grade(check, given)).holds == check.negated:
                failed.append(check.name)
        await launcher.close()
        return failed

    return asyncio.run(graded())


def test_discovery_gives_each_skill_its_share(tmp_path):
    names = """
        plugins/p/skills/a/SKILL.md plugins/p/skills/b/SKILL.md plugins/p/skills/a/evals/g/own/prompt.md
        plugins/p/skills/a/evals/files/x/prompt.md plugins/p/skills/a/tests/eval.yaml
        plugins/p/evals/a/grouped/prompt.md plugins/p/evals/b/grouped/prompt.md plugins/p/evals/g/all/case.yaml
        plugins/p/evals/b-by-name/prompt.md plugins/p/evals/by-grader/prompt.md plugins/p/evals/results/r/prompt.md
        tests/p/a/eval.yaml tests/p/a/fixture.json tests/p/b/eval.yaml tests/q/a/eval.yaml
    """
    grader = """---\ntype: tool_used\ntool: Skill\ninput_match: '"skill"\\s*:\\s*"(?:[\\w-]+:)?b"'\n---\n"""
    write(tmp_path, dict.fromkeys(names.split(), "") | {"plugins/p/evals/by-grader/graders/g.md": grader})

    def found(skill):
        paths = case_files(tmp_path, f"plugins/p/skills/{skill}/", skill)
        return [it.relative_to(tmp_path).as_posix().removeprefix("plugins/p/") for it in paths]

    own = ["skills/a/tests/eval.yaml", "skills/a/evals/g/own"]
    assert found("a") == [*own, "evals/a/grouped", "evals/g/all", "tests/p/a/eval.yaml"]
    assert found("b") == [
        "evals/b/grouped",
        "evals/b-by-name",
        "evals/by-grader",
        "evals/g/all",
        "tests/p/b/eval.yaml",
    ]
    write(
        tmp_path,
        {
            "plugins/p/.claude-plugin/plugin.json": {"experimental": {"evals": "qa"}},
            "plugins/p/qa/c/prompt.md": "",
        },
    )
    assert "qa/c" in found("a")


def test_tasks_are_kept_from_the_subject_only_beside_their_spec():
    assert case_material(["SKILL.md", "tasks/a.yaml"]) == set()
    assert case_material(["SKILL.md", "tasks/a.yaml", "eval.yaml"]) == {"tasks/a.yaml", "eval.yaml"}


@pytest.mark.parametrize(
    "document",
    [
        {
            "skill_name": "demo",
            "queries": [{"query": "yes", "should_trigger": True}, {"query": "no", "should_trigger": False}],
        },
        {
            "should_trigger_prompts": [{"prompt": "yes", "reason": "r"}],
            "should_not_trigger_prompts": [{"prompt": "no"}],
        },
        {"triggers": {"positive": ["yes"], "negative": ["no"]}},
        [{"query": "yes", "shouldTrigger": True}, {"query": "no", "expected": "no_trigger", "note": "n"}],
    ],
)
def test_every_shape_of_trigger_set_is_the_same_set(tmp_path, document):
    plain = read_cases(write(tmp_path, {"a.json": {"should_trigger": ["yes"], "should_not_trigger": ["no"]}}))
    assert read_entries(write(tmp_path, {"b.json": document})) == plain


def test_nvidias_evals(tmp_path):
    first = {"id": "a", "question": "Go", "expected_skill": "demo", "expected_script": "scripts/run.py"}
    first |= {"ground_truth": "Done", "expected_behavior": ["Asks"], "must_not": ["Guesses"]}
    evals = [first, {"id": "b", "question": "No", "expected_skill": None, "expected_script": "None"}]
    evals.append({"id": "c", "question": "Or", "expected_skill": "x", "acceptable_skills": ["y"]})
    path = write(tmp_path, {"demo/evals/evals.json": evals, "demo/evals/files/in.txt": "x"})
    a, b, c = read_cases(path, skill="demo")
    assert [text.split()[-1] for text in rubrics_of(a)] == ["Asks", "Guesses", "Done"]
    assert (a.files, should_trigger(a), checks(b)) == (
        {"input/in.txt": b"x"},
        True,
        [("not-skill-used", None)],
    )
    assert failing(a, skills=["demo"], calls=[("Bash", {"command": "python scripts/run.py"})]) == []
    assert failing(a, calls=[("Read", {"path": "scripts/run.py"})]) == ["tool-matches", "skill-used"]
    assert (failing(c, skills=["y"]), failing(c, skills=["demo"])) == ([], ["skill-used"])


def test_no_key_of_an_eval_is_lost(tmp_path):
    evals = [
        {"prompt": "a", "must_have": ["Grams", "says how long it will take"], "must_not_have": ["ounces"]},
        {"prompt": "b", "expected_workflow": "bake", "files": [{"path": "a.txt", "content": "x"}], "hue": 1},
        {"prompt": "c", "expectations": ["x"], "pass_threshold": 0.5},
        {"prompt": "d", "assertions": [{"type": "not_contains_pattern", "pattern": "^x", "text": "No x"}]},
    ]
    a, b, note, c, d = read_entries(write(tmp_path, {"evals.json": {"evals": evals}}))
    assert (failing(a, "5 grams"), failing(a, "5 ounces")) == ([], ["icontains", "not-icontains"])
    assert (len(rubrics_of(a)), rubrics_of(b), b.files) == (1, ["Expected workflow: bake"], {"a.txt": b"x"})
    assert (note.text, c.id, c.unsupported) == ("the key `hue` is not read", "eval-3", True)
    assert checks(d) == [("not-regex", "^x")]


def test_awss_phrases_need_no_judge(tmp_path):
    phrases = [
        "contains 'A' or contains 'b'",
        "does not contain 'error'",
        "ends with '.'",
        "has at least 2 lines",
    ]
    [case] = read_cases(
        write(tmp_path, {"evals.json": [{"prompt": "p", "assertions": [*phrases, "is kind"]}]})
    )
    assert (rubrics_of(case), failing(case, "a\nz.\n")) == (["is kind"], [])
    assert len(failing(case, "Error\n")) == 4


@needs_shell
def test_dotnets_scenarios(tmp_path):
    text = """
scenarios:
- name: Builds it
  prompt: Build.
  timeout: 90
  setup: {copy_test_files: true, commands: [git init]}
  expect_tools: [bash]
  rubric: [Explains]
  assertions:
  - {type: output_matches, pattern: "^done"}
  - {type: file_contains, path: "**/*.csproj", value: "net9.0"}
  - {type: file_not_exists, path: "*.tmp"}
  - {type: run_command_and_assert, command_to_run: cat, command_arguments: out.txt, expected_exit_code: 0}
- {name: Odd, prompt: x, assertions: [{type: telepathy}]}
"""
    case, odd = read_entries(write(tmp_path, {"eval.yaml": text, "src/a.csproj": "net9.0"}))
    assert (case.files.keys(), odd.id, odd.line) == ({"src/a.csproj"}, "Odd", 14)
    assert b"git init" in CaseSetup.of(case.agent).scaffold_script.contents["scaffold.sh"]
    assert failing(case, "Done", {"out.txt": ""}, [("command_execution", {})]) == []
    wrong = failing(case, "no", {"src/a.csproj": "net9x0", "a.tmp": ""}, [("Read", {})])
    assert wrong == ["regex", "file-matches", "not-file-matches", "exits", "tool-matches"]


def test_vallys_stimuli(tmp_path):
    text = """
defaults: {timeout: 1m30s}
stimuli:
- prompt: Build.
  environment: {files: [{src: ./app, dest: .}]}
  rubric: [Explains]
  graders:
  - {type: output-not-contains, config: {substring: ERROR}}
  - {type: tool-calls, config: {required: [{name: bash, command: "^npm test"}]}}
  - {type: skill-invocation, config: {disallowed: [other]}}
  - {type: prompt}
- {prompt: x, graders: [{type: output-matches, config: {pattern: a, turn: 1}}]}
"""
    case, odd = read_entries(write(tmp_path, {"eval.yaml": text, "app/a.js": ""}))
    assert (case.files, case.agent, odd.unsupported) == ({"a.js": b""}, {"timeout_seconds": 90}, True)
    assert failing(case, "fine", calls=[("Bash", {"command": "npm test"})]) == []
    assert failing(case, "an error", skills=["other"]) == ["not-icontains", "tool-matches", "not-skill-used"]


def test_wazas_tasks(tmp_path):
    spec = "skill: demo\ngraders: [{type: code, config: {assertions: ['len(tool_calls) < 3']}}]\ntasks: [tasks/*.yaml]"
    task = """
id: one
inputs: {prompt: Fix it., files: [{path: a.py}]}
expected: {output_contains: [FIXED]}
graders:
- {type: action_sequence, config: {matching_mode: in_order_match, expected_actions: [view, edit]}}
- {type: diff, weight: 4, config: {expected_files: [{path: a.py, contains: [+new, -old]}]}}
"""
    files = {"eval.yaml": spec, "tasks/1.yaml": task, "tasks/2.yaml": "id: [", "fixtures/a.py": "old"}
    case, broken = read_entries(write(tmp_path, files))
    assert (case.id, case.files, broken.id) == ("one", {"a.py": b"old"}, "2.yaml")
    assert [check.weight for check in case.checks if check.select] == [2, 2]
    assert failing(case, "fixed", {"a.py": "new"}, [("Read", {}), ("Edit", {})]) == []
    wrong = failing(case, "", {"a.py": "old"}, [("Edit", {}), ("Read", {}), ("Read", {})])
    assert wrong == ["python", "tool-sequence", "contains", "not-contains", "icontains"]


def test_plugin_evals_set_up_and_graders(tmp_path):
    said = [{"type": role, "message": {"role": role, "content": role}} for role in ("user", "assistant")]
    graders = [
        {"type": "regex", "target": "trace", "pattern": '"name":"Bash".*git log'},
        {"type": "regex", "target": "files", "pattern": "tmp$", "match": "not_contains"},
        {"type": "regex", "target": "mock_calls", "pattern": '"title":"Bug"'},
        {"type": "baseline", "baseline_file": "old.jsonl", "criteria": "Brevity"},
    ]
    context = {"scaffold_script": "make.sh", "add_dirs": ["notes"], "history_file": "old.jsonl"}
    files = {
        "evals/g/one/case.yaml": {
            "execution": {"prompt": "Go", "env": {"EVAL_N": 1}},
            "context": context,
            "graders": graders,
        },
        "evals/g/one/make.sh": "cp $(dirname $0)/seed .",
        "evals/g/one/notes/a.txt": "milk",
        "evals/g/one/old.jsonl": "\n".join(map(json.dumps, said)),
        "evals/g/one/mocks/desk/add.md": "---\nerror: true\n---\nOwn",
        "evals/mocks/desk/add.md": "Shared",
        "evals/mocks/desk/get.md": "---\nexpect: {id: number}\n---\nNo. {{input.id}}",
        "evals/mocks/desk/_tools.json": {"tools": [{"name": "get", "description": "Gets"}]},
        "evals/two/prompt.md": "---\nenv: {PATH: x}\n---\nGo",
    }
    write(tmp_path, files)
    case, two = read_entries(tmp_path / "evals")
    setup = CaseSetup.of(case.agent)
    assert ([turn.content for turn in case.turns], two.id) == (["user", "assistant", "Go"], "two")
    assert (case.files, setup.env, setup.max_turns) == ({"notes/a.txt": b"milk"}, {"EVAL_N": "1"}, 10)
    assert "case.yaml" not in setup.scaffold_script.files
    mocks = setup.mocks["desk"]
    assert (mocks["add"].reply, mocks["add"].error, mocks["get"].description) == ("Own", True, "Gets")
    assert "assistant: assistant" in rubrics_of(case)[0]
    assert failing(case, calls=[("Bash", {"command": "git log"}), ("mcp__desk__add", {"title": "Bug"})]) == []
    assert len(failing(case, "git log", {"a.tmp": ""}, [("Write", {"title": "Bug"})])) == 3


def test_the_defaults_of_a_plugin_eval_leave_its_hash_as_it_was(tmp_path):
    [case] = read_cases(write(tmp_path, {"one/prompt.md": "Go"}))
    assert set_hash([case]) == set_hash([Case("one", case.turns)])


@pytest.mark.parametrize(
    ("assertion", "passing"),
    [
        pytest.param(
            {"type": "javascript", "value": "output.includes(context.vars.q)"}, "Hi", marks=needs_node
        ),
        pytest.param(
            {"type": "not-javascript", "value": "const a = JSON.parse(output); a.n"},
            '{"n": 0}',
            marks=needs_node,
        ),
        pytest.param({"type": "javascript", "value": "file://a.js:long"}, "long", marks=needs_node),
        ({"type": "python", "value": "len(output) / 10", "threshold": 0.4}, "four"),
        ({"type": "python", "value": "file://checks/a.py", "config": {"n": 2}}, "ab"),
        ({"type": "contains-json", "value": {"required": ["n"]}}, 'So {"n": {}} it is'),
        ({"type": "word-count", "value": {"min": 2}}, "a b"),
    ],
)
def test_promptfoos_assertions(tmp_path, assertion, passing):
    files = {
        "a.js": "module.exports = {long: async (output) => ({pass: output.length > 3, score: 1, reason: ''})}",
        "checks/a.py": "from size import size\ndef get_assert(output, context):\n    print('x')\n    return size(output) == context['config']['n']",
        "checks/size.py": "size = len",
    }
    [case] = promptfoo_case(
        tmp_path, files=files, **{"assert": [assertion], "options": {"disableDefaultAsserts": True}}
    )
    assert (failing(case, passing, {"json.py": "raise SystemExit"}), failing(case, "x")) == (
        [],
        [assertion["type"]],
    )


@pytest.mark.parametrize("code", ["output ==", "import no_such_module\nreturn True", "misspelt"])
def test_a_broken_assertion_is_an_error_and_no_failure(tmp_path, code):
    [case] = promptfoo_case(tmp_path, **{"assert": [{"type": "python", "value": code}]})
    with pytest.raises(InfrastructureError, match="broke down"):
        failing(case, "{}")


def test_promptfoos_files_globs_and_scenarios(tmp_path):
    config = """
prompts: [chat.yaml]
providers: [{id: agent, config: {working_dir: ./work}}]
shared: {type: factuality, value: "{{ word }}"}
tests:
- {vars: {word: "file://words/*.txt"}, assert: [{$ref: "#/shared"}]}
- {vars: {word: x}, options: {transform: output}}
scenarios: [{config: [{vars: {word: [[1, 2]]}}], tests: [{assert: [{type: is-json}]}]}]
"""
    files = {"promptfooconfig.yaml": config, "chat.yaml": '- role: user\n  content: "Say {{word}}."'}
    files |= {
        "words/a.txt": 'a "b"',
        "words/c.txt": "c",
        "work/in.txt": "x",
        "work/skills/demo/SKILL.md": "old",
    }
    a, c, odd, scenario = read_entries(write(tmp_path, files))
    assert [it.prompt for it in (a, c, scenario)] == ['Say a "b".', "Say c.", "Say 1,2."]
    assert (a.files, rubrics_of(c)[0][-3:], type(odd)) == ({"in.txt": b"x"}, ": c", LeftOutCase)


@pytest.mark.parametrize(
    "text",
    [
        "prompt,Expected\nkiwi,yes\n",
        "Prompt,__Expected\nkiwi,yes\n",
        "\ufeffsep=|\r\nprompt|__expected\r\nkiwi|yes\r\n",
        "id;prompt;__expected;\n1;kiwi;yes;\n",
    ],
)
def test_a_spreadsheet_as_people_save_it(tmp_path, text):
    [case] = read_entries(write(tmp_path, {"t.csv": text}))
    assert (case.prompt, checks(case)) == ("kiwi", [("equals", "yes")])


def test_a_bad_row_and_a_spare_column_are_reported(tmp_path):
    text = "prompt,should_trigger,Tone\na,TRUE,dry\nb,maybe,\nc,no,\n"
    a, b, c, note = read_entries(write(tmp_path, {"t.csv": text}))
    assert (should_trigger(a), should_trigger(c), b.line) == (True, False, 3)
    assert note == CaseNote(str(tmp_path / "t.csv"), "the column `Tone` is not read")
