import re
import subprocess
import sys

import pytest
import yaml

from apex_refinery.processes.model.conditions import read_condition
from apex_refinery.processes.model.process import read_process
from processes.newsroom import BINDINGS, EXAMPLE, GRAPH, bpmn
from support import FAKE_TOKEN

XML, YAML = ((EXAMPLE / name).read_text() for name in ("briefing.bpmn", "briefing.bindings.yaml"))
DRAFT = '<bpmn:serviceTask id="draft" name="Write the draft">'
APPROVED = '=review.decision = "approve"'
DATA = {"review": {"decision": "approve", "score": 7, "tags": ["a"], "sure": True}, "notes": "Tides rise"}


def faults(xml=XML, bindings=YAML):
    data = xml if isinstance(xml, bytes) else xml.encode()
    return {(it.kind, it.element) for it in read_process(data, bindings.encode())[1]}


def inside_draft(xml):
    return XML.replace(DRAFT, DRAFT + xml)


def extended(xml):
    return inside_draft(f'<bpmn:extensionElements xmlns:x="urn:x">{xml}</bpmn:extensionElements>')


@pytest.mark.parametrize(
    "xml",
    [
        XML,
        XML.replace("bpmn:", "bpmn2:").replace("xmlns:bpmn=", "xmlns:bpmn2="),
        XML.replace("bpmn:", "").replace("xmlns:bpmn=", "xmlns="),
        XML.replace("UTF-8", "UTF-16").replace("\n", "\r\n").encode("utf-16"),
        XML.replace(APPROVED, "<![CDATA[${review.decision == 'approve'}]]>"),
        XML.replace(
            "</bpmn:process>",
            '<bpmn:textAnnotation id="n"/><bpmn:dataObject id="d"/></bpmn:process><bpmn:process id="reader"/>',
        ),
        extended('<x:taskDefinition type="write"/><x:header key="apiKey" value="{{secrets.KEY}}"/>'),
    ],
    ids=["shipped", "prefix", "no prefix", "utf-16", "juel", "notes", "extensions"],
)
def test_what_modellers_save_is_read(xml):
    assert faults(xml) == set()


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ("{artifact: brefing}", "`brefing`"),
        ("{path: reveiw.decision}", "`reveiw`"),
        ("{path: review.decision}", None),
    ],
)
def test_the_result_is_something_that_a_task_makes(result, reason):
    bindings = YAML.replace("{artifact: briefing, version: last}", result)
    found = read_process(XML.encode(), bindings.encode())[1]
    assert [(it.line, reason in it.reason) for it in found] == [(3, True)] * bool(reason)


@pytest.mark.parametrize(
    ("xml", "fault"),
    [
        (
            XML.replace("</bpmn:process>", '<bpmn:endEvent id="lost"/></bpmn:process>'),
            ("unreachable", "lost"),
        ),
        (XML.replace("</bpmn:process>", '<bpmn:task id="extra"/></bpmn:process>'), ("unbound", "extra")),
        (XML.replace("bpmn:exclusiveGateway", "bpmn:complexGateway"), ("unsupported", "decided")),
        (XML.replace("bpmn:userTask", "bpmn:scriptTask"), ("unbound", "review")),
        (inside_draft("<bpmn:multiInstanceLoopCharacteristics/>"), ("unbound", "draft")),
        (extended("<x:preScript>import os</x:preScript>"), ("unsupported", "draft")),
        (XML.replace(APPROVED, "__import__('os').getcwd()"), ("unsupported", "to_publish")),
        (XML.replace('Expression">=', 'Expression" language="groovy">', 1), ("unsupported", "to_publish")),
        (XML.replace(APPROVED, '=review.verdict = "approve"'), ("unbound", "to_publish")),
        (XML.replace(' default="to_dropped"', ""), ("unbound", "to_dropped")),
        (inside_draft(f"<!-- {FAKE_TOKEN} -->"), ("credential", "draft")),
        (extended('<x:header key="password" value="swordfish"/>'), ("credential", "draft")),
        (XML.replace('targetRef="dropped"', 'targetRef="gone"'), ("malformed", "to_dropped")),
        (
            XML.replace("?>", '?><!DOCTYPE d [<!ENTITY e "text">]>').replace("Topic", "&e;"),
            ("unsupported", None),
        ),
        (XML[:900], ("malformed", None)),
    ],
    ids=lambda it: str(it) if isinstance(it, tuple) else "",
)
def test_a_fault_in_the_graph_names_its_element(xml, fault):
    assert fault in faults(xml)


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("    max_visits: 3\n", "", ("unbounded", "draft")),
        ("{{ notes }}", "{{ note }}", ("unbound", "draft")),
        ("You are a writer.", f"Use {FAKE_TOKEN}", ("credential", "draft")),
        ("    output: notes\n", "    output: notes\n    tools: [Bash]\n", ("above-ceiling", "research")),
        ("max_tokens: 300", "max_tokens: 900", ("above-ceiling", "research")),
        ("max_tokens: 300", "model: big", ("malformed", None)),
        ("max_visits: 3", "max_visit: 3", ("malformed", None)),
    ],
)
def test_a_fault_in_the_bindings_names_its_element(old, new, fault):
    assert faults(bindings=YAML.replace(old, new)) == {fault}


