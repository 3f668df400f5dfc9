"""Do Apex and promptfoo send the same prompts, and give the same grades?

    python benchmarks/promptfoo_parity.py [CONFIG]...

Both run each configuration against one stand-in on loopback, which echoes the last message. Tests that need
a judge are compared by their prompts alone. Run `benchmarks/peers.py --evals` first, then this with no
network and Node 22.22 or later on PATH.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

import peers
from apex_refinery.engine import run as engine
from apex_refinery.engine.case_formats.reader import read_entries
from apex_refinery.engine.cases.case import Case, Check
from apex_refinery.engine.check_types.table import rubrics_of
from apex_refinery.engine.preparation import ExperimentContext, prepare
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.spec import parse_spec

Messages = tuple[tuple[str, str], ...]

OUTPUTS = ("Hello, world", '{"n":2}', 'So {"n": 0} it is', "7")
ASSERTIONS = """
- {type: equals, value: "7"}
- {type: not-icontains, value: HELLO}
- {type: contains-any, value: "world, 7"}
- {type: regex, value: '^\\d$'}
- {type: is-json}
- {type: contains-json}
- {type: contains-json, value: {properties: {n: {minimum: 1}}}}
- {type: word-count, value: {max: 2}}
- {type: javascript, value: "output.length > 8"}
- {type: javascript, value: "output.length / 16", threshold: 0.7}
- {type: not-javascript, value: "JSON.parse(output).n === 2"}
- {type: javascript, value: "const size = output.length; size === 1"}
- {type: javascript, value: "const text = context.vars.text;\\nreturn text === output;"}
- {type: javascript, value: "({pass: true, score: output.length / 16, reason: ''})", threshold: 0.7}
- {type: javascript, value: "output"}
- {type: javascript, value: "file://check.js:isShort", config: {most: 8}}
- {type: python, value: "json.loads(output)['n'] > 1"}
- {type: not-python, value: "len(output) > 8"}
- {type: python, value: "size = len(output)\\nreturn size / 16", threshold: 0.7}
- {type: python, value: "{'pass': True, 'score': len(output) / 16, 'reason': ''}", threshold: 0.7}
- {type: python, value: "file://check.py"}
- {type: assert-set, assert: [{type: contains, value: n}, {type: is-json}]}
"""
TEMPLATES = """
prompts: ["{{ a }}|{% if b %}yes{% endif %}|{{ c | upper }}", chat.yaml, "file://prompts/*.txt", chat.json]
defaultTest: {vars: {b: 1, c: c}, assert: [{type: contains, value: "1"}]}
tests:
- vars: {a: 'say "hi"'}
- vars: {a: [one, two]}
- {vars: {a: [p, q]}, options: {disableVarExpansion: true}}
- vars: {a: [1, 2.0], b: [[]]}
- vars: {a: {k: 1}}
- vars: {a: "file://data.yaml"}
- vars: {a: "file://prompts/*.txt"}
- vars: {a: "{{ c | upper }} 1"}
- vars: {a: "line\\nline\\n", b: ""}
- file://more.csv
scenarios: [{config: [{vars: {a: x}}, {vars: {a: y1}}], tests: [{vars: {c: z}}]}]
"""
FILES = {
    "check.js": "module.exports.isShort = (output, context) => output.length <= context.config.most;",
    "check.py": "def get_assert(output, context):\n    return 'o' in output",
    "chat.yaml": '- role: user\n  content: "YAML {{ a }}"\n',
    "chat.json": '[{"role": "user", "content": "JSON {{ a }}"}]',
    "prompts/one.txt": "One {{ c }}\n---\nTwo {{ c }}\n",
    "data.yaml": "k: [1, b]\n",
    "more.csv": "a,__expected\nrow,fn:output.includes('row')\n",
    "templates.yaml": TEMPLATES,
}


class Echo(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        said = request["messages"]  # promptfoo puts any prompt that is JSON here.
        message = {
            "role": "assistant",
            "content": said[-1]["content"]
            if isinstance(said, list)
            else json.dumps(said, separators=(",", ":")),
        }
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        body = json.dumps(
            {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}
        ).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def own_configurations(folder: Path) -> list[Path]:
    tests = [
        {"vars": {"text": text}, "assert": [it]} for it in yaml.safe_load(ASSERTIONS) for text in OUTPUTS
    ]
    files = FILES | {"assertions.yaml": yaml.safe_dump({"prompts": ["{{ text }}"], "tests": tests})}
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(
            text + "providers: [echo]\n" * (name in ("assertions.yaml", "templates.yaml"))
        )
    return [folder / "assertions.yaml", folder / "templates.yaml"]


def by_promptfoo(program: Path, config: Path, url: str, scratch: Path) -> list[tuple[Messages, bool]]:
    environment = {
        **os.environ,
        "OPENAI_BASE_URL": url,
        "OPENAI_API_KEY": "dummy",
        "PROMPTFOO_PYTHON": sys.executable,
    }
    results = scratch / "results.json"
    results.unlink(missing_ok=True)
    options = [
        "--providers",
        "openai:chat:small",
        "--no-cache",
        "--no-write",
        "--no-table",
        "-o",
        str(results),
    ]
    done = subprocess.run(
        [program, "eval", "-c", config, *options], env=environment, capture_output=True, check=False
    )
    if not results.exists():
        print(f"  promptfoo cannot run it: {(done.stdout + done.stderr).decode().strip()[:300]}")
        return []
    rows = json.loads(results.read_text())["results"]["results"]
    return [
        (messages_of(row["prompt"]["raw"]), row["success"])
        for row in sorted(rows, key=lambda row: row["testIdx"])
    ]


def messages_of(prompt: str) -> Messages:
    if prompt.lstrip().startswith(("[", "- role:")) and "role" in prompt:
        return tuple((it["role"], str(it["content"])) for it in yaml.safe_load(prompt))
    return (("user", prompt),)


def by_apex(config: Path, url: str, scratch: Path) -> list[tuple[Messages, bool | None]]:
    cases = [it for it in read_entries(config) if isinstance(it, Case)]
    graded = [
        it if it.checks else it.replace(checks=(Check("regex", ""),)) for it in cases if not rubrics_of(it)
    ]
    passed = {}
    if graded:
        spec = parse_spec({"runner": {"kind": "openai", "base_url": url, "model": "small"}, "rounds": 1})
        skill = {"A": Variant({"SKILL.md": b"Answer."}, "SKILL.md")}
        experiment = prepare(spec, skill, graded, ExperimentContext(scratch, [], os.environ), alone=True)
        trials = engine.run(experiment, Path(tempfile.mkdtemp(dir=scratch)) / "run").trials
        passed = {trial.case: trial.status == "passed" for trial in trials}
    return [(tuple((turn.role, turn.content) for turn in it.turns), passed.get(it.id)) for it in cases]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", type=Path)
    parser.add_argument(
        "--promptfoo", type=Path, default=peers.DEFAULT_CACHE / "node/node_modules/.bin/promptfoo"
    )
    arguments = parser.parse_args()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Echo)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    with tempfile.TemporaryDirectory() as name:
        for config in arguments.configs or own_configurations(Path(name)):
            print(f"{config.parent.name}/{config.name}")
            theirs, ours = (
                by_promptfoo(arguments.promptfoo, config, url, Path(name)),
                by_apex(config, url, Path(name)),
            )
            report(theirs, ours)


def report(theirs: list[tuple[Messages, bool]], ours: list[tuple[Messages, bool | None]]) -> None:
    """Both list the tests of one prompt in the order written, so equal prompts pair off in order."""
    if not theirs:
        return
    waiting = list(theirs)
    counts = Counter[str]()
    for messages, passed in ours:
        match = next((it for it in waiting if it[0] == messages), None)
        if match is None:
            print(f"  only Apex sends {messages!r:.200}")
            continue
        waiting.remove(match)
        counts.update(prompts=1, graded=passed is not None, grades=passed == match[1])
        if passed not in (None, match[1]):
            print(f"  test {counts['prompts']}: only Apex says {passed} of {messages!r:.200}")
    for messages, _ in waiting:
        print(f"  only promptfoo sends {messages!r:.200}")
    print(f"  same prompt: {counts['prompts']} of {len(ours)}")
    print(f"  same grade: {counts['grades']} of {counts['graded']}")


if __name__ == "__main__":
    main()
