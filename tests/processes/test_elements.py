import pytest

from apex_refinery.processes.play.case_input import ProcessCase
from apex_refinery.processes.play.visit_counts import most_visits
from processes.drawings import body, definitions, event, extension, node, played, read, timer


def gateway(id, kind="exclusive", **attributes):
    return node(f"{kind}Gateway", id, **attributes)


def boundary(id, host, inner, interrupts=True):
    return node("boundaryEvent", id, inner, attachedToRef=host, cancelActivity=str(interrupts).lower())


def mapping(*pairs):
    parts = (f"<zeebe:{way} source='{source}' target='{target}'/>" for way, source, target in pairs)
    return extension(f"<zeebe:ioMapping>{''.join(parts)}</zeebe:ioMapping>")


def sub(id, paths, *nodes, first="", **attributes):
    return node("subProcess", id, first + body(paths, *nodes), **attributes)


@pytest.mark.parametrize(
    ("fixture", "route"),
    [
        ({"after": "PT1H"}, "work end"),
        ({"after": "P2DT1H"}, "remind remind work end_r end_r end"),
        ({"after": "P9D"}, "remind remind late end_r end_r end_late"),
        ({"error": "E1"}, "work mend end_error"),
    ],
)
def test_a_case_decides_which_boundary_events_fire(fixture, route):
    xml = definitions(
        body(
            ["start>work>end", "daily>remind>end_r", "limit>late>end_late", "broke>mend>end_error"],
            boundary("daily", "work", timer("R2/P1D", "timeCycle"), interrupts=False),
            boundary("limit", "work", timer("P7D")),
            boundary("broke", "work", event("error", "e")),
        ),
        '<error id="e" errorCode="E1"/>',
    )
    assert played(xml, {"fixtures": {"work": [fixture]}}).route == route
    assert (
        played(xml, {"fixtures": {"work": [{"error": "E2"}]}}).failure
        == "nothing catches the error `E2` of `work`"
    )


def test_a_task_is_retried_through_its_boundary_event_up_to_its_bound():
    xml = definitions(
        body(
            ["start>work>end", "broke>wait>work"],
            boundary("broke", "work", event("error")),
            node("intermediateCatchEvent", "wait", timer("PT5M")),
        )
    )
    assert [(it.kind, it.element) for it in read(xml)[1]] == [("unbounded", "work")]
    bound = {"fixtures": {"work": {"max_visits": 3}}}
    assert (
        played(xml, {"fixtures": {"work": [{"error": "x"}, {"error": "y"}, {"ok": 1}]}}, **bound).route
        == "work work work end"
    )
    assert "after its 3 visits" in played(xml, {"fixtures": {"work": [{"error": "x"}] * 4}}, **bound).failure


@pytest.mark.parametrize(
    ("case", "route", "amount"),
    [
        ({}, "ship end", 1),
        ({"events": [{"message": "Paid", "after": "PT1H", "variables": {"amount": 9}}]}, "ship end", 9),
        ({"events": [{"message": "Paid", "after": "P3D"}]}, "end_late", None),
        ({"events": []}, "end_late", None),
    ],
)
def test_a_message_races_a_timer(case, route, amount):
    xml = definitions(
        body(
            ["start>race>paid>ship>end", "race>waited>end_late"],
            gateway("race", "eventBased"),
            node("intermediateCatchEvent", "paid", event("message", "m")),
            node("intermediateCatchEvent", "waited", timer("P2D")),
        ),
        '<message id="m" name="Paid"/>',
    )
    result = played(xml, case, messages={"Paid": {"amount": 1}})
    assert (result.route, result.data.get("amount")) == (route, amount)


def test_a_message_that_never_comes_is_named():
    xml = definitions(
        body(["start>get>end"], node("receiveTask", "get", messageRef="m")), '<message id="m" name="Paid"/>'
    )
    assert played(xml).failure == "`get` waits for the message `Paid`, which never comes"


