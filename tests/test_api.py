"""The Python interface: its promised shape, and the examples in its page."""

import dataclasses
import inspect
import re
import subprocess
import sys
from contextlib import chdir

import pytest
import yaml

import apex_refinery as apex
from apex_refinery import runners
from apex_refinery.engine.runners import registry
from support import FAKE_TOKEN, GREET, PROJECT

USAGE, ECHO = re.findall(
    r"(?s)```python\n(.*?)```", (PROJECT / "docs/reference/python.md").read_text("utf-8")
)
# Only ever added to. Each is a name's required arguments, and then its optional ones.
PROMISED = {
    apex.lint: ("", "profile"),
    apex.check: ("", "repository gates base"),
    apex.improve_skill: (
        "skill failure",
        "evidence root_cause patch_summary regression_test no_regression_test verify append patch supersedes repository commit",
    ),
    apex.test: ("", "base runners judge keywords strict budget concurrency repository"),
    apex.run_experiment: ("source", "rounds budget concurrency repository commit"),
    apex.SuiteResult: ("status summary untested skills", ""),
    apex.SkillOutcome: ("skill runner model status trials broken left_out problems", ""),
    apex.ExperimentResult: ("id path verdict winner variants", ""),
    apex.VariantCounts: ("passed failed errors", ""),
    apex.Finding: ("rule severity path line message remedy", ""),
    apex.Report: ("skills findings", ""),
    apex.Proposal: ("id path commit created missing", ""),
    apex.ApexError: ("message remedy", ""),
    apex.Refusal: ("message remedy", ""),
    runners.Turn: ("role content", ""),
    runners.Request: ("instructions turns", "model settings"),
    runners.Reply: ("output", "input_tokens output_tokens cost"),
}
ODD = """
import os
from apex_refinery import ApexError
class Odd(Echo):
    key_names = ("ODD_KEY",)
    async def run(self, request):
        prompt = request.turns[-1].content
        if prompt == "Halt":
            raise ApexError("The account is empty.", "Fill it.")
        if prompt == "Nothing":
            return "not a Reply"
        return Reply(output=f"{len(request.turns)} {request.model} {os.environ['ODD_KEY']} {1 / len(prompt[4:])}")
    async def close(self):
        open(self.prefix, "w").close()
"""


def test_nothing_is_exported_by_accident():
    names = {it.__name__ for it in PROMISED} | {"__version__", "Runner", "TrialError"}
    assert {*apex.__all__, *runners.__all__} == names
    assert issubclass(apex.Refusal, apex.ApexError) and not hasattr(apex, "approve")


@pytest.mark.parametrize("name", PROMISED)
def test_promised_arguments_stay(name):
    found = [it for it in inspect.signature(name).parameters.values() if it.kind != it.VAR_POSITIONAL]
    required, optional = (set(it.split()) for it in PROMISED[name])
    assert {it.name for it in found if it.default is it.empty} == required
    assert {it.name for it in found} == required | optional
    assert [it.name for it in found if it.kind != it.KEYWORD_ONLY] in (
        [],
        ["skill"],
        ["source"],
        ["message", "remedy"],
    )


def test_importing_it_loads_nothing_else():
    script = "import sys; before = set(sys.modules); import apex_refinery; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["apex_refinery"]


def test_the_pages_example_runs(repo, capsys):
    with chdir(repo.root):
        exec(USAGE, {})
    assert "no-such-skill" in capsys.readouterr().out
    assert len(repo.apex("list", "proposals", "--json").json["items"]) == 1


def test_results_agree_with_the_commands_and_nothing_is_printed(repo, capsys):
    filed = apex.improve_skill("greet", failure=f"Leaked {FAKE_TOKEN}", evidence=["E"], repository=repo.root)
    again = repo.propose(f"Leaked {FAKE_TOKEN}", "--evidence", "E")
    assert (filed.id, filed.path, filed.created, again["created"]) == (
        again["id"],
        again["path"],
        True,
        False,
    )
    repo.append(GREET, "See [this](gone.md).\n")
    with chdir(repo.root):
        reports = {"check": apex.check(repository="skills"), "lint": apex.lint()}
    for command, report in reports.items():
        said = repo.apex(command, "--json", code=None)
        assert report.findings and (report.skills, report.passed) == (said.json["skills"], said.code == 0)
        assert [dataclasses.asdict(it) for it in report.findings] == said.json["findings"]
    assert capsys.readouterr() == ("", "")
    with pytest.raises(dataclasses.FrozenInstanceError):
        filed.id = "other"


def test_bad_input_raises_the_public_error(repo):
    for call in (
        lambda: apex.check(repository=repo.root, gates=["lints"]),
        lambda: apex.check(repository=repo.root / "nowhere"),
        lambda: apex.lint(repo.root, profile="claude"),
        lambda: apex.improve_skill("greet", failure=None, repository=repo.root),
        lambda: apex.improve_skill("greet", failure=" ", repository=repo.root),
    ):
        with pytest.raises(apex.ApexError):
            call()


@pytest.fixture
def run(repo, tmp_path, monkeypatch):
    info = tmp_path / "echo_runner-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: echo-runner\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[apex_refinery.runners]\necho = echo_runner:Echo\nodd = echo_runner:Odd\n"
    )
    (tmp_path / "echo_runner.py").write_text(ECHO + ODD)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_installed", registry._installed.__wrapped__)
    monkeypatch.setenv("ODD_KEY", "plain-looking-key")

    def run(runner, *conversations, **keys):
        check = [{"type": "starts-with", "value": "fix: "}]
        cases = [{"id": f"c{n}", "conversation": it, "assert": check} for n, it in enumerate(conversations)]
        design = {"subject": "greet", "hypothesis": "If told, it obeys.", "cases": "cases.yaml", "rounds": 1}
        design |= {"runner": runner, "variants": {"B": {"append": "Begin with 'fix: '."}}}
        (tmp_path / "cases.yaml").write_text(yaml.safe_dump(cases))
        (tmp_path / "lab.yaml").write_text(yaml.safe_dump(design | keys))
        return repo.apex("experiment", "run", tmp_path / "lab.yaml", "--yes", "--json", code=None).json

    return run


def test_the_pages_runner_plays_an_experiment(run):
    runner = {"kind": "echo", "prefix": "fix: ", "max_tokens_per_trial": 20}
    variants = run(runner, ["One"], ["Two"], ["Time out"], budget={"max_tokens": 500})["variants"]
    assert [[it[key] for key in ("passed", "failed", "errors")] for it in variants.values()] == [
        [0, 2, 1],
        [2, 0, 1],
    ]
    assert "KeyError('prefix')" in run({"kind": "echo"}, ["One"])["error"]


def test_a_runner_that_misbehaves(run, repo, tmp_path):
    runner = {"kind": "odd", "prefix": str(tmp_path / "closed"), "model": "small"}
    result = run(runner, ["Hello", "Again"], ["Oops"])
    record = repo.read(result["path"])
    assert "3 small " in record and "ZeroDivisionError" in record and "plain-looking-key" not in record
    assert (tmp_path / "closed").exists()
    assert "The account is empty." in str(run(runner, ["Halt"]))
    assert "no usable `Reply`" in str(run(runner, ["Nothing"]))
