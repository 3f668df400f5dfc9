"""`apex refine` beside GEPA on simulated skills: `python benchmarks/refine.py`.

It needs `pip install gepa==0.1.4`.
Both have their default settings, the same proposer, the same 30 cases and the same budget. Apex's budget
also pays for its proposer's calls and its judgement. GEPA trains on the cases that Apex tunes on, and selects
on those that Apex holds out. The score is the true pass rate of the delivered text on unseen cases.
This measures the search, and not a model's ideas.
"""

import argparse
import contextlib
import io
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import mean, stdev
from typing import NamedTuple

import gepa
import yaml
from gepa.core.adapter import EvaluationBatch

from apex_refinery.cli.main import run
from apex_refinery.engine.cases.case import Case, user_turn
from apex_refinery.experiments.refine.cases import divide
from refine_worlds import CASES, WORLDS, World

SKILL = "skills/demo/SKILL.md"
HEADER = "---\nname: demo\ndescription: Answers requests.\n---\n"


class Delivered(NamedTuple):
    text: str
    proposals: int
    is_proven: bool = False


class Simulation:
    """One seed of one world. A trial's luck does not depend on the order in which trials arrive."""

    def __init__(self, world: World, seed: int) -> None:
        self.world, self._seed, self._plays = world, seed, Counter()
        needs = world.cases(random.Random(seed), CASES)
        self.needs = {f"Request {seed}x{number}": rules for number, rules in enumerate(needs)}
        self._ideas, self.proposals = random.Random(f"ideas {seed}"), 0

    def answer(self, text: str, prompt: str) -> str:
        self._plays[text, prompt] += 1
        luck = random.Random(f"{text} {prompt} {self._plays[text, prompt]}")
        return self.world.answer(text, self.needs[prompt], luck)

    def checks(self, prompt: str) -> list[str]:
        return ["sound"] if self.world.one_check else [f"kept-{it}." for it in self.needs[prompt]]

    def propose(self, text: str, answers: str) -> tuple[str, str]:
        self.proposals += 1
        return self.world.propose(text, answers, self._ideas)


def edited(text: str, added: str, deleted: str) -> str:
    return text.replace(f"{deleted}\n", "") if deleted else f"{text}\n{added}\n"


class Adapter:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation

    def evaluate(self, batch, candidate, capture_traces=False):
        answers = [self._simulation.answer(candidate["text"], prompt) for prompt in batch]
        checks = map(self._simulation.checks, batch)
        scores = [mean(it in answer for it in own) for own, answer in zip(checks, answers, strict=True)]
        return EvaluationBatch(answers, scores, answers if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"text": [{"Feedback": it} for it in eval_batch.trajectories]}

    def propose_new_texts(self, candidate, reflective_dataset, components_to_update):
        text = candidate["text"]
        return {"text": edited(text, *self._simulation.propose(text, str(reflective_dataset["text"])))}


def with_gepa(simulation: Simulation, seed: int, budget: int) -> Delivered:
    sides = divide([Case(it, user_turn(it)) for it in simulation.needs])
    train, select = ([case.id for case in side] for side in sides)
    start = {"text": simulation.world.original()}
    with contextlib.redirect_stdout(io.StringIO()):
        result = gepa.optimize(start, train, select, Adapter(simulation), max_metric_calls=budget, seed=seed)
    return Delivered(result.best_candidate["text"], simulation.proposals)


