"""How many public eval cases does `apex test` run? `python benchmarks/real_cases.py ARCHIVE`.

The archive holds one folder for each collection. The subject and the judge are stand-ins, so the counts say
what runs and is graded, and nothing about what passes.
"""

import argparse
import json
import re
import subprocess
import tarfile
import tempfile
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from governed import APEX, new_repository

ANSWER = {
    "output": "Done.",
    "tool_calls": [],
    "skills_used": [],
    "usage": {"input_tokens": 1, "output_tokens": 1},
}
SKILL = "---\nname: {}\ndescription: Stands in for a suite that has no skill.\n---\n\nAnswer.\n"


class Judge(BaseHTTPRequestHandler):
    """It passes everything but the wrong answers with which Apex tries a judge out."""

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
        numbers = re.findall(r"(?m)^(\d+)\. ", asked.rpartition("\nCriteria:\n")[2])
        passes = "What is 6 times 7?" not in asked or "is 42." in asked
        rulings = json.dumps({"rulings": [{"criterion": int(it), "pass": passes} for it in numbers]})
        body = json.dumps({"choices": [{"message": {"content": rulings}, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def give_each_suite_a_skill(collection: Path) -> None:
    """Examples of promptfoo and waza come without one."""
    for config in [
        *collection.glob("examples/*/promptfooconfig.yaml"),
        *collection.glob("examples/*/eval.yaml"),
    ]:
        if not (entry := config.with_name("SKILL.md")).exists():
            entry.write_text(SKILL.format(re.sub(r"\W", "-", config.parent.name)))


def report(collection: Path, runner: Path) -> None:
    give_each_suite_a_skill(collection)
    new_repository(collection)
    command = [APEX, "test", "--runner", str(runner), "--yes", "--json"]
    done = subprocess.run(command, cwd=collection, capture_output=True, text=True, check=False)
    result = json.loads(done.stdout)
    if "skills" not in result:
        raise SystemExit(f"{collection.name}: {done.stdout}")
    states, causes = Counter[str](), Counter[str]()
    for skill in result["skills"]:
        states.update(case["state"] for case in (skill["outcome"] or {}).get("cases", ()))
        causes.update(re.sub(r"\[\d+\]", "[]", case["why_not"]) for case in skill["left_out"])
        causes.update(f"(a run's problem) {problem[:200]}" for problem in skill["problems"])
    total = sum(len(skill["design"]["cases"]) + len(skill["left_out"]) for skill in result["skills"])
    print(f"{collection.name}: {len(result['skills'])} skills, {total} cases, {dict(states)}", flush=True)
    for cause, number in causes.most_common():
        print(f"  {number:4} {cause}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--only", default="*", help="A glob on the collections' names.")
    arguments = parser.parse_args()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Judge)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    subject = {"kind": "command", "command": ["echo", json.dumps(ANSWER)], "deterministic": True}
    judge = {"kind": "openai", "model": "judge", "base_url": f"http://127.0.0.1:{server.server_port}/v1"}
    with tempfile.TemporaryDirectory() as name, tarfile.open(arguments.archive) as archive:
        archive.extractall(name, filter="data")
        runner = Path(name, "runner.yaml")
        runner.write_text(json.dumps({"runner": subject | {"reports": ["skills", "tools"]}, "judge": judge}))
        for collection in sorted(Path(name).glob(f"*/{arguments.only}/")):
            report(collection, runner)


if __name__ == "__main__":
    main()
