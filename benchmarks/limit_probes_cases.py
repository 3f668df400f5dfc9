"""The probes of eval suites in each dialect, drafts, ablation and saved test runs."""

import json
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from apex_refinery.common import limits
from probe import Command, Flood, Probe, Site, filled
from stand_in import StandIn
from support import GREET

_CHECK = {"type": "contains", "value": "a"}
_TOO_MUCH = f"pass {limits.CASE_SET_BYTES:,} bytes"
_TOO_MANY = f"more than {limits.CASES_PER_SET:,} cases"
_EVALS = "skills/greet/evals"
# For each dialect: its file, and a suite whose cases are numbered and have these input files.
_DIALECTS: dict[str, tuple[str, Callable[[range, list[str]], object]]] = {
    "native": (
        "cases.yaml",
        lambda all, files: [{"prompt": f"Go {n}", "files": files, "assert": [_CHECK]} for n in all],
    ),
    "skill-creator": (
        "evals.json",
        lambda all, files: {
            "evals": [
                {"id": n, "prompt": f"Go {n}", "files": files, "expectations": ["It helps"]} for n in all
            ]
        },
    ),
    "dotnet": (
        "eval.yaml",
        lambda all, files: {
            "scenarios": [
                {
                    "name": f"c{n}",
                    "prompt": "Go",
                    "rubric": ["It helps"],
                    "setup": {"files": [{"path": it, "source": it} for it in files]},
                }
                for n in all
            ]
        },
    ),
    "vally": (
        "eval.yaml",
        lambda all, files: {
            "environment": {"files": [{"src": it, "dest": it} for it in files]},
            "stimuli": [{"name": f"c{n}", "prompt": "Go", "rubric": ["It helps"]} for n in all],
        },
    ),
    "waza": (
        "eval.yaml",
        lambda all, files: {
            "tasks": [
                {
                    "id": f"c{n}",
                    "inputs": {"prompt": "Go", "files": [{"path": it} for it in files]},
                    "expected": "It helps",
                }
                for n in all
            ]
        },
    ),
}


def _listed(site: Site, name: str, content: object) -> Command:
    site.repo.write(f"{_EVALS}/{name}", content if isinstance(content, str) else json.dumps(content))
    return "cases", "list", "greet"


def _suite(dialect: str, cases: int, file_megabytes: int, site: Site) -> Command:
    name, suite = _DIALECTS[dialect]
    site.repo.write(f"{_EVALS}/in.txt", "a" * file_megabytes * limits.MEGABYTE)
    return _listed(site, name, suite(range(cases), ["in.txt"] if file_megabytes else []))


def _case_folders(site: Site) -> Command:
    """`claude plugin eval` has a folder for each case, so no one file is large."""
    site.repo.write(f"{_EVALS}/fixtures/in.txt", "a" * 30 * limits.MEGABYTE)
    for number in range(100):
        site.repo.write(f"{_EVALS}/c{number}/prompt.md", "---\nadd_dirs: [in]\n---\nGo\n")
        (site.repo.root / _EVALS / f"c{number}/in").mkdir()
        os.link(site.repo.root / _EVALS / "fixtures/in.txt", site.repo.root / _EVALS / f"c{number}/in/a.txt")
    return "cases", "list", "greet"


def _promptfoo(configuration: Callable[[], dict[str, Any]], site: Site) -> Command:
    site.repo.write(f"{_EVALS}/in.txt", "a " * limits.MEGABYTE)
    usual = {"prompts": ["{{a}}"], "providers": ["echo"], "defaultTest": {"assert": [_CHECK]}}
    return _listed(site, "promptfooconfig.json", usual | configuration())


def _words(number: int) -> list[str]:
    return [f"w{it}" for it in range(number)]


def _references() -> dict[str, Any]:
    levels = {f"l{it}": [{"$ref": f"#/l{it + 1}"}] * 1000 for it in range(3)}
    return levels | {"l3": _words(1000), "tests": [{"vars": {"a": {"$ref": "#/l0"}}}]}


