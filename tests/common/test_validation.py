from typing import Annotated, Any, Literal

import pytest
from msgspec import Meta

from apex_refinery.common.validation import Fields, Number, Scalar, Text, Texts, ValidationError, parse


class Step(Fields):
    name: Text
    weight: Number = 1
    least: int = 0
    most: int | None = None

    def __post_init__(self):
        if self.most is not None and self.most < self.least:
            raise ValidationError(("most",), "it is below `least`", "Raise it.")


class Recipe(Fields):
    steps: dict[str, Step] = {}
    extra: list[Step] = []
    rounds: Annotated[int, Meta(ge=1, le=20)] = 5
    mode: Literal["fixed", "early"] = "fixed"
    tags: Texts = Texts()
    code: Scalar | None = None
    payload: Any = None


def test_what_people_write_is_read():
    written = {"steps": {1: {"name": "a", "weight": None}}, "rounds": 2.0, "mode": None, "tags": 7}
    recipe = parse(written | {"payload": {"kept": None}}, Recipe)
    assert recipe == Recipe(steps={"1": Step("a")}, rounds=2, tags=("7",), payload={"kept": None})
    assert written["mode"] is None
    assert parse(None, Recipe) == Recipe()


def test_a_whole_number_stays_whole():
    assert [repr(parse({"name": "a", "weight": it}, Step).weight) for it in (2, 2.0)] == ["2", "2.0"]


@pytest.mark.parametrize(
    ("written", "message", "remedy"),
    [
        ([], "expected a mapping", ""),
        ({"round": 1}, "round: this key is unknown", "Did you mean `rounds`?"),
        ({"rounds": 0}, "rounds: 0 is below 1", ""),
        ({"rounds": 21}, "rounds: 21 is above 20", ""),
        ({"rounds": 1.5}, "rounds: expected a whole number", ""),
        ({"rounds": True}, "rounds: expected a number", ""),
        ({"mode": "x"}, "mode: 'x' is not one of the choices", "Use one of: fixed, early."),
        ({"tags": ["a", 1.10]}, "tags[1]: its spelling is lost without quotes", "Put the value in quotes."),
        ({"rounds": "\ud800"}, "rounds: expected a number", ""),
        (
            {"steps": {"b": {"\ud800": 1}}},
            "steps.b.\ud800: this key is unknown",
            "Use one of: name, weight, least, most.",
        ),
        ({"code": []}, "code: expected text", ""),
        ({"steps": {"b": None}}, "steps.b.name: it is missing, and must be text", ""),
        ({"steps": {"b": {"name": " "}}}, "steps.b.name: expected text", ""),
        ({"extra": [{"name": "\ud800"}]}, "extra[0].name: it holds half of a surrogate pair", ""),
        ({"extra": [{"name": "a", "weight": float("nan")}]}, "extra[0].weight: expected a number", ""),
        (
            {"extra": [{"name": "a", "least": 2, "most": 1}]},
            "extra[0].most: it is below `least`",
            "Raise it.",
        ),
    ],
)
def test_a_refusal_names_the_place_and_the_remedy(written, message, remedy):
    with pytest.raises(ValidationError) as raised:
        parse(written, Recipe)
    assert (str(raised.value), raised.value.remedy) == (message, remedy)
