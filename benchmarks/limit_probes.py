"""For each limit, a command whose input reaches a given amount. Sizes are filled with what costs most."""

import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import islice, pairwise, product
from pathlib import Path
from string import ascii_lowercase
from typing import Any, NamedTuple
from unittest import mock

from apex_refinery.common import limits
from stand_in import Raw, Request, StandIn
from support import GREET, Repo, skill_text

Command = Sequence[str]


class Site(NamedTuple):
    repo: Repo
    exits: ExitStack
    stdin: Path


class Probe(NamedTuple):
    limit: int
    prepare: Callable[[Site, int], Command]
    sign: str = "{:,}"
    """How the output names the limit. An excerpt has none."""
    codes: tuple[int, ...] = (0,)
    proof: str = ""
    """In the output at the limit, where the exit code does not show that it worked."""


def _filled(size: int, unit: str, head: str = "", tail: str = "") -> str:
    room = size - len(head) - len(tail)
    return head + unit * (room // len(unit)) + " " * (room % len(unit)) + tail


def _skill(site: Site, header: str = "", body: str = "Do it.\n") -> Command:
    site.repo.write(GREET, f"---\nname: greet\ndescription: Greet.\n{header}---\n{body}")
    return "lint", "skills/greet"


def _skill_file(site: Site, size: int) -> Command:
    site.repo.write(GREET, _filled(size, "- [a](b) *c*\n", skill_text("greet")))
    return "lint", "skills/greet"


def _front_matter(site: Site, size: int) -> Command:
    return _skill(site, _filled(size - len("name: greet\ndescription: Greet.\n"), "[],", "x: [", "]\n"))


def _aliases(site: Site, number: int) -> Command:
    return _skill(
        site, f"x: &a [{'1,' * 99}]\nz: &b 1\ny: [{'*a,' * (number // 100)}{'*b,' * (number % 100)}]\n"
    )


def _links(site: Site, size: int) -> Command:
    site.repo.write("skills/greet/a.md", _filled(size, "> - a\n", "[a]: gone.md\n"))
    return "lint", "skills/greet"


def _symbolic_links(site: Site, hops: int) -> Command:
    site.repo.write("chain/0", skill_text("linked"))
    for hop in range(1, hops):
        (site.repo.root / f"chain/{hop}").symlink_to(str(hop - 1))
    (site.repo.root / "skills/linked").mkdir()
    (site.repo.root / "skills/linked/SKILL.md").symlink_to(f"../../chain/{hops - 1}")
    return ("check",)


def _input(site: Site, size: int) -> Command:
    site.stdin.write_text(_filled(size, "key: *a* 1\n", tail="."))
    return "improve-skill", "greet", "--failure=-"


def _edit(site: Site, size: int) -> Command:
    lines = [f"Line {number:09}.\n" for number in range(size // 16)]
    site.repo.write("skills/greet/a.txt", "".join(lines))
    site.repo.commit()
    lines[::100] = [it.upper() for it in lines[::100]]
    site.repo.write("skills/greet/a.txt", "".join(lines).ljust(size))
    return "improve-skill", "greet", "--failure=a", "--from-worktree"


def _record(site: Site, size: int) -> Command:
    """Rows, as a large record has them."""
    [path] = site.repo.glob("18_registry/changes/*.yaml")
    row = '- {"path": "skills/greet/SKILL.md", "sha256": "' + "a" * 64 + '"}\n'
    site.repo.write(
        path,
        _filled(size, row, site.repo.read(path) + "more:\n", '- {"a": 1}\n').replace(' - {"a"', '- { "a"'),
    )
    return ("check",)


def _junit(site: Site, size: int) -> Command:
    failed = '<testcase name="b"><failure message="c"/></testcase></testsuite>'
    site.repo.write(
        "a.xml", _filled(size, '<testcase classname="tests.a" name="b" time="0.01"/>', "<testsuite>", failed)
    )
    return "improve-skill", "greet", "--from-junit=a.xml"


def _log(site: Site, size: int) -> Command:
    site.repo.write(
        "a.log", _filled(size, "E   assert 1 == 2\n", tail="\nFAILED skills/greet/t.py::b - no\n")
    )
    return "capture", "a.log", "--dry-run"


def _corrected(correction: str) -> str:
    reply = {"attributionSkill": "greet", "message": {"content": [{"type": "text", "text": "Hey."}]}}
    rows = [{"type": "user", "message": {"content": "Greet them."}}, {"type": "assistant", **reply}]
    rows += [{"type": "user", "uuid": correction[-40:], "message": {"content": correction}}]
    return "".join(json.dumps(row) + "\n" for row in rows)


def _transcript_row(site: Site, size: int) -> Command:
    around = len(_corrected("x" * 40).splitlines(keepends=True)[-1]) - 40
    site.repo.write("a.jsonl", _corrected(_filled(size - around, "x ", "No, I told you to use the name. ")))
    return "capture", "a.jsonl", "--dry-run"


def _captures(site: Site, number: int) -> Command:
    site.repo.write(
        "a.jsonl", "".join(_corrected(f"No, I told you to use name {it}.") for it in range(number))
    )
    return "capture", "a.jsonl", "--dry-run", "--json"


def _hook(site: Site, size: int) -> Command:
    site.repo.propose()
    head = '{"hook_event_name": "PostToolUse", "tool_name": "Skill", "tool_input": {"skill": "greet"}, "a": "'
    site.stdin.write_text(_filled(size, "line\\n", head, '"}'))
    return ("hook",)


def _task(site: Site, size: int) -> Command:
    site.stdin.write_text("a" * size)
    return "retry", "--task=-", "--failure=AssertionError", "--prompt-only"


def _experiment(
    site: Site, verb: str = "plan", reply: Any = "a", cases: Any = None, **design: Any
) -> Command:
    model = site.exits.enter_context(StandIn(reply if callable(reply) else lambda asked: reply))
    runner = {"kind": "openai", "base_url": model.url, "model": "small", "retries": design.pop("retries", 0)}
    usual = {"subject": "greet", "hypothesis": "It helps.", "runner": runner, "judge": runner, "rounds": 1}
    usual |= {"variants": {"B": {"append": "B."}}, "cases": "cases.yaml", "rounds_reason": "A limit"}
    if not isinstance(cases, str):
        cases = json.dumps(
            [{"prompt": "Go", "assert": [{"type": "contains", "value": "a"}], **(cases or {})}]
        )
    site.repo.write("lab/cases.yaml", cases)
    site.repo.write("lab/a.yaml", json.dumps(usual | design))
    return "experiment", verb, "lab/a.yaml", *(("--yes", "--accept-no-sandbox") if verb == "run" else ())


def _cases(site: Site, number: int) -> Command:
    rows = (f"- {{prompt: Go {it}, assert: [{{type: contains, value: a}}]}}\n" for it in range(number))
    return _experiment(site, cases="".join(rows))


def _case_files(site: Site, number: int, size: int = 1) -> Command:
    for each in range(number):
        site.repo.write(f"lab/in/{each}", "a" * size)
    return _experiment(site, cases={"files": ["in"]}, runner=_command("print('a')"))


def _command(code: str) -> dict[str, Any]:
    return {"kind": "command", "command": ["{python}", "-c", code], "protocol": "text"}


def _trial(code: str, site: Site, amount: int) -> Command:
    return _experiment(site, "run", runner=_command(code.format(amount) + "\nprint('a')"))


def _reply(site: Site, size: int) -> Command:
    head, tail = '{"choices": [{"finish_reason": "stop", "message": {"content": "', '"}}]}'
    return _experiment(site, "run", Raw(200, _filled(size, "a key ", head, tail)))


def _judged(site: Site, size: int) -> Command:
    def answer(asked: Request) -> str:
        # The judge must first fail the wrong answers of its controls.
        passes = not re.search(r"is (?:36|48)\.", asked.prompt)
        ruling = json.dumps({"rulings": [{"criterion": 1, "pass": passes}]})
        return "a" * size if asked.prompt == "Go" else ruling

    return _experiment(site, "run", answer, {"assert": [{"type": "llm-rubric", "value": "It is long."}]})


def _word_list(site: Site, size: int) -> Command:
    words = map("".join, islice(product(ascii_lowercase, repeat=7), size // 8))
    site.repo.write("words", "\n".join(words).ljust(size))
    site.exits.enter_context(mock.patch.dict(os.environ, APEX_WORD_LIST=str(site.repo.root / "words")))
    return _experiment(site, "run", "_ _ _ _ _ _ _", {"assert": [{"type": "hangman"}]})


def _process(
    site: Site, flows: list[tuple[str, str]], more: str = "", task: str = "", people: str = ""
) -> Command:
    """The first letter of an id gives its type."""
    types = {"s": "startEvent", "e": "endEvent", "t": "serviceTask", "p": "parallelGateway", "u": "userTask"}
    ids = dict.fromkeys(id for flow in flows for id in flow)
    parts = [f'<{types[id[0]]} id="{id}"/>' for id in ids if id[0] in types]
    parts += [f'<sequenceFlow id="f{n}" sourceRef="{a}" targetRef="{b}"/>' for n, (a, b) in enumerate(flows)]
    model = '<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"><process id="flow">'
    site.repo.write("flow.bpmn", f"{model}{''.join(parts)}{more}</process></definitions>")
    tasks = "".join(f"  {id}: {{prompt: Go{task}}}\n" for id in ids if id[0] == "t")
    site.repo.write("flow.bindings.yaml", f"description: A flow.\ntasks:\n{tasks}{people}")
    return "lint", "flow.bindings.yaml"


def _row(tasks: int) -> list[tuple[str, str]]:
    return list(pairwise(["s", *(f"t{it}" for it in range(tasks)), "e"]))


def _elements(site: Site, number: int) -> Command:
    # A row has an odd number of parts. A second flow between two gateways makes it even.
    row = list(pairwise(["s", *(f"t{it}" for it in range((number - 7) // 2)), "p0", "p1", "e"]))
    return _process(site, row + [("p0", "p1")] * (1 - number % 2))


def _played(site: Site, flows: list[tuple[str, str]]) -> Command:
    _process(site, flows)
    site.repo.commit()
    site.repo.write("lab/b.yaml", site.repo.read("flow.bindings.yaml").replace("Go", "Do"))
    return _experiment(site, "run", subject="flow", variants={"B": {"path": "b.yaml"}})


def _branchings(site: Site, ways: int) -> Command:
    flows = [("s", "p0"), ("p3", "t"), ("t", "e")]
    for stage, width in enumerate((10, 10, 10) if ways == 1000 else (7, 11, 13)):
        flows += [
            flow for it in range(width) for flow in pairwise((f"p{stage}", f"t{stage}_{it}", f"p{stage + 1}"))
        ]
    return _played(site, flows)


def _condition(site: Site, characters: int) -> Command:
    condition = "len(t0) != len('".ljust(characters - 2, "a") + "')"
    more = '<exclusiveGateway id="x" default="f2"/><sequenceFlow id="c" sourceRef="x" targetRef="e">'
    more += f"<conditionExpression>{condition}</conditionExpression></sequenceFlow>"
    return _process(site, [("s", "t0"), ("t0", "x"), ("x", "e")], more)


def _voters(site: Site, number: int) -> Command:
    people = f"people:\n  u: {{prompt: Well, options: [approve, deny], by: consensus, voters: {number}}}\n"
    return _process(site, [("s", "t"), ("t", "u"), ("u", "e")], people=people)


def _variants(site: Site, number: int) -> Command:
    return _experiment(site, variants={f"v{it}": {"append": f"{it}."} for it in range(number - 1)})


_RAN = {"codes": (0, 1), "proof": "1/1"}
_PLANS = {"codes": (0, 1), "proof": "Next: apex experiment run"}
_FINDS = {"codes": (0, 1), "proof": "1 skill checked"}
PROBES = {
    "text-file": Probe(limits.TEXT_FILE_BYTES, _skill_file),
    "front-matter": Probe(limits.SKILL_YAML_BYTES, _front_matter, **_FINDS),
    "yaml-depth": Probe(
        limits.YAML_DEPTH, lambda site, n: _skill(site, f"x: {'[' * (n - 1)}{']' * (n - 1)}\n"), **_FINDS
    ),
    "yaml-aliases": Probe(limits.YAML_ALIASED_NODES, _aliases, **_FINDS),
    "linked-markdown": Probe(limits.LINKED_MARKDOWN_BYTES, _links),
    "lint-suspects": Probe(
        limits.LINT_SUSPECTS_PER_FILE, lambda site, n: _skill(site, body="[a](b)\n" * n), "of {:,} suspect"
    ),
    "symbolic-links": Probe(limits.SYMLINK_HOPS, _symbolic_links, "{} links", (0, 1), "4 skills"),
    "input": Probe(limits.INPUT_BYTES, _input),
    "evidence": Probe(
        200,
        lambda site, n: ("improve-skill", "greet", "--failure=a", *(f"--evidence={it}" for it in range(n))),
        "limit is {}",
    ),
    "edit": Probe(limits.EDIT_BYTES, _edit),
    "record": Probe(limits.RECORD_BYTES, _record, codes=(0, 1), proof="skills checked"),
    "junit": Probe(limits.RECORD_BYTES, _junit),
    "lesson": Probe(
        limits.LESSON_CHARACTERS, lambda site, n: ("memory", "--save=a", "--what=" + "b" * (n - 1))
    ),
    "task": Probe(limits.TASK_CHARACTERS, _task),
    "log": Probe(limits.CAPTURED_LOG_BYTES, _log, "", proof="t.py::b"),
    "transcript-row": Probe(limits.TRANSCRIPT_ROW_BYTES, _transcript_row, "", proof="I told you"),
    "captures": Probe(limits.CAPTURES_PER_FILE, _captures, "newest {:,}"),
    "hook": Probe(limits.HOOK_PAYLOAD_BYTES, _hook, proof="Forgot the name"),
    "cases": Probe(limits.CASES_PER_SET, _cases, "more than {:,}", **_PLANS),
    "case-files": Probe(limits.TRIAL_FILES, _case_files, **_PLANS),
    "case-bytes": Probe(limits.TRIAL_FILE_BYTES, lambda site, n: _case_files(site, 1, n), **_PLANS),
    "variants": Probe(limits.VARIANTS, _variants, f"1 to {limits.VARIANTS - 1} beside A", **_PLANS),
    "rounds": Probe(limits.ROUNDS, lambda site, n: _experiment(site, rounds=n), "above {}", **_PLANS),
    "concurrency": Probe(
        limits.CONCURRENCY,
        lambda site, n: _experiment(site, "run", concurrency=n, rounds=200),
        "above {}",
        (0, 1),
        "200/200",
    ),
    "retries": Probe(
        limits.REQUEST_RETRIES, lambda site, n: _experiment(site, retries=n), "above {}", **_PLANS
    ),
    "reply": Probe(limits.MODEL_REPLY_BYTES, _reply, **_RAN),
    "word-list": Probe(limits.WORD_LIST_BYTES, _word_list, codes=(0, 1), proof="100% complete"),
    "judged": Probe(limits.JUDGED_CHARACTERS, _judged, **_RAN),
    "trial-files": Probe(
        limits.TRIAL_FILES, partial(_trial, "for n in range({}): open(str(n), 'w').close()"), **_RAN
    ),
    "trial-bytes": Probe(limits.TRIAL_FILE_BYTES, partial(_trial, "open('a', 'w').write('a' * {})"), **_RAN),
    "output": Probe(limits.PROCESS_OUTPUT_BYTES, partial(_trial, "print('a' * ({} - 3))"), "", **_RAN),
    "process-elements": Probe(limits.PROCESS_ELEMENTS, _elements, "{} elements"),
    "process-branchings": Probe(limits.PROCESS_BRANCHINGS, _branchings, **_RAN),
    "process-steps": Probe(
        limits.PROCESS_STEPS, lambda site, n: _played(site, _row(n)), "within {} tasks", **_RAN
    ),
    "process-visits": Probe(
        limits.PROCESS_VISITS, lambda site, n: _process(site, _row(1), task=f", max_visits: {n}"), "above {}"
    ),
    "process-voters": Probe(limits.PROCESS_VOTERS, _voters, "above {}"),
    "condition": Probe(limits.EXPRESSION_CHARACTERS, _condition, "{:,} characters"),
}
