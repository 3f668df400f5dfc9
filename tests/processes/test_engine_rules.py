"""Places where a plausible reading takes another route than the file's own engine would."""

import pytest

from processes.drawings import body, definitions, event, extension, node, played, read
from processes.test_elements import boundary, gateway, mapping, sub


def test_a_feel_condition_that_gives_null_fails_the_trial_and_takes_no_default():
    xml = definitions(body(["start>g", "g>end_big =amount > 100", "g>end"], gateway("g", default="g_end")))
    assert played(xml, variables={"amount": 500}).route == "end_big"
    assert "it gives null, not true or false" in played(xml, variables={"amount": "500"}).failure


@pytest.mark.parametrize("condition", ["${paid}", "=paid", "paid"])
def test_a_conditional_event_waits_until_its_variable_is_set(condition):
    inner = f"<conditionalEventDefinition><condition>{condition}</condition></conditionalEventDefinition>"
    xml = definitions(
        body(["start>a>pay>end", "start>wait>ship>end_s"], node("intermediateCatchEvent", "wait", inner))
    )
    assert played(xml, fixtures={"pay": {"default": {"paid": True}}}).route == "a pay ship end end_s"


def test_mappings_to_the_fields_of_a_variable_all_read_it_as_it_was():
    fields = [("input", f"=order.{name}", f"order.{name}") for name in ("id", "total")]
    outputs = [("output", "=order.total", "seen"), ("output", "=1", "cart.a"), ("output", "=cart.b", "b")]
    xml = definitions(body(["start>t>end"], node("serviceTask", "t", mapping(*fields, *outputs))))
    data = played(xml, variables={"order": {"id": 1, "total": 9}, "cart": {"b": 2}}).data
    assert (data["seen"], data["cart"], data["b"]) == (9, {"a": 1, "b": 2}, 2)


def test_an_input_with_no_source_is_null():
    inner = extension(
        '<zeebe:ioMapping><zeebe:input target="x"/><zeebe:output source="=x" target="y"/></zeebe:ioMapping>'
    )
    assert played(definitions(body(["start>t>end"], node("serviceTask", "t", inner)))).data["y"] is None


@pytest.mark.parametrize(("thrown", "route"), [("e1", "end_1"), ("e2", "end_2"), ("e3", "end_any")])
def test_errors_are_told_apart_by_code_and_one_with_no_code_catches_the_rest(thrown, route):
    xml = definitions(
        body(
            ["start>s>end", "any>end_any", "b1>end_1", "b2>end_2"],
            sub("s", ["start_in>end_in"], node("endEvent", "end_in", event("error", thrown))),
            boundary("any", "s", event("error", "e0")),
            *(boundary(f"b{n}", "s", event("error", f"e{n}")) for n in (1, 2)),
        ),
        '<error id="e0" name="Other"/>',
        *(f'<error id="e{n}" name="Failed" errorCode="{n}"/>' for n in (1, 2, 3)),
    )
    assert played(xml).route == route


def test_a_case_s_signal_reaches_everything_that_waits_for_it():
    xml = definitions(
        body(
            ["start>a>end_a", "start>b>end_b", "stop_a>end_1", "stop_b>end_2"],
            *(boundary(f"stop_{it}", it, event("signal", "s")) for it in "ab"),
        ),
        '<signal id="s" name="Stop"/>',
    )
    slow = [{"after": "P1D"}]
    case = {"fixtures": {"a": slow, "b": slow}, "events": [{"signal": "Stop", "after": "PT1H"}]}
    assert played(xml, case).route == "end_1 end_2"


def test_a_terminate_event_in_a_sub_process_ends_only_that():
    inner = ["start_in>a>end_in", "start_in>b>c>end_c"]
    xml = definitions(
        body(["start>s>d>end"], sub("s", inner, node("endEvent", "end_in", event("terminate"))))
    )
    assert played(xml).route == "a b d end"


def test_a_parallel_join_of_an_inclusive_gateway_s_default_and_another_flow_is_a_fault():
    xml = definitions(
        body(
            ["start>g>a>join>end", "g>b =true", "b>join"],
            gateway("g", "inclusive", default="g_a"),
            gateway("join", "parallel"),
        )
    )
    assert [str(it) for it in read(xml)[1]] == [
        "`join`: it waits for both `a_join` and `b_join`, which are never taken together."
    ]


def test_a_binding_stands_in_for_an_ad_hoc_sub_process():
    tools = node("adHocSubProcess", "agent", mapping(("output", "=n + 1", "m")) + node("userTask", "ask"))
    result = played(definitions(body(["start>agent>end"], tools)), fixtures={"agent": {"default": {"n": 1}}})
    assert (result.route, result.data["m"]) == ("agent end", 2)