@pytest.mark.parametrize(
    ("size", "route"), [(9, "a b1 b2 c after end"), (5, "a b1 b2 after end"), (0, "d after end")]
)
def test_an_inclusive_join_waits_only_for_the_branches_that_were_taken(size, route):
    paths = ["start>fork", "fork>a =size > 1", "fork>s =size > 2", "fork>slow =size > 7", "fork>d", "slow>c"]
    xml = definitions(
        body(
            [*paths, "a>join", "s>join", "c>join", "d>join", "join>after>end"],
            gateway("fork", "inclusive", default="fork_d"),
            gateway("join", "inclusive"),
            node("intermediateCatchEvent", "slow", timer("PT1H")),
            sub("s", ["start_in>b1>b2>end_s"]),
        )
    )
    assert played(xml, variables={"size": size}).route == route


@pytest.mark.parametrize(("size", "route"), [(2, "a b end"), (0, "a c end")])
def test_flows_that_leave_a_task_may_have_conditions(size, route):
    xml = definitions(
        body(["start>a", "a>b ${size > 1}", "a>c>end", "b>end"], node("serviceTask", "a", default="a_c"))
    )
    assert played(xml, variables={"size": size}).route == route


def test_an_error_leaves_nested_sub_processes_and_stops_their_other_branches():
    inner = sub("inner", ["start_i>a>end_i"], node("endEvent", "end_i", event("error", "E")))
    outer = sub("outer", ["start_o>inner>end_o", "start_o>b>never>end_o"], inner)
    caught = '<errorEventDefinition errorRef="E" camunda:errorCodeVariable="code"/>'
    result = played(
        definitions(
            body(["start>outer>end", "broke>mend>end_error"], outer, boundary("broke", "outer", caught))
        )
    )
    assert (result.route, result.data["code"]) == ("a b mend end_error", "E")
    assert (
        "nothing catches the error that `end_i` throws"
        in played(definitions(body(["start>outer>end"], outer))).failure
    )


@pytest.mark.parametrize(
    ("case", "route"),
    [
        ({}, "work end"),
        ({"fixtures": {"work": [{"error": "x"}]}}, "work mend end_e"),
        (
            {
                "fixtures": {"work": [{"after": "PT2H"}]},
                "events": ["ask", {"message": "ask", "after": "PT1H"}],
            },
            "tell tell work end",
        ),
    ],
)
def test_event_sub_processes_start_on_their_events(case, route):
    on_error = sub(
        "e", ["start_e>mend>end_e"], node("startEvent", "start_e", event("error")), triggeredByEvent="true"
    )
    asked = node("startEvent", "start_m", event("message", "ask"), isInterrupting="false")
    on_message = sub("m", ["start_m>tell>end_m"], asked, triggeredByEvent="true")
    result = played(definitions(body(["start>work>end"], on_error, on_message)), case)
    assert sorted(result.route.split()) == sorted(route.split()) and result.failure is None


def test_terminate_signal_link_escalation_and_conditional_events():
    xml = definitions(
        body(
            ["start>a>shout>jump", "land>s>end", "start>hear>b>ready>c>wait>never>end_n", "up>d>end_d"],
            node("intermediateThrowEvent", "shout", event("signal", "go")),
            node("intermediateCatchEvent", "hear", event("signal", "go")),
            node("intermediateThrowEvent", "jump", '<linkEventDefinition name="on"/>'),
            node("intermediateCatchEvent", "land", '<linkEventDefinition name="on"/>'),
            node(
                "intermediateCatchEvent",
                "ready",
                "<conditionalEventDefinition><condition>=done</condition></conditionalEventDefinition>",
            ),
            node("intermediateCatchEvent", "wait", timer("P1D")),
            sub(
                "s",
                ["start_in>raise>x>y>z>end_s"],
                node("intermediateThrowEvent", "raise", event("escalation")),
            ),
            boundary("up", "s", event("escalation"), interrupts=False),
            node("endEvent", "end", event("terminate")),
        )
    )
    assert played(xml, fixtures={"y": {"default": {"done": True}}}).route == "a b d x y c z end_d end"


