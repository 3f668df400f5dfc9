"""One target for each reader. It may raise ApexError or Unreadable; anything else is a crash."""

import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import seeds
import yaml
from bench import Bench

from apex_refinery.agents.claude_code import runner as claude_code
from apex_refinery.agents.codex import runner as codex
from apex_refinery.agents.install.content import MCP_SERVER
from apex_refinery.agents.install.settings_file import SettingsFile
from apex_refinery.agents.interface import SettingsEntry
from apex_refinery.agents.pi import runner as pi
from apex_refinery.agents.runner import conversation
from apex_refinery.agents.runner.conversation import events_in
from apex_refinery.agents.runner.interface import AgentReport, AgentTurn
from apex_refinery.agents.runner.skills import installation
from apex_refinery.changes.proposals.edit_sources import patched
from apex_refinery.checks.lint.run import lint
from apex_refinery.cli.hook import main as hook
from apex_refinery.cli.hook.payload import Payload
from apex_refinery.common import frontmatter, yaml_io
from apex_refinery.common.child_process import CommandResult
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.files import canonical
from apex_refinery.common.redaction import redact
from apex_refinery.common.schemas import shipped_schema
from apex_refinery.common.text import decode
from apex_refinery.engine.case_formats.reader import read_entries
from apex_refinery.engine.cases.case import Case
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.failures.capture.corrections.rules import is_correction
from apex_refinery.failures.capture.reader import captures_of
from apex_refinery.processes.model.conditions import read_condition
from apex_refinery.processes.model.process import read_process
from apex_refinery.repository.catalog import RECORD_KINDS
from apex_refinery.repository.items import read_item
from apex_refinery.repository.subjects import versions
from apex_refinery.repository.subjects.edits import apply_file_edit
from apex_refinery.repository.subjects.names import find_subject
from apex_refinery.repository.workspace import open_workspace
from apex_refinery.widgets.backends import streams
from support import LEDGER, PROJECT, skill_text

_INSTALLED = installation(
    Variant({"SKILL.md": skill_text("greet").encode()}, "SKILL.md", skill="greet"), None
)
_KINDS = {"CHG": "change", "EP": "evidence_packet", "PROP": "proposal", "MIS": "mistake", "LES": "lesson"}
_KINDS |= {"CASE": "case", "EXP": "experiment", "SEL": "selection", "REV": "review"}
_KINDS |= {"APR": "approval", "REJ": "approval"}
_ENDED = CommandResult(0, b"", b"", 0, False, False)
_GRAPH = (PROJECT / "examples/processes/briefing.bpmn").read_bytes()
_BINDINGS = (PROJECT / "examples/processes/briefing.bindings.yaml").read_bytes()


class Target(NamedTuple):
    read: Callable[[Bench, bytes], object]
    seeds: Callable[[Bench], Iterable[str | bytes]]

    def samples(self, bench: Bench) -> list[bytes]:
        return [it.encode() if isinstance(it, str) else it for it in self.seeds(bench)]


def _given(*samples: str | bytes) -> Callable[[Bench], Iterable[str | bytes]]:
    return lambda bench: samples


def _files(*patterns: str) -> Callable[[Bench], Iterable[bytes]]:
    return lambda bench: [path.read_bytes() for it in patterns for path in sorted(PROJECT.glob(it))]


def _outcome(read: Callable[[str], object], text: str) -> str:
    try:
        return ascii(read(text))
    except (Unreadable, ValueError):
        return "refused"


def _front_matter(bench: Bench, data: bytes) -> None:
    versions.raised("SKILL.md", {"SKILL.md": data}, {"SKILL.md": data + b"\nMore.\n"}, "A reason")
    assert isinstance(frontmatter.metadata(decode(data)), dict)


