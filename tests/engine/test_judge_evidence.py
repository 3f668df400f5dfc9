import json

import pytest

from apex_refinery.common import limits
from apex_refinery.engine.graders.evidence import input_files_text, tool_calls_text
from apex_refinery.engine.graders.human import Agreement, Rating, judge_agreement
from apex_refinery.engine.runners.interface import ToolCall, Variant
from apex_refinery.engine.trial import CheckOutcome, Trial
from stand_in import Raw

AGENT = """
open("plot.png", "wb").write(b"\\x89PNG\\r\\n\\x1a\\n\\0")
calls = [
    {"name": "Bash", "input": "cat *.md", "result": open("SKILL.md").read()},
    {"name": "Bash", "input": "python tally.py", "result": "9 " + os.environ["MY_KEY"]},
]
print(json.dumps({"output": "Done.", "tool_calls": calls}))
"""


def judged(lab, rule, judge=None):
    def answer(request):
        is_control = "6 times 7" in str(request.prompt)
        ruling = "is 42." in request.prompt if is_control else rule(request)
        entry = {"criterion": 1, "pass": ruling, "reason": "I cannot see plot.png"}
        return ruling if isinstance(ruling, Raw) else json.dumps({"rulings": [entry]})

    lab.server.answer, lab.environment["MY_KEY"] = answer, "plainwordsonly"
    variants = {"A": lab.skill("Total the whole sheet."), "B": lab.skill("Total the whole sheet.\nBe exact.")}
    cases = [{"prompt": "Go", "assert": [{"type": "llm-rubric", "value": "It ran the script."}]}]
    runner = lab.script(AGENT, reports=["tools"], secret_env=["MY_KEY"])
    return lab.run(cases, variants, runner=runner, judge=judge or lab.model())


@pytest.mark.parametrize(("kind", "block"), [("openai", "image_url"), ("anthropic", "image")])
def test_the_judge_sees_calls_and_images_and_cannot_tell_the_variants_apart(lab, kind, block):
    run = judged(lab, lambda request: "tally.py" in str(request.prompt), lab.model(kind=kind))
    assert [trial.status for trial in run.trials] == ["passed"] * 2
    first, second = (request.prompt for request in lab.server.requests[3:])
    assert first == second and [it["type"] for it in first] == ["text", block, "text"]
    assert "Result: 9 [REDACTED:key]" in first[-1]["text"] and "sheet" not in first[-1]["text"]


def test_what_the_judge_could_not_see_is_an_error_and_no_failure(lab):
    run = judged(lab, lambda request: None if isinstance(request.prompt, str) else Raw(400, "No image input"))
    said = "the judge cannot rule on 'It ran the script.' from what it was shown: I cannot see plot.png"
    assert [(trial.status, trial.error) for trial in run.trials] == [("error", said)] * 2


def test_a_judge_with_a_folder_gets_the_trials_files_and_not_the_skills(lab):
    (lab.project / "judge.py").write_text(
        "import json, os, sys\nasked = json.load(sys.stdin)['prompt']\n"
        "ok = 'is 42.' in asked if '6 times' in asked else os.listdir('trial') == ['plot.png']\n"
        "print(json.dumps({'output': {'rulings': [{'criterion': 1, 'pass': ok}]}}))"
    )
    run = judged(lab, None, {"kind": "command", "command": ["{python}", "-S", "judge.py"]})
    assert [trial.status for trial in run.trials] == ["passed"] * 2


SKILL = Variant(
    {"SKILL.md": b"Always mention the zebra.\n", "notes.md": b"A zebra has stripes.\nYes\n"}, "SKILL.md"
)


@pytest.mark.parametrize(
    "call",
    [
        ToolCall("Skill", {"skill": "x"}, "zebra"),
        ToolCall("Skill", {"text": "Always mention the zebra."}, "Loaded"),
        ToolCall("fetch", {}, json.dumps({"id": "x" * 99, "text": "Always mention the zebra.\n"})),
        ToolCall("Bash", "head -c 9 skills/x/SKILL.md", "zebra"),
        ToolCall("Read", {"path": "notes.md"}, "     1\tA zebra has stripes.\n     2\tYes"),
        ToolCall("Bash", "grep -rn e .", "./x/SKILL.md:1:Always mention the zebra.\n" + "other\n" * 50),
    ],
)
def test_the_skills_text_is_withheld_however_it_was_read(call):
    shown = tool_calls_text([call], SKILL)
    assert call.name in shown and "withheld" in shown and "zebra" not in shown


def test_many_long_calls_are_shortened_and_all_named():
    shown = tool_calls_text([ToolCall("Bash", f"step{n}", "x" * 9000 + "END") for n in range(200)], SKILL)
    assert len(shown) < limits.JUDGED_CALLS_CHARACTERS and shown.count("END") == shown.count("step") == 200


def test_input_files_share_their_room():
    shown = input_files_text({"long.csv": b"x" * 99_000, "short.md": b"y" * 9000, "a.bin": b"\0"})
    assert "y" * 9000 in shown and "a.bin, which is not text" in shown and shown.count("left out") == 1
    assert 45_000 < len(shown) <= limits.JUDGED_INPUT_CHARACTERS


def test_agreement_with_ratings():
    def trial(variant, case, passed):
        return Trial(variant, case, 1, "failed", checks=(CheckOutcome("llm-rubric: x", passed),))

    trials = [
        trial("A", "split", False),
        trial("B", "split", True),
        trial("A", "even", True),
        trial("B", "even", True),
    ]
    picks = [
        ("split", "winner", "B"),
        ("split", "winner", "A"),
        ("even", "tie", None),
        ("even", "winner", "A"),
    ]
    picks += [("even", "none", None), ("unjudged", "tie", None)]
    ratings = [Rating(case, 1, *pick) for case, *pick in picks]
    assert judge_agreement(ratings, trials) == Agreement(compared=5, agreed=2, opposed=1)