def test_camunda_8_mappings_keep_a_result_local_and_a_script_is_computed():
    script = node(
        "scriptTask", "sum", extension('<zeebe:script expression="=order.tax + 1" resultVariable="total"/>')
    )
    task = node(
        "serviceTask",
        "a",
        mapping(
            ("input", "=order.net", "net"),
            ("input", "EUR", "unit"),
            ("output", "=net * rate", "order.tax"),
            ("output", "=unit", "currency"),
        ),
    )
    data = played(
        definitions(body(["start>a>sum>end"], task, script)),
        {"variables": {"order": {"net": 10}}, "fixtures": {"a": [{"rate": 0.2}]}},
        variables={"order": {}},
    ).data
    assert (data["order"], data["total"], data["currency"]) == ({"net": 10, "tax": 2}, 3, "EUR")
    assert not {"net", "rate", "unit"} & data.keys()


def test_camunda_7_parameters_take_text_lists_and_maps():
    given = '<camunda:inputParameter name="to"><camunda:list><camunda:value>Dear ${name}</camunda:value></camunda:list></camunda:inputParameter>'
    task = node(
        "serviceTask",
        "a",
        extension(
            f'<camunda:inputOutput>{given}<camunda:outputParameter name="sent">${{to}}</camunda:outputParameter></camunda:inputOutput>'
        ),
    )
    data = played(
        definitions(body(["start>a>end"], task)),
        {"fixtures": {"a": [{"kept": 1}]}},
        variables={"name": "Ada"},
    ).data
    assert (data["sent"], data["kept"], "to" in data) == (["Dear Ada"], 1, False)


@pytest.mark.parametrize(
    ("inner", "expected"),
    [
        ("", {"x": 1, "seen": 1, "made": 5}),
        (
            extension('<camunda:in source="x" target="y"/><camunda:out source="seen" target="z"/>'),
            {"x": 1, "z": [None, 1]},
        ),
        (extension('<zeebe:calledElement processId="other" propagateAllChildVariables="false"/>'), {"x": 1}),
    ],
)
def test_a_called_process_shares_what_its_engine_would(inner, expected):
    out = "${execution.getVariable('x')}" if not inner else ""
    seen = '<script scriptFormat="feel">x</script>' if out else '<script scriptFormat="feel">[x, y]</script>'
    task = node("serviceTask", "t", extension(f'<outputParameter name="seen">{seen}</outputParameter>'))
    xml = definitions(
        body(["start>call>end"], node("callActivity", "call", inner, calledElement="other")),
        node("process", "other", body(["start_o>t>end_o"], task)),
    )
    data = played(xml, variables={"x": 1}, fixtures={"t": {"default": {"made": 5}}}).data
    assert {key: it for key, it in data.items() if key not in ("visits", "t")} == expected


@pytest.mark.parametrize("is_sequential", ["true", "false"])
@pytest.mark.parametrize(("items", "results"), [([0, 2, 3], [1, 4, 6]), ([], [])])
def test_each_instance_has_its_own_item_and_result(is_sequential, items, results):
    loop = extension(
        '<zeebe:loopCharacteristics inputCollection="=items" inputElement="n" outputCollection="all" outputElement="=r"/>'
    )
    marker = f'<multiInstanceLoopCharacteristics isSequential="{is_sequential}">{loop}</multiInstanceLoopCharacteristics>'
    each = sub(
        "s",
        ["start_in>a>end_s"],
        node("serviceTask", "a", mapping(("output", "=n + loopCounter", "r"))),
        first=marker,
    )
    result = played(definitions(body(["start>s>after>end"], each)), variables={"items": items})
    assert (result.data["all"], result.route, "r" in result.data) == (
        results,
        "a " * len(items) + "after end",
        False,
    )


