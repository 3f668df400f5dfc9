"""Other people's files, unedited. Each route was worked out by reading the file's conditions."""

import asyncio
import json
from pathlib import Path

import pytest

from apex_refinery.changes.case_sets import case_from_fields
from apex_refinery.engine.human_queue.prompts import Vote
from apex_refinery.engine.runners.interface import TrialReply
from apex_refinery.processes.drafts.bind import bind
from apex_refinery.processes.drafts.examples import example_of
from apex_refinery.processes.experiment.record import drawing as recorded
from apex_refinery.processes.kind import listed_files
from apex_refinery.processes.model.process import read_files
from apex_refinery.processes.play.trial import ProcessTrial
from apex_refinery.web.graphs import drawing
from support import unpack_public


@pytest.fixture(scope="module")
def drafted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("public")
    unpack_public("real-processes.tar.gz", folder)

    def process_at(ending):
        (graph,) = (it for it in folder.rglob("*.bpmn") if it.as_posix().endswith(ending))
        bindings = graph.with_suffix(".bindings.yaml")
        assert bindings.exists() or bind(graph).findings == []
        names = (graph.name, bindings.name, *listed_files(bindings.read_bytes()))
        return read_files({name: (graph.parent / name).read_bytes() for name in names}, bindings.name)[0]

    return process_at


class Everyone:
    """Agents and people, who give these values for whatever their task sets."""

    def __init__(self, values):
        self.values = values

    def said(self, task):
        required = ((name, it) for name, it in task.sets.items() if name in self.values or "?" not in it)
        return json.dumps({name: self.values.get(name, example_of(it)) for name, it in required})

    async def ask_agent(self, step, task, files):
        return TrialReply(self.said(task))

    async def ask_people(self, step, task):
        return [Vote(self.said(task))]


@pytest.mark.parametrize(
    ("file", "values", "taken", "skipped"),
    [
        ("Reference/C.1.0.bpmn", {"approved": True}, "Prepare Bank Transfer", "Rechnung klären"),
        (
            "Reference/C.1.0.bpmn",
            {"approved": False, "clarified": "no"},
            "Invoice not processed",
            "Archive Invoice",
        ),
        (
            "Reference/C.1.1.bpmn",
            {"approved": False, "clarified": "no"},
            "Rechnung klären",
            "Archive Invoice",
        ),
        (
            "Reference/C.9.0.bpmn",
            {"result.riskLevel": ["yellow", "red"]},
            "Reject application",
            "Decide on application",
        ),
        (
            "Reference/C.9.0.bpmn",
            {"result.riskLevel": ["yellow", "green"]},
            "Deliver confirmation",
            "Decide on application",
        ),
        (
            "Reference/C.9.0.bpmn",
            {"result.riskLevel": ["yellow"], "approved": False},
            "Decide on application",
            "Deliver confirmation",
        ),
        ("parse-bpmn/process.bpmn", {"foo": "other"}, "User Task A", "User Task B"),
        ("invokeRestService.bpmn", {"isHoliday": False}, "Pack for work", "Pack for holiday"),
        ("TwitterDemoProcess.bpmn", {"approved": False}, "Send rejection notification", "Publish on Twitter"),
        ("webapp/bpmn/loan-granting.bpmn", {"creditScores": [6, 9]}, "Grant loan", "Reject loan request"),
        ("webapp/bpmn/loan-granting.bpmn", {"creditScores": [5]}, "Reject loan request", "Grant loan"),
        ("json-variables/process.bpmn", {"customer.age": 21}, "Over 21", "Under 21"),
        ("react-example.bpmn", {"approved": False}, "Send Rejection Notice", "Archive Invoice"),
        (
            "user-guide-basics.bpmn",
            {"isRealChuckNorris": False, "whichNumber": "Some Other Chuck Norris"},
            "Call Some Other Check Norris",
            "Call The Real Chuck Norris",
        ),
        ("a22/A.2.2.bpmn", {"some_var": "a"}, "Task A", "Task B"),
        (
            "test/submit-invoice/submit-invoice.bpmn",
            {"isMatch": True},
            "Get Finance Approval",
            "Invoice Approval Rejected",
        ),
    ],
)
def test_the_route_follows_the_file_s_conditions(drafted, file, values, taken, skipped):
    process = drafted(file)
    given = {"route_approved": "Invoice Rejection by Finiance", "documents": [], "clarified": "no"} | values
    defaults = {id: it.default for id, it in process.bindings.fixtures.items()}
    fixtures = {
        id: [own]
        for id, it in defaults.items()
        if (own := {name: given[name] for name in it if name in given})
    }
    case = case_from_fields({"prompt": "Go", "variables": values, "fixtures": fixtures}, Path(), Path())
    trial = ProcessTrial(process, case, Everyone(given))
    assert asyncio.run(trial.run()).failure is None
    names = [process.graph.elements[id].name for id in (*trial.done, *trial.ends)]
    assert taken in names and skipped not in names
    assert skipped in (it.name for it in process.graph.elements.values())


def test_the_graph_keeps_the_file_s_layout_with_each_called_file_below(drafted):
    process = drafted("Reference/C.9.0.bpmn")
    shapes = {it.id: it for it in drawing(recorded(process)).shapes}
    own, called = (
        [it for id, it in shapes.items() if ("/" in id) == is_called] for is_called in (False, True)
    )
    assert all([it.x, it.y, it.width, it.height] == process.graph.places[it.id] for it in shapes.values())
    assert max(it.y + it.height for it in own) < min(it.y for it in called)
