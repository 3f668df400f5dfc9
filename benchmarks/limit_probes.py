"""The probes of skills, records, failures and experiments. Each makes a command's input reach an amount."""

import json
import os
import re
from functools import partial
from itertools import islice, product
from string import ascii_lowercase
from unittest import mock

from apex_refinery.common import limits
from probe import PLANS, RAN, Command, Probe, Site, command_runner, experiment, filled
from stand_in import Raw, Request
from support import GREET, skill_text


def _skill(site: Site, header: str = "", body: str = "Do it.\n") -> Command:
    site.repo.write(GREET, f"---\nname: greet\ndescription: Greet.\n{header}---\n{body}")
    return "lint", "skills/greet"


def _skill_file(site: Site, size: int) -> Command:
    site.repo.write(GREET, filled(size, "- [a](b) *c*\n", skill_text("greet")))
    return "lint", "skills/greet"


def _front_matter(site: Site, size: int) -> Command:
    return _skill(site, filled(size - len("name: greet\ndescription: Greet.\n"), "[],", "x: [", "]\n"))


def _aliases(site: Site, number: int) -> Command:
    return _skill(
        site, f"x: &a [{'1,' * 99}]\nz: &b 1\ny: [{'*a,' * (number // 100)}{'*b,' * (number % 100)}]\n"
    )


def _links(site: Site, size: int) -> Command:
    site.repo.write("skills/greet/a.md", filled(size, "> - a\n", "[a]: gone.md\n"))
    return "lint", "skills/greet"


def _symbolic_links(site: Site, hops: int) -> Command:
    site.repo.write("chain/0", skill_text("linked"))
    for hop in range(1, hops):
        (site.repo.root / f"chain/{hop}").symlink_to(str(hop - 1))
    (site.repo.root / "skills/linked").mkdir()
    (site.repo.root / "skills/linked/SKILL.md").symlink_to(f"../../chain/{hops - 1}")
    return ("check",)


def _input(site: Site, size: int) -> Command:
    site.stdin.write_text(filled(size, "key: *a* 1\n", tail="."))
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
        filled(size, row, site.repo.read(path) + "more:\n", '- {"a": 1}\n').replace(' - {"a"', '- { "a"'),
    )
    return ("check",)


def _junit(site: Site, size: int) -> Command:
    failed = '<testcase name="b"><failure message="c"/></testcase></testsuite>'
    site.repo.write(
        "a.xml", filled(size, '<testcase classname="tests.a" name="b" time="0.01"/>', "<testsuite>", failed)
    )
    return "improve-skill", "greet", "--from-junit=a.xml"


def _log(site: Site, size: int) -> Command:
    site.repo.write("a.log", filled(size, "E   assert 1 == 2\n", tail="\nFAILED skills/greet/t.py::b - no\n"))
    return "capture", "a.log", "--dry-run"


def _corrected(correction: str) -> str:
    reply = {"attributionSkill": "greet", "message": {"content": [{"type": "text", "text": "Hey."}]}}
    rows = [{"type": "user", "message": {"content": "Greet them."}}, {"type": "assistant", **reply}]
    rows += [{"type": "user", "uuid": correction[-40:], "message": {"content": correction}}]
    return "".join(json.dumps(row) + "\n" for row in rows)


def _transcript_row(site: Site, size: int) -> Command:
    around = len(_corrected("x" * 40).splitlines(keepends=True)[-1]) - 40
    site.repo.write("a.jsonl", _corrected(filled(size - around, "x ", "No, I told you to use the name. ")))
    return "capture", "a.jsonl", "--dry-run"


def _captures(site: Site, number: int) -> Command:
    site.repo.write(
        "a.jsonl", "".join(_corrected(f"No, I told you to use name {it}.") for it in range(number))
    )
    return "capture", "a.jsonl", "--dry-run", "--json"


def _hook(site: Site, size: int) -> Command:
    site.repo.propose()
    head = '{"hook_event_name": "PostToolUse", "tool_name": "Skill", "tool_input": {"skill": "greet"}, "a": "'
    site.stdin.write_text(filled(size, "line\\n", head, '"}'))
    return ("hook",)


