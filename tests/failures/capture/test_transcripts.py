import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apex_refinery.agents.transcripts import rows_of
from apex_refinery.common import limits
from apex_refinery.failures.capture.corrections.rules import is_correction
from apex_refinery.failures.capture.reader import captures_of
from failures.capture.talk import CORRECTION, RECORDED, Talk, found_in
from support import FAKE_TOKEN, PROJECT, apex_in

AGENTS = ("claude", "codex", "pi")
RECORDED_FAILURES = [
    ("greet", "tool_error", "customer-lookup: command not found"),
    ("greet", "correction", CORRECTION),
    ("farewell", "interruption", "Interrupted while running touch started; sleep 30"),
]


@pytest.fixture
def talk(tmp_path):
    return Talk(tmp_path / "talk.jsonl")


def found(path):
    return [(it.skill, it.kind, it.text) for it in captures_of(path, is_correction, print)]


@pytest.mark.parametrize("agent", AGENTS)
def test_a_recording_yields_its_failures_outside_any_repository(agent, tmp_path):
    lines = (RECORDED / f"{agent}.jsonl").read_text().splitlines()
    (tmp_path / "no-hint").write_text("\r\n".join(lines))
    said = apex_in(tmp_path, "capture", "no-hint", "--dry-run", "--json").json["mistakes"]
    assert [(it["skill"], it["kind"], it["text"]) for it in said] == RECORDED_FAILURES
    assert CORRECTION in lines[int(said[1]["place"].rpartition(":")[2]) - 1]
    assert (said[1]["prompt"], said[1]["context"]) == ("Greet the customer of ticket 17.", "Hey you.")


@pytest.mark.parametrize("agent", AGENTS)
def test_odd_rows_and_a_half_written_line_are_passed_over(agent, tmp_path):
    odd = b'[1]\nnull\n\xff\xfe\n{"type": "new"}\n{"type": "user", "message": 3}\n' + b"[" * 5000 + b"\n"
    (tmp_path / "t").write_bytes(odd + (RECORDED / f"{agent}.jsonl").read_bytes() + b'{"type": "user", "mess')
    assert found(tmp_path / "t") == RECORDED_FAILURES


def _mutants(value):
    yield from (None, 7, [[]], {"type": []})
    if isinstance(value, dict):
        yield from (value | {key: it} for key in value for it in _mutants(value[key]))
    elif isinstance(value, list) and value:
        yield from ([it] for it in _mutants(value[0]))


@pytest.mark.parametrize("agent", AGENTS)
def test_no_field_of_another_type_breaks_a_reader(agent, tmp_path):
    text = (RECORDED / f"{agent}.jsonl").read_text()
    mutants = (json.dumps(it) + "\n" for line in text.splitlines() for it in _mutants(json.loads(line)))
    (tmp_path / "t").write_text("".join(mutants) + text)
    assert set(found(tmp_path / "t")) >= set(RECORDED_FAILURES[:2])


def test_with_no_path_only_this_projects_transcripts_are_read(repo, home):
    def lay(agent, place, cwd):
        (home / place).parent.mkdir(parents=True, exist_ok=True)
        text = (RECORDED / f"{agent}.jsonl").read_text()
        (home / place).write_text(text.replace("/trial/atlas", cwd.as_posix()))

    for cwd in (repo.root, repo.root.with_name("atlas-two")):
        lay("claude", f".claude/projects/{re.sub('[^A-Za-z0-9]', '-', str(cwd))}/a.jsonl", cwd)
        lay("codex", f".codex/sessions/2026/01/02/rollout-{cwd.name}.jsonl", cwd)
        lay("pi", f".pi/agent/sessions/--{cwd.name}--/a.jsonl", cwd)
    said = repo.apex("capture", "--json", cwd="skills").json
    assert (said["files"], said["added"]) == (3, 9)


def test_a_correction_counts_only_in_the_turn_after_a_skill(talk):
    talk.user("Hello").agent("Hi.").user("That's wrong.").agent("Sorry.")
    talk.using().agent("Hey.").user("Now list the files.").agent("a, b").user("You forgot c.")
    assert found(talk.path) == []


@pytest.mark.parametrize(
    ("reply", "turn", "is_same_work"),
    [
        ("Which tone?\n\n1. Formal\n2. Warm", "2", True),
        ("Here is the first half.", "ok, go on", True),
        ("Hey.", "You forgot the title.", True),
        ("Shall I send it?", "Now list the files.", False),
        ("Done. Anything else?", "Delete the cache.", False),
        ("Hey.", "Thanks!", False),
    ],
)
def test_a_skill_stays_in_use_while_its_work_goes_on(talk, reply, turn, is_same_work):
    talk.using().agent(reply).user(turn).failing("lookup", "lookup: command not found")
    talk.agent("Hey you.").user(CORRECTION)
    last = [(it.skill, it.kind, it.prompt) for it in captures_of(talk.path, is_correction, print)][-2:]
    blamed = [("greet", kind, "Greet the customer.") for kind in ("tool_error", "correction")]
    assert last == (blamed if is_same_work else [])