def _template_steps(site: Site, steps: int) -> Command:
    # The call of `range` is a step too.
    prompt = f"{{% for n in range({steps - 1}) %}}{{% endfor %}}Go"
    return _promptfoo(lambda: {"prompts": [prompt]}, site)


def _repeated_text(site: Site) -> Command:
    rows = "".join(f"- {{id: c{it}, prompt: *a}}\n" for it in range(50_000))
    return _listed(site, "cases.yaml", f"- prompt: &a {'a' * limits.MEGABYTE}\n{rows}")


def _wide_csv(site: Site) -> Command:
    return _listed(site, "cases.csv", f"prompt,__expected,{','.join(_words(200_000))}\n" + "a\n" * 50_000)


def _runner(site: Site, reply: Any = "a") -> str:
    model = site.exits.enter_context(StandIn(reply if callable(reply) else lambda asked: reply))
    site.repo.write(
        "runner.yaml", json.dumps({"runner": {"kind": "openai", "base_url": model.url, "model": "small"}})
    )
    _listed(site, "cases.yaml", [{"id": "one", "prompt": "Go", "assert": [_CHECK]}])
    return "--runner=runner.yaml"


def _runner_file(site: Site, size: int) -> Command:
    flag = _runner(site)
    site.repo.write(
        "runner.yaml", filled(size, "[],", site.repo.read("runner.yaml")[:-1] + ', "cases": [', "]}")
    )
    return "test", "greet", flag, "--yes"


def _ablated(site: Site, body: str) -> Command:
    site.repo.write(GREET, body)
    return (
        "ablate",
        "greet",
        _runner(site, lambda asked: "a" if "Say a." in asked.system else "b"),
        "--yes",
        "--max-trials=500",
    )


_HEAD = "---\nname: greet\ndescription: Greet.\n---\nSay a.\n"


def _drafts(site: Site, number: int) -> Command:
    site.stdin.write_text(json.dumps([{"prompt": f"Go {it}", "assert": [_CHECK]} for it in range(number)]))
    return "cases", "draft", "greet", "--from=-", "--no-pilot"


def _draft_file(site: Site, size: int) -> Command:
    site.stdin.write_text(filled(size, "\n", "Here:\n```\n", "- {prompt: Go, should_trigger: true}\n"))
    return "cases", "draft", "greet", "--from=-", "--no-pilot"


def _long_drafts(site: Site) -> Command:
    rows = [{"prompt": " ".join(f"w{it}x{n}" for n in range(2000)), "assert": [_CHECK]} for it in range(100)]
    return "cases", "draft", "greet", _runner(site, json.dumps(rows)), "--no-pilot", "--yes"


def _saved_runs(site: Site) -> Command:
    site.repo.apex("test", "greet", flag := _runner(site), "--yes")
    [history] = site.repo.root.glob(".git/apex/tests/*.json")
    [last] = json.loads(history.read_bytes())
    history.write_text(json.dumps([last | {"id": f"TEST-greet-{it:08x}"} for it in range(100_000)]))
    return "test", "greet", flag, "--yes"


