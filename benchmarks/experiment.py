"""`apex experiment run` beside promptfoo and Inspect: `python benchmarks/experiment.py`.

Two prompts x 500 cases, a `contains` check, concurrency 16, no cache, and a stand-in server on loopback.
Run `benchmarks/peers.py --evals` first, then this with no network and Node 22.22 or later on PATH.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import peers
from governed import APEX, new_repository, run
from measure import Summary, side_by_side

CASES, CONCURRENCY, LATENCY = 500, 16, 0.1
PROMPTS = ("Write a commit message.", "Write a commit message.\n\nBegin with 'fix: '.")
TRIALS = CASES * len(PROMPTS)
IDEAL = TRIALS / CONCURRENCY * LATENCY
TARGET_CPU_SHARE, TARGET_OF_IDEAL, TARGET_MEGABYTES = 0.1, 1.2, 100

_SERVER = """
import asyncio, socket, sys
from aiohttp import web
served = 0
async def complete(request):
    global served
    body = await request.text()
    await asyncio.sleep(float(sys.argv[1]))
    served += 1
    message = {"role": "assistant", "content": "fix: it" if "Begin with" in body else "Fixed it"}
    return web.json_response({"id": "x", "object": "chat.completion", "created": 0, "model": "small",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}})
async def count(request):
    return web.json_response(served)
app = web.Application()
app.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1/served", count)])
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
web.run_app(app, sock=listener, print=None, access_log=None)
"""
_FLOOR = f"""
import asyncio, sys, aiohttp
async def main():
    async with aiohttp.ClientSession() as session:
        async def work(trials):
            for _ in trials:
                async with session.post(sys.argv[1] + "/chat/completions", json={{}}) as reply:
                    await reply.json()
        trials = iter(range({TRIALS}))
        await asyncio.gather(*(work(trials) for _ in range({CONCURRENCY})))
asyncio.run(main())
"""
_INSPECT_TASK = f"""
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
@task
def prefix():
    inputs = [f"{{prompt}} Bug {{number}}" for prompt in {PROMPTS!r} for number in range({CASES})]
    return Task(dataset=[Sample(input=text, target="fix: ") for text in inputs], scorer=includes())
"""


@contextmanager
def stand_in(latency: float) -> Iterator[str]:
    with subprocess.Popen([sys.executable, "-c", _SERVER, str(latency)], stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.terminate()


def write_workload(folder: Path, url: str, apex: str = APEX) -> None:
    check = [{"type": "contains", "value": "fix: "}]
    files = {
        "cases.yaml": [{"id": f"c{n}", "prompt": f"Bug {n}", "assert": check} for n in range(CASES)],
        "experiment.yaml": {
            "subject": "commit-message",
            "hypothesis": "If the skill names the prefix, then more messages carry it.",
            "runner": {"kind": "openai", "base_url": url, "model": "small"},
            "variants": {"B": {"append": PROMPTS[1].removeprefix(PROMPTS[0]).strip()}},
            "cases": "cases.yaml",
            "rounds": 1,
            "concurrency": CONCURRENCY,
        },
        "promptfooconfig.yaml": {
            "prompts": [f"{prompt} {{{{bug}}}}" for prompt in PROMPTS],
            "providers": [{"id": "openai:chat:small", "config": {"apiBaseUrl": url, "apiKey": "dummy"}}],
            "tests": [{"vars": {"bug": f"Bug {n}"}, "assert": check} for n in range(CASES)],
        },
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "task.py").write_text(_INSPECT_TASK)
    (folder / "commit-message").mkdir()
    header = "---\nname: commit-message\ndescription: Write a commit message.\n---\n"
    (folder / "commit-message/SKILL.md").write_text(header + PROMPTS[0] + "\n")
    new_repository(folder)
    run(folder, apex, "init", "--no-workflow")


def compare(cache: Path, latency: float, repeats: int) -> dict[str, Summary]:
    with stand_in(latency) as url, tempfile.TemporaryDirectory() as scratch:
        write_workload(Path(scratch), url)
        os.environ.update(LOCAL_API_KEY="dummy", LOCAL_BASE_URL=url)
        commands = {
            "apex": [APEX, "experiment", "run", "experiment.yaml", "--yes", "--json"],
            "promptfoo": [
                *(str(cache / "node/node_modules/.bin/promptfoo"), "eval", "-j", str(CONCURRENCY)),
                *("--no-cache", "--no-table", "--no-progress-bar"),
            ],
            "inspect-ai": [
                *(str(cache / "python/bin/inspect"), "eval", "task.py", "--model", "openai-api/local/small"),
                *("--max-connections", str(CONCURRENCY), "--display", "none"),
            ],
            "floor": [sys.executable, "-c", _FLOOR, url],
        }
        results = side_by_side(commands, Path(scratch), repeats)
        # A tool that gave up early, or cached, would look fast.
        with urllib.request.urlopen(f"{url}/served") as reply:
            assert json.load(reply) == TRIALS * len(commands) * (repeats + 1)
    assert json.loads(results["apex"].last.output)["variants"]["B"]["passed"] == CASES
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cache", type=Path, default=peers.DEFAULT_CACHE, help="where the peers are")
    arguments = parser.parse_args()
    if not peers.EVALS.is_installed(arguments.cache):
        parser.error("run benchmarks/peers.py --evals first")
    instant, slow = (compare(arguments.cache.resolve(), it, arguments.repeats) for it in (0, LATENCY))
    print(f"| {TRIALS:,} trials | CPU s, no latency | / promptfoo | wall s at 100 ms | / ideal | peak MB |")
    print("|---" * 6 + "|")
    rows = {}
    for name, row in instant.items():
        peak = max(row.peak_megabytes, slow[name].peak_megabytes)
        rows[name] = share, of_ideal, _ = row.cpu / instant["promptfoo"].cpu, slow[name].wall / IDEAL, peak
        print(
            f"| {name} | {row.cpu:.2f} | {share:.3f} | {slow[name].wall:.2f} | {of_ideal:.2f} | {peak:.0f} |"
        )
    targets = (TARGET_CPU_SHARE, TARGET_OF_IDEAL, TARGET_MEGABYTES)
    holds = all(ours <= target for ours, target in zip(rows["apex"], targets, strict=True))
    print("\n{} of promptfoo's CPU, {} of the ideal, {} MB:".format(*targets), "met." if holds else "missed.")
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
