"""How many public BPMN files bind, validate and play to an end, unedited.

python benchmarks/processes.py ARCHIVE_OR_FOLDER [--routes]

Each executable file gets drafted bindings. It is then played once, in this process, by the real runner
against a model on loopback. That model stands in for every agent and person, and gives the first value that a
schema allows.
"""

import argparse
import asyncio
import json
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from apex_refinery.common.errors import ApexError
from apex_refinery.engine.cases.case import Case, user_turn
from apex_refinery.engine.errors import InfrastructureError
from apex_refinery.engine.runners.interface import RunnerContext, Task, TrialReply, TrialRunner, Variant
from apex_refinery.engine.sandbox.launcher import Launcher
from apex_refinery.engine.sandbox.policy import read_side_effects
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.engine.trial import Usage
from apex_refinery.processes.drafts.bind import bind
from apex_refinery.processes.kind import listed_files
from apex_refinery.processes.model import xml_file
from apex_refinery.processes.model.faults import UnusableFile
from apex_refinery.processes.model.process import process_of
from apex_refinery.processes.play.interactions import Interaction
from apex_refinery.processes.play.runner import ProcessSetup
from apex_refinery.processes.play.steps import read_entries

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from stand_in import Request, StandIn

_EXAMPLES = {"boolean": True, "number": 1, "integer": 1, "array": ["item"], "object": {}}


def first_allowed(request: Request) -> str:
    if options := request.system.partition("The options are: ")[2]:
        return str(json.loads(options)[0])
    schema = request.prompt.partition("Its JSON Schema:\n")[2].partition("\n")[0]
    if not schema:
        return "Done."
    fields = json.loads(schema)["properties"].items()
    return json.dumps(
        {name: it.get("enum", [_EXAMPLES.get(it.get("type"), "text")])[0] for name, it in fields}
    )


class _Unbudgeted:
    async def make(self, role: str, runner: TrialRunner, task: Task) -> TrialReply:
        return await runner.run(task)

    def count(self, role: str, used: Usage) -> None:
        pass


async def play(bindings: Path, url: str, folder: Path) -> tuple[dict[str, list[str]], TrialReply]:
    """The trial's trace, and its reply."""
    names = [
        bindings.name,
        bindings.name.replace(".bindings.yaml", ".bpmn"),
        *listed_files(bindings.read_bytes()),
    ]
    variant = Variant({name: (bindings.parent / name).read_bytes() for name in names}, bindings.name)
    model = {"kind": "openai", "base_url": url, "model": "stand-in", "retries": 0}
    person = Interaction("ai", runner=model, personas=("A clerk",))
    setup = ProcessSetup({}, {it.key: person for it in process_of(variant).bindings.people.values()})
    launcher = Launcher(read_side_effects(None), [], {}, 1)
    runner = setup.runner(model, RunnerContext(folder, {}, launcher, [variant]))
    session = runner.open_session(folder, Scrubber([]), lambda entry: None)
    try:
        reply = await session.play(("A", "c", 1), Case("c", user_turn("A request.")), variant, _Unbudgeted())
    finally:
        session.close()
        await asyncio.gather(*(it.close() for it in (runner, *runner.helpers, launcher)))
    return read_entries(folder, "trace")["A", "c", 1], reply


def is_executable(path: Path) -> bool:
    try:
        processes = xml_file.parse(path.read_bytes()).findall(f"{xml_file.MODEL}process")
    except UnusableFile:
        return b'isExecutable="true"' in path.read_bytes()
    return any(it.get("isExecutable") == "true" for it in processes)


def outcome(path: Path, url: str, scratch: Path) -> tuple[list[str], str]:
    """What holds of the file, and its route or what stopped it."""
    try:
        drafted = bind(path)
    except ApexError as error:
        return [], error.message.partition("bound. ")[2]
    if drafted.findings:
        return ["bind"], drafted.findings[0].message
    try:
        trace, reply = asyncio.run(play(Path(drafted.path), url, Path(tempfile.mkdtemp(dir=scratch))))
    except InfrastructureError as error:
        return ["bind", "validate"], error.message
    graph = {it.get("id"): it for it in xml_file.parse(path.read_bytes()).iter()}
    if reply.failure or not any(graph[it].tag.endswith("}endEvent") for it in trace["ends"]):
        return ["bind", "validate"], reply.failure or "It reaches no end event."
    made_up = {
        "an expression": "expressions: ",
        "a called process": "is in no file",
        "an element or script": "ignore: ",
    }
    gaps = [
        f"  of those, with a gap marked for {name}"
        for name, it in made_up.items()
        if it in "\n".join(drafted.fill_in)
    ]
    names = [
        xml_file.name_of(graph[id]) or id if id in graph else id for id in (*trace["steps"], *trace["ends"])
    ]
    return ["bind", "validate", "play to an end event", *gaps], " > ".join(names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--routes", action="store_true", help="also print the route of each file that plays")
    arguments, counts = parser.parse_args(), Counter[str]()
    with tempfile.TemporaryDirectory() as scratch, StandIn(first_allowed) as model:
        files = Path(scratch, "files")
        if arguments.source.is_dir():
            shutil.copytree(arguments.source, files)
        else:
            shutil.unpack_archive(arguments.source, files, filter="data")
        paths = [it for it in sorted(files.rglob("*.bpmn")) if is_executable(it)]
        for path in paths:
            held, detail = outcome(path, model.url, Path(scratch))
            counts.update(held)
            if arguments.routes or "play to an end event" not in held:
                print(f"{path.relative_to(files)}\n    {detail}")
    print(f"\n{len(paths)} executable files")
    for what, number in counts.items():
        print(f"{number:4} {number / len(paths):4.0%} {what}")


if __name__ == "__main__":
    main()