def _skill(bench: Bench, data: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("probe").mkdir()
        Path("probe/SKILL.md").write_bytes(data)
        lint(["probe"], fix=True)
        assert not lint(["probe"], fix=True).fixed, "a second --fix found more to repair"


def _governed_skill(bench: Bench, data: bytes) -> None:
    with bench.holding("skills/farewell/SKILL.md", data):
        bench.apex("check", "context farewell", "improve-skill farewell --failure a --append b --dry-run")


def _captured(name: str, bench: Bench, data: bytes) -> None:
    with bench.holding(name, data) as path:
        for capture in captures_of(path, is_correction, lambda note: None):
            capture.text.encode()


def _cases(name: str, bench: Bench, data: bytes) -> None:
    with bench.holding(name, data) as path:
        for case in (it for it in read_entries(path) if isinstance(it, Case)):
            (case.id + case.prompt).encode()


def _commands(name: str, commands: str, bench: Bench, data: bytes) -> None:
    with bench.holding(name, data):
        bench.apex(*commands.format(**bench.story._asdict()).split("; "))


def _records(bench: Bench) -> dict[str, str]:
    """Each one's path, by its id."""
    paths = (Path(it) for it in bench.repo.glob("[12][38]_*/**/[A-Z][A-Z]*-*.yaml"))
    return {path.stem: path.as_posix() for path in paths}


def _record_seeds(bench: Bench) -> list[str]:
    texts = [bench.repo.read(path) for path in _records(bench).values()]
    assert {_KINDS[id.partition("-")[0]] for id in _records(bench)} == set(RECORD_KINDS)
    return texts


def _id_in(record: bytes) -> str:
    named = re.search(rb"(?m)^id: (\S+)", record)
    return named[1].decode(errors="replace") if named else ""


def _record(bench: Bench, data: bytes) -> bool:
    """Whether it is sound."""
    if not (kind := _KINDS.get((id := _id_in(data)).partition("-")[0])):
        return False
    schema = shipped_schema(f"26_schemas/records/{kind}.schema.json")
    return read_item(kind, f"{id}.yaml", data, [schema]).state == "sound"


def _record_in_use(bench: Bench, data: bytes) -> None:
    """Commands are slow, and treat all damaged records alike."""
    if _record(bench, data) and (path := _records(bench).get(id := _id_in(data))):
        commands = f"check; show {id}; why greet; experiment report {{experiment}}"
        _commands(path, commands, bench, data)


def _patch(bench: Bench, data: bytes) -> None:
    """Where both take the patch, the edit gives the files that `git apply` gives."""
    with open_workspace(bench.root, print) as workspace:
        subject = find_subject(workspace.inventory, "greet", bench.root)
        edit = patched(workspace.inventory, subject, text := decode(data))
    ours = {"SKILL.md": (bench.root / "skills/greet/SKILL.md").read_bytes()}
    ours |= {file.path: apply_file_edit(file, ours.get(file.path)) for file in edit.files}
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(bench.root / "skills/greet", Path(scratch, "greet"))
        git = subprocess.run(
            ["git", "apply"], cwd=folder, input=text.encode(), capture_output=True, check=False
        )
        files = {
            it.relative_to(folder).as_posix(): it.read_bytes() for it in folder.rglob("*") if it.is_file()
        }
    # Apex redacts, and keeps added lines that a miscounted hunk would drop.
    if git.returncode == 0 and redact(text) == text and _is_counted_right(text):
        assert {name: it for name, it in ours.items() if it is not None} == {
            name: canonical(it) for name, it in files.items()
        }


def _is_counted_right(patch: str) -> bool:
    listing = partial(subprocess.run, input=patch.encode(), capture_output=True, cwd=tempfile.gettempdir())
    as_stated, recounted = (listing(["git", "apply", "--numstat", *it]).stdout for it in ((), ("--recount",)))
    return as_stated == recounted


def _agent_settings(name: str, bench: Bench, data: bytes) -> None:
    """What is added is there, and can be taken out again."""
    entries = [
        SettingsEntry(name, ("mcp_servers" if name.endswith("toml") else "mcpServers", "apex"), MCP_SERVER)
    ]
    entries += (
        [SettingsEntry(name, ("permissions", "ask"), "Bash(apex:*)", True)] if name.endswith("json") else []
    )
    with bench.holding(name, data) as path:
        for entry in entries:
            file = SettingsFile(path)
            if entry.is_item or entry.keys[-1].encode() not in data:
                if file.place_of(entry) is None:
                    file.add(entry)
                    path.write_bytes(file.edited)
                file = SettingsFile(path)
                file.remove(file.place_of(entry))
                assert file.edited is not None


def _hook(bench: Bench, data: bytes) -> None:
    """`serve` swallows every exception, so this calls what lies below it."""
    try:
        fields = json.loads(data, strict=False)
    except (ValueError, RecursionError):
        return
    if isinstance(fields, dict):
        fields |= {"cwd": str(bench.root), "transcript_path": str(bench.root.parent / "talk.jsonl")}
    with chdir(bench.root):
        hook._answer(Payload(fields))


def _condition(bench: Bench, data: bytes) -> None:
    try:
        condition = read_condition(decode(data))
    except ValueError:
        return
    for value in (None, True, 1, "x", [1], {"b": 1.5}):
        assert condition.is_true(dict.fromkeys("abc", value)) in (True, False)


def _widget_reply(bench: Bench, data: bytes) -> None:
    for media_type in (streams.EVENT_STREAM, "application/x-ndjson", "application/json"):
        with suppress(ApexError):
            assert isinstance(streams.reply_in(media_type, decode(data)), str)


def _yaml(bench: Bench, data: bytes) -> None:
    """The quick path builds what the whole loader does."""
    document = yaml_io.load(text := decode(data))
    assert _outcome(lambda _: document, text) == _outcome(lambda it: yaml.load(it, yaml_io._Loader), text)


def _agent_events(read: Callable[..., AgentReport], bench: Bench, data: bytes) -> None:
    """What is read has the types that the runner relies on."""
    said = [AgentTurn("Greet Ada.", list(events_in(data)))]
    report = conversation._report(lambda it: read(it, _INSTALLED), said, _ENDED)
    texts = [report.output, report.error or "", *report.skills, *(it.result for it in report.actions)]
    assert all(isinstance(it, str) for it in (*texts, *(it.call.name for it in report.actions))), "not text"
    assert all(isinstance(it, int | float | None) for it in report.usage.as_tuple()), "not a number"
    _INSTALLED.used(report.skills, report.actions)


def _events(agent: str, read: Callable[..., AgentReport]) -> Target:
    return Target(partial(_agent_events, read), _files(f"tests/agents/runner/agent_streams/{agent}-*.jsonl"))


def _transcript(agent: str) -> Target:
    return Target(
        partial(_captured, "talk.jsonl"), _files(f"tests/failures/capture/transcripts/{agent}.jsonl")
    )


_PLAN = "experiment plan lab/fuzzed.yaml"
_GOVERN = "check; status; context greet; experiment plan {proposal}; memory greet --search name"
TARGETS = {
    "yaml": Target(_yaml, _given(seeds.CASES, seeds.SETTINGS, "a: &x [1, 0x1f, ~]\nb: *x\n")),
    "front-matter": Target(_front_matter, _given(seeds.SKILL, '---\nname: a\ndescription: "b"\n---\nC\n')),
    "skill": Target(_skill, _given(seeds.SKILL, "\ufeff---\nname: Probe\ndescription: a: b\n---\nC\n")),
    "governed-skill": Target(_governed_skill, _given(seeds.SKILL)),
    "claude-code": _transcript("claude"),
    "codex": _transcript("codex"),
    "pi": _transcript("pi"),
    "claude-code-events": _events("claude", claude_code.RUNNER.report),
    "codex-events": _events("codex", codex.RUNNER.report),
    "pi-events": _events("pi", pi.RUNNER.report),
    "junit": Target(partial(_captured, "report.xml"), _given(seeds.JUNIT)),
    "log": Target(partial(_captured, "test.log"), _files("tests/failures/retry/logs/*.txt")),
    "cases": Target(partial(_cases, "lab/cases.yaml"), _given(seeds.CASES)),
    "promptfoo": Target(partial(_cases, "lab/promptfooconfig.yaml"), _given(seeds.PROMPTFOO)),
    "promptfoo-csv": Target(partial(_cases, "lab/tests.csv"), _given(seeds.CSV)),
    "skill-creator": Target(
        partial(_cases, "lab/evals.json"), _given(seeds.EVALS, seeds.TRIGGERS, seeds.ROUTING)
    ),
    "plugin-eval": Target(partial(_cases, "lab/first/case.yaml"), _given(seeds.PLUGIN_CASE)),
    "experiment": Target(partial(_commands, "lab/fuzzed.yaml", _PLAN), _given(seeds.EXPERIMENT)),
    "request": Target(
        partial(_commands, "lab/request.json", "improve-skill --input lab/request.json --dry-run"),
        _given(seeds.REQUEST),
    ),
    "patch": Target(_patch, _given(*seeds.PATCHES)),
    "settings": Target(partial(_commands, "apex.yaml", _GOVERN), _given(seeds.SETTINGS)),
    "catalog": Target(
        partial(_commands, "18_registry/catalog.yaml", "check; list"), _files("18_registry/catalog.yaml")
    ),
    "record": Target(_record, _record_seeds),
    "record-in-use": Target(_record_in_use, _record_seeds),
    "ledger": Target(partial(_commands, LEDGER, "check; sync"), lambda bench: [bench.repo.read(LEDGER)]),
    "agent-json": Target(partial(_agent_settings, "lab/settings.json"), _given(seeds.AGENT_JSON)),
    "agent-toml": Target(partial(_agent_settings, "lab/config.toml"), _given(seeds.AGENT_TOML)),
    "hook": Target(_hook, _given(*map(json.dumps, seeds.PAYLOADS))),
    "condition": Target(_condition, _given(*seeds.CONDITIONS)),
    "bpmn": Target(lambda bench, data: read_process.__wrapped__(data, _BINDINGS), _given(_GRAPH)),
    "bindings": Target(lambda bench, data: read_process.__wrapped__(_GRAPH, data), _given(_BINDINGS)),
    "widget-reply": Target(_widget_reply, _given(*seeds.STREAMS)),
}