def _task(site: Site, size: int) -> Command:
    site.stdin.write_text("a" * size)
    return "retry", "--task=-", "--failure=AssertionError", "--prompt-only"


def _cases(site: Site, number: int) -> Command:
    rows = (f"- {{prompt: Go {it}, assert: [{{type: contains, value: a}}]}}\n" for it in range(number))
    return experiment(site, cases="".join(rows))


def _trials(site: Site, number: int) -> Command:
    rows = [
        {"prompt": f"Go {it}", "assert": [{"type": "contains", "value": "a"}]}
        for it in range(-(-number // 2000))
    ]
    return experiment(site, cases=json.dumps(rows), rounds=1000)


def _case_files(site: Site, number: int, size: int = 1) -> Command:
    for each in range(number):
        site.repo.write(f"lab/in/{each}", "a" * size)
    return experiment(site, cases={"files": ["in"]}, runner=command_runner("print('a')"))


def _trial(code: str, site: Site, amount: int) -> Command:
    return experiment(site, "run", runner=command_runner(code.format(amount) + "\nprint('a')"))


def _reply(site: Site, size: int) -> Command:
    head, tail = '{"choices": [{"finish_reason": "stop", "message": {"content": "', '"}}]}'
    return experiment(site, "run", Raw(200, filled(size, "a key ", head, tail)))


def _judged(site: Site, size: int) -> Command:
    def answer(asked: Request) -> str:
        # The judge must first fail the wrong answers of its controls.
        passes = not re.search(r"is (?:36|48)\.", asked.prompt)
        ruling = json.dumps({"rulings": [{"criterion": 1, "pass": passes}]})
        return "a" * size if asked.prompt == "Go" else ruling

    return experiment(site, "run", answer, {"assert": [{"type": "llm-rubric", "value": "It is long."}]})


def _word_list(site: Site, size: int) -> Command:
    words = map("".join, islice(product(ascii_lowercase, repeat=7), size // 8))
    site.repo.write("words", "\n".join(words).ljust(size))
    site.exits.enter_context(mock.patch.dict(os.environ, APEX_WORD_LIST=str(site.repo.root / "words")))
    return experiment(site, "run", "_ _ _ _ _ _ _", {"assert": [{"type": "hangman"}]})


def _variants(site: Site, number: int) -> Command:
    return experiment(site, variants={f"v{it}": {"append": f"{it}."} for it in range(number - 1)})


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
    "cases": Probe(limits.CASES_PER_SET, _cases, "more than {:,}", **PLANS),
    "case-files": Probe(limits.TRIAL_FILES, _case_files, **PLANS),
    "case-bytes": Probe(limits.TRIAL_FILE_BYTES, lambda site, n: _case_files(site, 1, n), **PLANS),
    "variants": Probe(limits.VARIANTS, _variants, f"1 to {limits.VARIANTS - 1} beside A", **PLANS),
    "rounds": Probe(limits.ROUNDS, lambda site, n: experiment(site, rounds=n), "above {}", **PLANS),
    "concurrency": Probe(
        limits.CONCURRENCY,
        lambda site, n: experiment(site, "run", concurrency=n, rounds=200),
        "above {}",
        (0, 1),
        "200/200",
    ),
    "retries": Probe(
        limits.REQUEST_RETRIES, lambda site, n: experiment(site, retries=n), "above {}", **PLANS
    ),
    "trials": Probe(limits.TRIALS_PER_EXPERIMENT, _trials, "limit is {:,}", **PLANS),
    "reply": Probe(limits.MODEL_REPLY_BYTES, _reply, **RAN),
    "word-list": Probe(limits.WORD_LIST_BYTES, _word_list, codes=(0, 1), proof="100% complete"),
    "judged": Probe(limits.JUDGED_CHARACTERS, _judged, **RAN),
    "trial-files": Probe(
        limits.TRIAL_FILES, partial(_trial, "for n in range({}): open(str(n), 'w').close()"), **RAN
    ),
    "trial-bytes": Probe(limits.TRIAL_FILE_BYTES, partial(_trial, "open('a', 'w').write('a' * {})"), **RAN),
    "output": Probe(limits.PROCESS_OUTPUT_BYTES, partial(_trial, "print('a' * ({} - 3))"), "", **RAN),
}