def test_a_skill_that_takes_over_has_its_own_prompt(talk):
    talk.using().agent("What now?").corrected(skill="farewell", prompt="Say goodbye.")
    (it,) = captures_of(talk.path, is_correction, print)
    assert (it.skill, it.prompt) == ("farewell", "Say goodbye.")


def test_rows_with_no_id_or_time_are_told_apart(talk):
    for text in ("You forgot the name.", "You forgot the title."):
        talk.corrected(text)
    rows = map(json.loads, talk.path.read_text().splitlines())
    talk.path.write_text("".join(json.dumps({k: it[k] for k in ("type", "message")}) + "\n" for it in rows))
    assert len(found(talk.path)) == 2


def test_what_is_typed_on_refusing_a_tool_may_be_a_correction(talk):
    refusal = "The user doesn't want to proceed with this tool use. To proceed, the user said:"
    talk.using().failing("rm a", f"{refusal}\n{CORRECTION}")
    assert found(talk.path) == [("greet", "correction", CORRECTION)]


def test_a_built_in_command_is_no_skill(talk):
    talk.user("<command-name>/init</command-name>").agent("Done.").user(CORRECTION)
    assert found(talk.path) == []


def test_a_codex_error_may_be_on_standard_error_alone(tmp_path):
    text = (RECORDED / "codex.jsonl").read_text().replace('"stderr"', '"x"')
    (tmp_path / "t").write_text(text.replace('"aggregated_output"', '"stderr"'))
    assert found(tmp_path / "t") == RECORDED_FAILURES


def test_other_files_in_a_folder_are_named_and_passed_over(repo, tmp_path):
    Talk(tmp_path / "logs/talk.jsonl").corrected()
    others = {"a.log": b"\0\0", "b.xml": b"<a", "c.jsonl": b'{"msg": "3 tests failed"}'}
    for name, content in others.items():
        (tmp_path / "logs" / name).write_bytes(content)
    result = repo.apex("capture", tmp_path / "logs", "--dry-run", "--json")
    assert [it["text"] for it in result.json["mistakes"]] == [CORRECTION]
    assert all(name in result.err for name in others)


def test_what_the_agent_injects_neither_corrects_nor_ends_the_turn(talk):
    talk.using().agent("Hey.").user("You forgot the to-do list.", isMeta=True)
    talk.user("<task-notification>That's wrong.</task-notification>").user("Wrong.", isSidechain=True)
    talk.user("<command-name>/model</command-name>").user("<local-command-stdout>No</local-command-stdout>")
    talk.user(f"<system-reminder>Be brief.</system-reminder>\n{CORRECTION}")
    assert found(talk.path) == [("greet", "correction", CORRECTION)]


def test_a_long_paste_does_not_crowd_out_the_correction(talk):
    talk.corrected("```\n" + "a line of output\n" * 50 + f"```\n{CORRECTION}")
    assert found(talk.path) == [("greet", "correction", CORRECTION)]


def test_a_skill_that_failed_to_load_is_not_in_use(talk):
    talk.user("Hi").call("Skill", skill="gret").result("Unknown skill: gret").failing("x", "x: not found")
    assert found(talk.user(CORRECTION).path) == []


@pytest.mark.parametrize(
    ("command", "output", "text"),
    [
        ("git push --sign-off", "Exit code 129\nerror: unknown option `sign-off'\nusage: git push", "error: unknown option `sign-off'"),
        ("python skills/greet/run.py", 'Traceback (most recent call last):\n  File "run.py", line 1\nKeyError: 1', "KeyError: 1"),
        ("python app.py", 'Traceback (most recent call last):\n  File "app.py", line 1\nKeyError: 1', None),
        ("pytest", "FAILED tests/test_a.py::test_a - assert 1 == 2\n1 failed in 0.1s", None),
        ("npx tsc", "src/a.ts(3,1): error TS2304: Cannot find name 'x'.", None),
        ("grep x y", "Exit code 1", None),
        ("diff a b", "Exit code 1\n1c1\n< a\n---\n> b", None),
        ("cd app && go run .", "error: the total is negative", None),
        ("CI=1 mvn -q test", "[ERROR] Tests run: 3, Failures: 1", None),
        ("docker compose up", "app-1 | TypeError: x is undefined", None),
        ("./app", "Error: invalid port", None),
        ("curl -f localhost:3000", "curl: (22) The requested URL returned error: 500", None),
        ("git merge main", "CONFLICT (content): Merge conflict in a\nAutomatic merge failed", None),
        ("python skills/greet/serve.py -- pytest", "FAILED tests/test_a.py::test_a - assert 1 == 2", None),
        ("python skills/greet/run.py", "Error: no name", "Error: no name"),
        ("python fill.py", "python: can't open file 'fill.py'", "python: can't open file 'fill.py'"),
        ("npm run greet", "npm error Missing script: greet", "npm error Missing script: greet"),
        ("cat names.txt", "cat: names.txt: No such file", "cat: names.txt: No such file"),
        ("cat other.txt", "cat: other.txt: No such file", None),
        ("git push --force-it", "error: unknown option `force-it'", None),
        ("git push", "! [rejected] main -> main\nerror: failed to push some refs", None),
        ("mise run lint", "Exit code 1\n[style] ERROR task failed", None),
        ("mise run lint", "bash: mise: command not found", "mise: command not found"),
        ("jq . names.txt", "bash: jq: command not found", None),
        ("python /s/fill.py", "python: can't open file '/s/fill.py'", "python: can't open file '/s/fill.py'"),
        ("cat skills/greet/guess.md", "cat: skills/greet/guess.md: No such file", None),
        ("curl localhost", "curl: (7) Connection refused", None),
        ("rm -r a", "Permission to use Bash has been denied.", None),
    ],
)  # fmt: skip
def test_only_some_errors_are_the_skills(talk, command, output, text):
    named = "`git push --sign-off`, ${SKILL_DIR}/fill.py, `npm run greet`, names.txt, `mise run lint`, the checker agent"
    talk.using(instructions=named).failing(command, output).failing(command, output)
    assert found(talk.path) == ([("greet", "tool_error", text)] if text else [])