def test_loop_markers_stop_on_their_conditions():
    until = "<loopCardinality>5</loopCardinality><completionCondition>${nrOfCompletedInstances == 2}</completionCondition>"
    a = node(
        "serviceTask",
        "a",
        f'<multiInstanceLoopCharacteristics isSequential="true">{until}</multiInstanceLoopCharacteristics>',
    )
    b = node(
        "serviceTask",
        "b",
        '<standardLoopCharacteristics loopMaximum="9"><loopCondition>not ok</loopCondition></standardLoopCharacteristics>',
    )
    xml = definitions(
        body(["start>a>b>end", "broke>end_error"], a, b, boundary("broke", "a", event("error")))
    )
    assert (
        played(xml, {"fixtures": {"b": [{"ok": False}, {"ok": True}]}}, variables={"ok": False}).route
        == "a a b b end"
    )
    assert (
        played(xml, {"fixtures": {"a": [{}, {"error": "x"}]}}, variables={"ok": False}).route
        == "a a end_error"
    )


def test_pools_exchange_messages_and_a_case_may_pick_the_start():
    flows = '<collaboration><messageFlow id="m1" sourceRef="ask" targetRef="start_p"/><messageFlow id="m2" sourceRef="tell" targetRef="get"/></collaboration>'
    other = body(
        ["start_p>tell>end_p"], node("startEvent", "start_p", event("message")), node("sendTask", "tell")
    )
    main = body(
        ["start>ask>get>after>end", "start_2>end_2"],
        node("sendTask", "ask"),
        node("receiveTask", "get"),
        node("startEvent", "start_2", event("message", "Hello")),
    )
    xml = definitions(main, node("process", "other", other, isExecutable="true"), flows)
    assert played(xml).route == "ask tell after end"
    assert played(xml, {"events": ["Hello"]}).route == "end_2"


def test_a_loop_with_no_task_of_its_own_is_bounded_by_its_element():
    xml = definitions(
        body(
            ["start>s>g", "g>s =true", "g>end"], sub("s", ["start_in>a>end_s"]), gateway("g", default="g_end")
        )
    )
    assert [it.kind for it in read(xml)[1]] == ["unbounded"]
    result = played(xml, max_visits={"s": 2})
    assert (result.route, result.failure) == ("a a", "`s` was reached again after its 2 visits")


@pytest.mark.parametrize(
    ("part", "said"),
    [
        (node("adHocSubProcess", "a"), "`a`: a adHocSubProcess cannot be played."),
        (
            node("intermediateThrowEvent", "a", event("compensate")),
            "`a`: its compensateEventDefinition cannot be played.",
        ),
        (
            node("intermediateCatchEvent", "a", timer("0 0/5 * * * ?")),
            "`a`: its time cannot be evaluated: `0 0/5",
        ),
        (
            node("serviceTask", "a", extension("<camunda:executionListener/>")),
            "`a`: its executionListener cannot be played.",
        ),
        (node("callActivity", "a", calledElement="lost"), "`a`: it has no binding."),
        (node("callActivity", "a", calledElement="main"), "the process that it calls leads back to it"),
    ],
)
def test_what_cannot_be_played_is_refused_by_name(part, said):
    (fault,) = read(definitions(body(["start>a>end"], part)))[1]
    assert said in str(fault)


def test_a_process_with_no_variables_is_read_as_it_was_before_there_were_any():
    task = node("serviceTask", "my-task", mapping(("output", "=1", "x")))
    xml = definitions(
        body(
            ["start>my-task>g", "g>end my-task.list.0 = 'a'", "g>end_2"],
            task,
            gateway("g", default="g_end_2"),
        )
    )
    process, faults = read(xml, tasks={"my-task": {"prompt": "Go", "format": "json"}})
    assert faults == () and list(process.graph.expressions) == ["g_end"]