def test_too_many_parallel_splits_in_a_row_are_refused():
    elements = {f"{name}{n}": "parallelGateway" for n in range(11) for name in "ab"}
    flows = [flow for n in range(10) for flow in (f"a{n}>b{n}", f"b{n}>a{n + 1}", f"a{n}>a{n + 1}")]
    assert faults(bpmn(elements, ["start>a0", *flows, "a10>b10", "b10>end"]), "{}") == {("unsupported", "a9")}


def test_a_loop_that_avoids_the_bounded_task_is_unbounded():
    elements = {"a": "task", "g": "exclusiveGateway", "b": "task"}
    graph = bpmn(elements, ["start>a", "a>b", "b>g", "g>a a = 'x'", "g>b b = 'x'", "g>end default"])
    tasks = {"a": {"prompt": "A", "max_visits": 2}, "b": {"prompt": "B"}}
    assert faults(graph, yaml.safe_dump({"tasks": tasks})) == {("unbounded", "b")}


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ('= review.decision = "approve" and review.score >= 7', True),
        ("${review.decision eq 'deny' || !(review.score lt 8)}", False),
        ("review.decision in ['approve', 'deny'] and not review.missing", True),
        ('=review.decision in ("deny", "refine")', False),
        ('=contains(notes, "rise") and "a" in review.tags', True),
        ("#{review.sure}", True),
        ("review.decision not in ['approve']", False),
        ("review.sure == 1", False),
        ("review.decision > 3 or review.missing != null", False),
        ("review.decision.__class__ == None", True),
    ],
)
def test_conditions(text, holds):
    assert read_condition(text).is_true(DATA) is holds


@pytest.mark.parametrize("text", ["=", "a.b()", "a + 1 > 2", "a == ", "a == 'open", "(" * 500, "1 < a < 3"])
def test_anything_more_than_a_condition_is_refused(text):
    with pytest.raises(ValueError, match=r"not expected|too soon|more than"):
        read_condition(text)


def test_lint_and_validate_give_the_file_and_line_and_never_the_credential(newsroom):
    newsroom.write(GRAPH, inside_draft(f"<bpmn:documentation>{FAKE_TOKEN}</bpmn:documentation>"))
    newsroom.write(BINDINGS, YAML.replace("house-style", "lost-style"))
    linted, validated = (
        newsroom.apex(*it, "--json", code=1) for it in (["lint", GRAPH], ["process", "validate"])
    )
    line = XML[: XML.index(DRAFT)].count("\n") + 1
    assert [(it["rule"], it["path"], it["line"]) for it in linted.json["findings"]] == [
        ("process-credential", GRAPH, line)
    ]
    assert "`draft`: The bound skill 'lost-style' is not governed" in validated.json["findings"][1]["message"]
    assert (
        FAKE_TOKEN
        not in linted.out + validated.out + newsroom.apex("process", "show", "briefing", "--json").out
    )
    assert "process-credential" in newsroom.rules()


def test_without_the_extra_validation_works_and_a_run_says_what_to_install(newsroom):
    script = "import sys; sys.modules['SpiffWorkflow'] = None; from apex_refinery.cli.main import run;"
    script += "print([run(['process', 'validate']), run(['experiment', 'plan', 'flows/sources.yaml'])])"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=newsroom.root, capture_output=True, text=True, check=True
    )
    assert done.stdout.endswith("[0, 2]\n") and "install '.[bpmn]'" in done.stderr


