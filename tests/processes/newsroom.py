"""The shipped example in a governed repository, a scripted model for it, and small graphs."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import yaml

from support import PROJECT, Repo

EXAMPLE = PROJECT / "examples" / "processes"
GRAPH, BINDINGS = "flows/briefing.bpmn", "flows/briefing.bindings.yaml"
FILE = "flows/sources.yaml"
KEY = "editorial-review"


def model_answer(request):
    """The writer names sources only when told to, and gives an example only when asked for one."""
    system, prompt = request.system, request.prompt
    if "researcher" in system:
        return f"Facts on {prompt.rpartition(': ')[2]}."
    if "You are a writer" in system:
        topic = prompt.splitlines()[0].partition(": ")[2]
        return (
            f"{topic}, in brief."
            + " For example." * ("example" in prompt)
            + "\nSources: a book" * ("Sources:" in prompt)
        )
    if "stand in for a person" in system:
        is_content = "For example" in prompt or "lenient" in system
        return json.dumps(
            {
                "answer": "approve" if is_content else "refine",
                "comment": "" if is_content else "Give an example.",
            }
        )
    quoted = prompt.partition("\n\n")[2]
    return f"{quoted} Tightened." if "copy editor" in system else f"# Briefing\n{quoted}"


class Newsroom(Repo):
    def furnish(self):
        shutil.copytree(EXAMPLE, self.root / "flows")
        self.commit("Add the process")
        self.apex("record", "briefing", "house-style", "--reason", "New")

    def design(self, url, *, cases=2, **changes):
        """The example's experiment on its first cases."""
        self.write("flows/some.yaml", yaml.safe_dump(self.load("flows/cases.yaml")[:cases]))
        runner = {"kind": "openai", "base_url": url, "model": "small", "retries": 0}
        fields = yaml.safe_load((EXAMPLE / "sources.yaml").read_text()) | {
            "runner": runner,
            "cases": "some.yaml",
        }
        self.write(FILE, yaml.safe_dump(fields | changes))

    def run(self, *flags, source=FILE):
        # In a thread, because Playwright keeps an event loop running in this one.
        with ThreadPoolExecutor(1) as pool:
            ran = pool.submit(self.apex, "experiment", "run", source, "--yes", "--json", *flags, code=None)
        ran = ran.result().json
        assert "error" not in ran, ran
        return ran

    def bundles(self):
        return self.apex("experiment", "answer", "--json").json["bundles"]

    def answer(self, bundle, answer, *flags):
        pairs = [f"{item['label']}={answer}" for item in bundle["items"]]
        return self.apex("experiment", "answer", bundle["id"], *pairs, "--no-resume", "--json", *flags).json

    def settled(self, id):
        """Once the run in the background has gone as far as it can."""
        deadline = time.monotonic() + 45
        while (status := self.apex("experiment", "status", id, "--json").json)["state"] in (
            "running",
            "unfiled",
            "answered",
        ):
            assert time.monotonic() < deadline, status
            time.sleep(0.2)
        return status

    def record_of(self, id):
        return self.load(f"13_skills/skill_refinery/experiments/{id}.yaml")

    def rewrite(self, graph, bindings):
        self.write(GRAPH, graph)
        self.write(BINDINGS, yaml.safe_dump(bindings, sort_keys=False))


def bpmn(elements, flows):
    """`elements` maps ids to tags. A flow is `source>target`, then any condition, or `default`."""
    parts, defaults = [], {}
    for flow in flows:
        ends, _, condition = flow.partition(" ")
        source, target = ends.split(">")
        if condition == "default":
            defaults[source], condition = f' default="{source}_{target}"', ""
        inner = f"<conditionExpression><![CDATA[{condition}]]></conditionExpression>" * bool(condition)
        parts.append(
            f'<sequenceFlow id="{source}_{target}" sourceRef="{source}" targetRef="{target}">{inner}</sequenceFlow>'
        )
    tags = {"start": "startEvent", "end": "endEvent", **elements}
    parts += [f'<{tag} id="{id}"{defaults.get(id, "")}/>' for id, tag in tags.items()]
    body = "\n".join(parts)
    return f'<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL">\n<process id="p">\n{body}\n</process></definitions>'