@pytest.mark.parametrize(
    ("paths", "nodes", "counts"),
    [
        (["start>f>a>j>c>end", "f>b>j"], [gateway("f", "parallel"), gateway("j", "parallel")], (1, 1, 1)),
        (["start>f>a>j>c>end", "f>b>j"], [gateway("f", "parallel"), gateway("j")], (1, 1, 2)),
        (["start>f", "f>a =true", "a>c>end", "f>b>c"], [gateway("f", default="f_b")], (1, 1, 1)),
        (["start>f>a>j>c>end", "f>b>j"], [gateway("f", "inclusive"), gateway("j", "inclusive")], (1, 1, 1)),
        (["start>a>end", "t>b>c>end"], [boundary("t", "a", timer("R3/P1D"), interrupts=False)], (1, 3, 3)),
        (
            ["start>s>c>end"],
            [
                sub(
                    "s",
                    ["start_in>a>b>end_s"],
                    first='<multiInstanceLoopCharacteristics camunda:collection="items"/>',
                )
            ],
            (4, 4, 1),
        ),
    ],
)
def test_the_plan_counts_each_branch_and_instance(paths, nodes, counts):
    process, faults = read(definitions(body(paths, *nodes)), variables={"items": []})
    visits = most_visits(process, ProcessCase({"items": [1, 2, 3, 4]}))
    assert faults == () and (visits["a"], visits["b"], visits["c"]) == counts


def test_spiff_s_payloads_and_declared_inputs_and_outputs_are_honoured():
    spiff = 'xmlns:s="http://spiffworkflow.org/bpmn/schema/1.0/core"'
    parts = f"<s:messagePayload {spiff}>{{'n': x + 1}}</s:messagePayload><s:messageVariable {spiff}>got</s:messageVariable>"
    declared = '<ioSpecification><dataInput id="x"/><dataOutput id="made"/></ioSpecification>'
    nodes = (
        node("sendTask", "tell", messageRef="m"),
        node("receiveTask", "get", messageRef="m"),
        node("callActivity", "call", calledElement="other"),
    )
    xml = definitions(
        body(["start>tell>get>call>end"], *nodes),
        node("message", "m", extension(parts)),
        node("process", "other", declared + body(["start_o>t>end_o"])),
    )
    data = played(xml, variables={"x": 1}, fixtures={"t": {"default": {"made": 5, "x": 7}}}).data
    assert (data["got"], data["made"], data["x"]) == ({"n": 2}, 5, 1)


def test_instances_can_follow_a_boundary_event_and_an_inclusive_split_can_lie_in_a_loop():
    twice = "<multiInstanceLoopCharacteristics><loopCardinality>2</loopCardinality></multiInstanceLoopCharacteristics>"
    nodes = boundary("broke", "a", event("error")), node("serviceTask", "b", twice)
    assert (
        played(
            definitions(body(["start>a>end", "broke>b>end"], *nodes)), {"fixtures": {"a": [{"error": "x"}]}}
        ).route
        == "a b b end"
    )
    paths = ["start>m>fork>a>join>g", "fork>some>b>met>join", "some>c>met", "g>m =visits.a < 2", "g>end"]
    gateways = [
        gateway("m"),
        gateway("g", default="g_end"),
        *(gateway(id, "parallel") for id in ("fork", "join")),
    ]
    xml = definitions(body(paths, *gateways, *(gateway(id, "inclusive") for id in ("some", "met"))))
    assert played(xml, max_visits={"m": 2}).route == "a b c a b c end"


def test_an_interruption_ends_every_instance():
    twice = "<multiInstanceLoopCharacteristics><loopCardinality>2</loopCardinality></multiInstanceLoopCharacteristics>"
    each = sub(
        "s",
        ["start_in>a>wait>never>end_in"],
        node("intermediateCatchEvent", "wait", timer("PT2H")),
        first=twice,
    )
    nodes = boundary("late", "s", timer("PT1H")), node("intermediateCatchEvent", "rest", timer("P1D"))
    assert (
        played(definitions(body(["start>s>end", "late>rest>end_late"], each, *nodes))).route == "a a end_late"
    )
    xml = definitions(
        body(
            ["start>a>end", "broke>end_error"],
            node("serviceTask", "a", twice),
            boundary("broke", "a", event("error")),
        )
    )
    assert played(xml, {"fixtures": {"a": [{"error": "x"}, {}]}}).route == "a a end_error"


def test_an_output_that_is_named_like_a_variable_sets_it():
    xml = definitions(
        body(["start>a>g", "g>end ${order.big}", "g>end_small"], gateway("g", default="g_end_small"))
    )
    task = {"output": "order", "default": {"big": True}}
    assert played(xml, variables={"order": {"big": False}}, fixtures={"a": task}).route == "a end"
