import os

import pytest

from apex_refinery.common import yaml_io
from apex_refinery.engine import run as engine
from apex_refinery.engine.preparation import ExperimentContext, prepare
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.sandbox.policy import accept_no_sandbox
from apex_refinery.engine.spec import parse_spec
from case_files import read_cases
from stand_in import StandIn


class Lab:
    """Experiments in a scratch project, against the stand-in unless told otherwise."""

    def __init__(self, folder, server):
        self.project, self.home, self.folder = folder / "project", folder / "home", folder / "run"
        self.project.mkdir()
        self.home.mkdir()
        self.server = server
        self.environment = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
        self.environment["HOME"] = str(self.home)
        self.acceptance = accept_no_sandbox(self.environment)

    def skill(self, text, files=None, **fields):
        encoded = {name: content.encode() for name, content in {"SKILL.md": text, **(files or {})}.items()}
        return Variant(encoded, "SKILL.md", skill="commit-message", **fields)

    def model(self, **options):
        return {"kind": "openai", "base_url": self.server.url, "model": "small", **options}

    def script(self, source, **options):
        (self.project / "agent.py").write_text("import json, os, sys\n" + source)
        return {"kind": "command", "command": ["{python}", "-S", "agent.py"], **options}

    def cases(self, given):
        if isinstance(given, int):
            check = {"type": "starts-with", "value": "fix: "}
            given = [{"id": f"c{n}", "prompt": f"Change {n}", "assert": [check]} for n in range(given)]
        (self.project / "cases.yaml").write_text(yaml_io.dump(given), encoding="utf-8")
        return read_cases(self.project / "cases.yaml")

    def prepare(self, cases=1, variants=None, **spec):
        variants = variants or {"A": self.skill("Write it."), "B": self.skill("Start with `fix: `.")}
        parsed = parse_spec({"runner": self.model(), "rounds": 1, **spec})
        context = ExperimentContext(self.project, [self.project], self.environment)
        return prepare(parsed, variants, self.cases(cases) if cases else [], context)

    def run(self, cases=1, variants=None, **spec):
        return engine.run(self.prepare(cases, variants, **spec), self.folder)

    def stored(self):
        return "".join(path.read_text() for path in self.folder.iterdir())


@pytest.fixture
def lab(tmp_path):
    with StandIn() as server:
        yield Lab(tmp_path, server)