class Models(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        system, prompt = (request["messages"][at]["content"] for at in (0, -1))
        if request["model"] == "proposer":
            failed = "".join(re.findall(r"(?m)^assistant: .*", prompt))
            text = prompt.partition("The worst failure:")[0]
            added, deleted = self.server.simulation.propose(text, failed)
            content = json.dumps({"directive": added, "replaces": deleted})
        else:
            content = self.server.simulation.answer(system, prompt)
        usage = {"prompt_tokens": 1, "completion_tokens": 1}
        body = json.dumps({"choices": [{"message": {"content": content}}], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def apex(folder: Path, *arguments: str) -> dict:
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as out:  # noqa: SIM117
        with contextlib.redirect_stderr(io.StringIO()) as err:
            code = run([*arguments, "--json"])
    assert code in (0, 1), out.getvalue() + err.getvalue()
    return json.loads(out.getvalue())


def govern(folder: Path, world: World) -> None:
    (folder / SKILL).parent.mkdir(parents=True)
    (folder / SKILL).write_text(HEADER + world.original())
    identity = (["config", "user.name", "benchmark"], ["config", "user.email", "benchmark@example.com"])
    for arguments in (["init", "-q"], *identity, ["add", "."], ["commit", "-qm", "Add the skill"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True)
    apex(folder, "init", "--light", "--install-from", "apex-refinery")


def with_apex(simulation: Simulation, folder: Path, server: ThreadingHTTPServer, budget: int) -> Delivered:
    server.simulation = simulation
    runner = {"kind": "openai", "base_url": f"http://127.0.0.1:{server.server_port}/v1", "model": "subject"}
    cases = [
        {"prompt": prompt, "assert": [{"type": "contains", "value": it} for it in simulation.checks(prompt)]}
        for prompt in simulation.needs
    ]
    settings = {
        "runner": runner,
        "refine": {"proposer": runner | {"model": "proposer"}},
        "cases": "cases.yaml",
    }
    (folder / "cases.yaml").write_text(yaml.safe_dump(cases))
    (folder / "refine.yaml").write_text(yaml.safe_dump(settings | {"budget": {"max_trials": budget}}))
    result = apex(folder, "refine", "demo", "--experiment", "refine.yaml", "--yes")
    assert result["spend"]["trials"] <= budget
    text, kept = simulation.world.original(), (it for it in result["rounds"] if it["outcome"] == "kept")
    for directive in (it["directive"] for it in kept if result["proposal"]):
        text = edited(text, directive["text"], directive["replaces"])
    is_proven = bool(result["proposal"]) and result["held_out"]["verdict"] in ("better", "fixed")
    return Delivered(text, simulation.proposals, is_proven)


def compare(name: str, seeds: range, budget: int, server: ThreadingHTTPServer) -> bool:
    """Prints the world's row, and says whether Apex is within 2 points of GEPA or ahead."""
    world, ours = WORLDS[name], []
    with tempfile.TemporaryDirectory() as scratch:
        govern(Path(scratch, "original"), world)
        for seed in seeds:
            folder = shutil.copytree(Path(scratch, "original"), Path(scratch, str(seed)))
            ours.append(with_apex(Simulation(world, seed), folder, server, budget))
            shutil.rmtree(folder)
    theirs = [with_gepa(Simulation(world, seed), seed, budget) for seed in seeds]
    rates = [[100 * world.true_pass_rate(it.text) for it in side] for side in (ours, theirs)]
    cells = [name, f"{100 * world.true_pass_rate(world.original()):.0f}%"]
    cells += [f"{mean(it):.1f}% ± {stdev(it) / len(it) ** 0.5:.1f}" for it in rates]
    cells.append(", ".join(f"{mean(len(it.text) for it in side):.0f}" for side in (ours, theirs)))
    cells.append(", ".join(f"{mean(it.proposals for it in side):.0f}" for side in (ours, theirs)))
    print("|", " | ".join([*cells, f"{sum(it.is_proven for it in ours)} of {len(ours)}"]), "|", flush=True)
    return mean(rates[0]) >= mean(rates[1]) - 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--budget", type=int, default=600)
    given = parser.parse_args()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Models)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("| world | at first | Apex | GEPA | characters | proposals | proven by Apex |\n" + "|---" * 7 + "|")
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    return int(not all([compare(it, seeds, given.budget, server) for it in given.worlds]))  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
