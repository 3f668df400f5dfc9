import pytest

from apex_refinery.common.errors import ApexError
from apex_refinery.common.validation import Positive
from apex_refinery.engine.cases.case import Case, Check, user_turn
from apex_refinery.engine.check_types.interface import CheckFields, CheckType, Ruling
from apex_refinery.engine.check_types.table import CHECK_TYPES, rubrics_of, should_trigger, type_of
from apex_refinery.engine.values import digest, to_json


class WordLimitFields(CheckFields, kw_only=True):
    value: Positive
    separator: str = " "


class WordLimit(CheckType):
    fields = WordLimitFields

    def parse(self, fields, source):
        return fields.check(fields.value, separator=fields.separator)

    async def grade(self, check, given):
        words = len(given.text.split(check.options["separator"]))
        return Ruling(words <= check.value, f"it has {words} words")


class WordLimitWithTools(WordLimit):
    ability = "tools"


class Polite(CheckType):
    def rubric(self, check):
        return f"The answer is polite to {check.value}."

    async def grade(self, check, given):
        return await given.ask_judge()


@pytest.fixture(autouse=True)
def toy_rows(monkeypatch):
    for name, kind in {"max-words": WordLimit, "tool-words": WordLimitWithTools, "polite": Polite}.items():
        monkeypatch.setitem(CHECK_TYPES.rows, name, f"{__name__}:{kind.__name__}")


def cases_with(check, number=1):
    return [{"id": f"c{n}", "prompt": f"Change {n}", "assert": [check]} for n in range(number)]


def test_a_new_row_takes_a_check_from_a_case_file_to_a_verdict(lab):
    lab.server.answer = lambda request: "fix: it" if "fix" in request.system else "a very long message"
    run = lab.run(cases_with({"type": "max-words", "value": 3}, 12))
    outcomes = {(trial.variant, *trial.checks[0].as_tuple()) for trial in run.trials}
    assert outcomes == {
        ("A", "max-words: 3", False, "it has 4 words"),
        ("B", "max-words: 3", True, "it has 2 words"),
    }
    assert run.verdict().winner == "B"


def test_a_new_type_gets_negation_and_selectors(lab):
    lab.server.answer = lambda request: '{"a": "x-y"}' if "fix" in request.system else '{"a": "x", "b": "-"}'
    check = {"type": "not-max-words", "value": 1, "separator": "-", "select": {"path": "a"}}
    assert [trial.status for trial in lab.run(cases_with(check)).trials] == ["failed", "passed"]


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"type": "max-words", "value": 0}, r"cases.yaml:5: \[0\].assert\[0\].value: 0 is below 1"),
        ({"type": "max-words", "value": 1, "flags": "i"}, "cases.yaml:6: .*`flags` on a `max-words` check"),
        ({"type": "tool-words", "value": 1}, "this runner cannot measure `tool-words`"),
    ],
)
def test_a_new_type_is_refused_like_any_other(lab, check, message):
    with pytest.raises(ApexError, match=message):
        lab.prepare(cases_with(check))


@pytest.mark.parametrize("name", CHECK_TYPES)
def test_every_row_loads_and_can_grade(name):
    assert CHECK_TYPES[name].grade is not CheckType.grade


def test_a_stored_check_of_an_unknown_type_can_still_be_listed():
    case = Case("c", user_turn("p"), (Check("from-the-future"),))
    assert should_trigger(case) is None
    assert type_of(case.checks[0]).describe(case.checks[0]) is None


def test_storing_a_case_keeps_its_hash():
    cases = [
        Case(
            "c",
            user_turn("p"),
            (Check("cost", one, weight=one),),
            files={"a": b"\xff", "b": b"b"},
            threshold=one,
        )
        for one in (1, 1.0)
    ]
    assert len(set(map(digest, cases))) == 2
    assert [digest(Case.from_json(to_json(case))) for case in cases] == list(map(digest, cases))


def test_a_digest_spells_values_as_stored_ids_expect():
    value = {"set": frozenset("cab"), 10: b"\xff", 9: b"\xc3\xa9", "floats": (1, 1.0, 1e-07, 1e22)}
    assert digest(value) == "dc54f3148e9762124dff6ed2fd80dce414f4ef15e08c5c95c609b523e45a3679"


@pytest.mark.parametrize(
    ("check", "instruction", "texts"),
    [
        (Check("equals", {"a": 1}), None, ['{"a":1}']),
        (Check("starts-with", "fix:\n"), "begin your reply with 'fix:\\n'", ["fix:\n"]),
        (Check("icontains-any", ["a", "b"]), "include one of 'a', 'b' in your reply", ["a", "b"]),
        (
            Check("regex", "yes|no"),
            "write a reply that matches the regular expression /yes|no/",
            ["yes", "no"],
        ),
        (Check("is-json"), "reply with valid JSON and nothing else, with no code fence", []),
        (Check("llm-rubric", "It is kind."), None, []),
    ],
)
def test_a_check_describes_itself(check, instruction, texts):
    assert (type_of(check).describe(check), type_of(check).expected_texts(check)) == (instruction, texts)


def test_a_new_type_can_ask_the_judge():
    case = Case(
        "c", user_turn("p"), (Check("polite", "Ann"), Check("max-words", 3), Check("llm-rubric", "Short."))
    )
    assert rubrics_of(case) == ["The answer is polite to Ann.", "Short."]