def test_secrets_reach_neither_the_inbox_nor_a_record(repo, talk):
    talk.using(prompt=f"Use {FAKE_TOKEN}").failing(f"login {FAKE_TOKEN}", f"login: not found {FAKE_TOKEN}")
    talk.agent(FAKE_TOKEN + " " + "y" * 380).user("That's wrong. " + "x" * 370 + f" {FAKE_TOKEN}")

    def written():
        return b"".join(it.read_bytes() for it in repo.root.rglob("*") if it.is_file()).decode("latin-1")

    for flags in ((), ("--yes",)):
        out = repo.apex("capture", talk.path, *flags).out
        assert "[REDACTED:github-token]" in written()
        assert FAKE_TOKEN[:10] not in written() + out and FAKE_TOKEN[-10:] not in written() + out


@pytest.mark.parametrize(
    ("told", "kept"),
    [("Hunter2!xyz.", "[REDACTED:password]."), ("required.", "required."), ("base64-encoded", "base64-encoded")],
)  # fmt: skip
def test_a_password_told_in_words_is_redacted(talk, told, kept):
    talk.corrected(f"Wrong, the password is {told}")
    assert found(talk.path) == [("greet", "correction", f"Wrong, the password is {kept}")]


def test_a_correction_beside_a_large_screenshot_is_found(repo, talk):
    image = {"type": "image", "source": {"data": "A" * 3 * limits.TRANSCRIPT_ROW_BYTES}}
    talk.using().user([image] * 2 + [{"type": "text", "text": CORRECTION}])
    assert found_in(repo, talk.path) == [("greet", "correction", CORRECTION)]


@settings(max_examples=25, deadline=None, database=None)
@given(st.text('\\"é\n😀a', min_size=1, max_size=7), st.integers(0, 11), st.booleans())
def test_a_long_row_keeps_its_shape_wherever_it_is_cut(tmp_path_factory, unit, shift, escaped):
    text = "<" * shift + unit * (limits.TRANSCRIPT_ROW_BYTES // len(unit) + 1) + "end"
    path = tmp_path_factory.getbasetemp() / "long.jsonl"
    path.write_text(json.dumps({"a": text, "b": '"\\'}, ensure_ascii=escaped) + '\n{"c": 1}', "utf-8")
    (_, row), last = rows_of(path)
    assert (row["a"][:99], row["a"][-99:], row["b"], last) == (text[:99], text[-99:], '"\\', (2, {"c": 1}))
    assert len(row["a"]) < 100_000


def test_only_the_newest_captures_of_a_file_are_kept(talk, monkeypatch, capsys):
    monkeypatch.setattr(limits, "CAPTURES_PER_FILE", 2)
    for number in range(3):
        talk.corrected(f"You forgot step {number}.")
    assert [text for *_, text in found(talk.path)] == ["You forgot step 1.", "You forgot step 2."]
    assert "Only the newest 2" in capsys.readouterr().out


def test_a_dense_transcript_is_read_only_as_far_back_as_is_kept(talk, monkeypatch):
    monkeypatch.setattr(limits, "CAPTURES_PER_FILE", 5)
    for number in range(100):
        talk.corrected(f"You forgot step {number}.")
    whole, judged = captures_of(talk.path, is_correction, print), []
    monkeypatch.setattr("apex_refinery.failures.capture.reader._FIRST_WINDOW_BYTES", 3000)
    assert captures_of(talk.path, lambda *it: judged.append(it) or is_correction(*it), print) == whole
    assert len(judged) < 60


def test_the_rules_meet_their_aim_on_the_turns_that_they_were_tuned_on():
    import runpy

    turns = runpy.run_path(str(PROJECT / "benchmarks/corrections.py"))["tuning"]()
    right = sum(it.label and it.verdict for it in turns)
    assert right >= 0.95 * sum(it.verdict for it in turns) and right >= 0.9 * sum(it.label for it in turns)