def _long_outputs(site: Site) -> Command:
    flag = _runner(site, "a word " * (limits.MEGABYTE // 2))
    _listed(site, "cases.yaml", [{"prompt": f"Go {it}", "assert": [_CHECK]} for it in range(8)])
    return "test", "greet", flag, "--yes", "--report=report.html"


_LISTS = (0, 1, 2)
PROBES = {
    **{f"{it}-cases": Flood(partial(_suite, it, 20_000, 0), "19999") for it in _DIALECTS},
    **{f"{it}-files": Flood(partial(_suite, it, 1000, 30), _TOO_MUCH, _LISTS) for it in _DIALECTS},
    "files-within-the-limit": Flood(partial(_suite, "native", 17, 30), "Go 16"),
    "plugin-eval-files": Flood(_case_folders, _TOO_MUCH, _LISTS),
    "trigger-sets": Flood(
        lambda site: _listed(site, "evals.json", {"should_trigger": _words(500_000)}), _TOO_MANY, _LISTS
    ),
    "nvidia-text": Flood(
        lambda site: _listed(
            site,
            "evals.json",
            {"env": "a" * limits.MEGABYTE, "expects": [{"query": "Go", "checks": ["It helps"]}] * 50_000},
        ),
        _TOO_MUCH,
        _LISTS,
    ),
    "cases-deep": Flood(
        lambda site: _listed(site, "evals.json", f'{{"providers": ["a"], "tests": {"[" * 900}{"]" * 900}}}'),
        "nested",
        _LISTS,
    ),
    "cases-all-wrong": Flood(
        lambda site: _listed(site, "cases.yaml", "- {prompt: Go, assert: [{type: no}]}\n" * 30_000),
        "`no`",
        _LISTS,
    ),
    "cases-small-values": Flood(
        lambda site: _listed(site, "cases.yaml", filled(limits.TEXT_FILE_BYTES, "[],", "[", "]")),
        f"more than {limits.CASE_YAML_NODES:,} values",
        _LISTS,
    ),
    "cases-repeated-text": Flood(_repeated_text, "aliases expand", _LISTS),
    "csv-wide": Flood(_wide_csv, "this row has 1 cells", _LISTS),
    "promptfoo-variables": Flood(
        partial(_promptfoo, lambda: {"tests": [{"vars": dict.fromkeys("abcdefghij", _words(10))}]}),
        _TOO_MANY,
        _LISTS,
    ),
    "promptfoo-prompts": Flood(
        partial(_promptfoo, lambda: {"prompts": _words(1000), "tests": [{"vars": {"a": _words(50_000)}}]}),
        _TOO_MANY,
        _LISTS,
    ),
    "promptfoo-scenarios": Flood(
        partial(
            _promptfoo,
            lambda: {"prompts": _words(100), "scenarios": [{"config": [{}] * 5000, "tests": [{}] * 100}]},
        ),
        _TOO_MANY,
        _LISTS,
    ),
    "promptfoo-text": Flood(
        partial(
            _promptfoo,
            lambda: {
                "prompts": ["{{a}} {{b}}"],
                "tests": [{"vars": {"a": "file://in.txt", "b": _words(5000)}}],
            },
        ),
        _TOO_MUCH,
        _LISTS,
    ),
    "promptfoo-files": Flood(
        partial(_promptfoo, lambda: {"tests": [{"vars": {"a": ["file://in.txt"] * 5000}}]}), _TOO_MUCH, _LISTS
    ),
    "promptfoo-placeholders": Flood(
        partial(
            _promptfoo, lambda: {"prompts": ["{{a}}" * 5000], "tests": [{"vars": {"a": "file://in.txt"}}]}
        ),
        f"{limits.RECORD_BYTES:,} characters",
        _LISTS,
    ),
    "promptfoo-spaces": Flood(
        partial(_promptfoo, lambda: {"prompts": ["Go {{" + " " * 100_000], "tests": [{}]}),
        "a template",
        _LISTS,
    ),
    "promptfoo-references": Flood(partial(_promptfoo, _references), "`$ref` keys expand", _LISTS),
    "template-steps": Probe(limits.TEMPLATE_STEPS, _template_steps, proof="Go"),
    "runner-file": Probe(limits.INPUT_BYTES, _runner_file, codes=(2,), proof="cases[0]"),
    "ablated-passages": Probe(
        limits.ABLATED_PASSAGES,
        lambda site, n: _ablated(site, _HEAD + "Do it.\n" * (n - 1)),
        "more than {:,} passages",
        proof="needed",
    ),
    "ablated-file": Probe(
        limits.ABLATED_FILE_BYTES, lambda site, n: _ablated(site, filled(n, "> *a*\n", _HEAD)), proof="needed"
    ),
    "drafts": Probe(limits.DRAFTED_CASES, _drafts, "at most {}", proof="DRAFT-"),
    "draft-file": Probe(limits.INPUT_BYTES, _draft_file, codes=(2,), proof="No list of cases"),
    "drafts-long": Flood(_long_drafts, "100 model-written cases"),
    "saved-test-runs": Flood(_saved_runs, "passed"),
    "test-report": Flood(_long_outputs, "outputs are cut short"),
}