@pytest.mark.parametrize(
    ("condition", "said"),
    [
        ('=review.decision = "aprove"', '`review.decision` is never "aprove"'),
        ('=review.decision in ("approve", "ok")', '`review.decision` is never "ok"'),
        ("${'yes' != review.decision}", '`review.decision` is never "yes"'),
        ('=review = "approve"', '`review` is never "approve"'),
        ("=notes &gt; 7", "`notes` is never a number"),
        ("not review.comment", "`review.comment` is never true"),
        ('=visits.review = "2"', '`visits.review` is never "2"'),
        ('=contains(notes, "x") and (notes) != null and "a" in draft and visits.draft = 1', None),
        ("review.decision not in ['deny', 'refine']", None),
    ],
)
def test_a_comparison_that_no_data_could_satisfy_names_its_flow(condition, said):
    found = read_process(XML.replace(APPROVED, condition).encode(), YAML.encode())[1]
    assert [(it.element, it.reason) for it in found] == [("to_publish", said)] * bool(said)


@pytest.mark.parametrize(
    ("xml", "is_credential"),
    [
        ('<x:field name="password"><x:string>hunter2hunter2</x:string></x:field>', True),
        ('<x:field name="clientSecret" stringValue="hunter2hunter2"/>', True),
        ('<x:input source="hunter2hunter2" target="authentication.token"/>', True),
        ('<x:input source="=&#34;hunter2hunter2&#34;" target="password"/>', True),
        ('<x:input source="=&#34;{{secrets.KEY}}&#34;" target="authentication.token"/>', False),
        ('<x:header key="Authorization" value="Bearer {{secrets.KEY}}"/>', False),
        ('<x:parameter id="token" value="&#34;secret:xero/OAuth&#34;"/>', False),
        ('<x:field name="password" stringValue="secret:DB_PASSWORD_2"/>', False),
        ('<x:parameter id="user" value="\'secret:BAMBOO_API_KEY\'"/>', False),
        ("<x:note>client_secret:Hunter2hunter2x9 </x:note>", True),
        ('<x:input source="600" target="data.maxTokens"/>', False),
    ],
)
def test_a_credential_is_found_in_the_fields_that_modellers_write(xml, is_credential):
    assert faults(extended(xml)) == ({("credential", "draft")} if is_credential else set())


@pytest.mark.parametrize(
    ("flows", "found"),
    [
        (["start>g", "g>a input = 'x'", "g>b default", "a>join", "b>join", "join>end"], "join"),
        (["start>join", "join>a", "a>b", "b>g", "g>join a = 'x'", "g>end default"], None),
        (["start>a", "a>g", "a>end", "g>b a = 'x'", "g>join default", "b>join", "join>end"], "join"),
        (["start>a", "a>b", "a>g", "g>join", "b>join", "join>end"], None),
    ],
)
def test_branches_that_cannot_meet_or_cannot_be_chosen_are_named(flows, found):
    graph = bpmn({"g": "exclusiveGateway", "a": "task", "b": "task", "join": "parallelGateway"}, flows)
    tasks = {id: {"prompt": "Go", "max_visits": 2} for id in "ab"}
    assert [id for _, id in faults(graph, yaml.safe_dump({"tasks": tasks}))] == [found] * bool(found)


def test_a_default_flow_must_leave_its_gateway():
    assert ("malformed", "decided") in faults(re.sub(r'default="\w+"', 'default="to_review"', XML))


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("{{ notes }}", "{{ notes | upper }}", {("unsupported", "draft")}),
        ("{{ notes }}", "{{ notes[0] }}", {("unsupported", "draft")}),
        ("You are a writer.", "You write on {{ input }}.", {("unsupported", "draft")}),
        ("{{ notes }}", "{{ user | upper }}", set()),
        ("temperature: 0", "n_predict: -1", {("above-ceiling", "research")}),
        ("temperature: 0", "max_output_tokens: 9000", {("above-ceiling", "research")}),
    ],
)
def test_a_binding_that_would_not_do_what_it_says_names_its_task(old, new, found):
    assert faults(bindings=YAML.replace(old, new)) == found
