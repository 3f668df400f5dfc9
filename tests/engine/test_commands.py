import json
import sys

import pytest

from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.engine import preparation
from apex_refinery.engine import run as engine
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.sandbox import launcher, policy
from apex_refinery.engine.sandbox.policy import Probe, SideEffects, accept_no_sandbox, probe
from stand_in import StandIn
from support import posix_only

sandboxed = pytest.mark.skipif(probe().sandbox == "none", reason=probe().why_not)
ATTEMPT = """
def attempt(action):
    try:
        return bool(action())
    except OSError:
        return False
def post(port, tunnel=False):
    import http.client, urllib.request
    if not tunnel:
        return urllib.request.urlopen(f"http://127.0.0.1:{port}/v1", b'{"messages": [{"role": "user"}]}', 5).read()
    client = http.client.HTTPConnection(os.environ["https_proxy"].removeprefix("http://"))
    client.set_tunnel("127.0.0.1", port)
    client.request("POST", "/v1", b'{"messages": [{"role": "user"}]}')
    return client.getresponse().read()
"""


def outputs(run):
    assert [trial.error for trial in run.trials] == [None] * run.design.trials, run.ending
    return [json.loads(trial.output) for trial in run.trials]


def test_one_round_of_a_deterministic_script_can_show_fixed(lab):
    sources = {"A": "raise SystemExit('no input')", "B": "open('out.txt', 'w').write(input().upper())"}
    variants = {name: lab.skill("x", {"scripts/up.py": source}) for name, source in sources.items()}
    checks = [
        {"type": "file-exists", "value": "**/*.txt"},
        {"type": "not-file-exists", "value": "SKILL.md"},
        {"type": "equals", "value": "HI", "select": {"file": "out.txt"}},
    ]
    runner = {
        "kind": "command",
        "command": "{python} scripts/up.py",
        "protocol": "text",
        "deterministic": True,
    }
    run = lab.run([{"prompt": "hi", "role": "regression", "assert": checks}], variants, runner=runner)
    assert (run.verdict().verdict, run.sandbox) == ("fixed", probe().sandbox)
    assert "declared deterministic" in run.verdict().reasons[0]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no executable bit")
def test_a_variants_executable_bits_are_kept(lab):
    files = {"scripts/run": "#!/bin/sh\necho 1"}
    variant = lab.skill("x", files, executable=frozenset(files))
    runner = {"kind": "command", "command": ["scripts/run"], "protocol": "text"}
    assert outputs(lab.run(1, {"A": variant, "B": variant}, runner=runner)) == [1, 1]


def test_the_live_copy_cannot_shadow_the_candidate(lab):
    (lab.project / "up.py").write_text("print('live')")
    variants = {
        "A": lab.skill("x", {"up.py": "print('live')"}),
        "B": lab.skill("x", {"up.py": "print('new')"}),
    }
    runner = {"kind": "command", "command": ["{python}", "up.py"], "protocol": "text"}
    assert [trial.output for trial in lab.run(1, variants, runner=runner).trials] == ["live", "new"]
    with pytest.raises(ApexError, match="shadow"):
        lab.prepare(1, variants, runner=runner | {"command": ["{python}", str(lab.project / "up.py")]})


def test_trials_share_no_folder_and_see_no_checks_and_no_settings_of_the_operator(lab):
    lab.environment["MY_SETTING"] = "1"
    (lab.home / ".agentrc").write_text("x")
    source = """
seen = [sorted(os.listdir()), os.listdir(os.path.expanduser("~")), os.getenv("MY_SETTING"), "fix" in input()]
open("left-over", "w")
print(json.dumps({"output": seen}))"""
    variant = lab.skill("x", {"evals/evals.json": "answers", "cases.yaml": "answers"})
    run = lab.run(2, {"A": variant, "B": variant}, runner=lab.script(source), concurrency=2)
    assert outputs(run) == [[["SKILL.md"], [], None, False]] * 4


def test_a_trigger_counts_though_another_tool_ran_first(lab):
    source = """
used = ["other", "plugin:commit-message"] if "fix" in json.load(sys.stdin)["instructions"] else []
calls = [{"name": "Read"}] + [{"name": "Skill", "input": {"skill": name}} for name in used]
print(json.dumps({"output": "", "skills_used": used, "tool_calls": calls}))"""
    checks = [
        {"type": "tool-used", "value": "Skill", "input_match": '"skill":"other"', "max": 1},
        {"type": "tool-order", "before": "Read", "after": "Skill"},
    ]
    cases = [{"prompt": "p", "should_trigger": True, "assert": checks}]
    a, b = lab.run(cases, runner=lab.script(source, reports=["skills", "tools"])).trials
    assert (a.score, b.score) == (0, 1)
    with pytest.raises(ApexError, match="without_skill"):
        variants = {"A": Variant(), "B": lab.skill("x")}
        lab.prepare(
            [{"prompt": "p", "should_trigger": True}], variants, runner=lab.script("", reports=["skills"])
        )


@pytest.mark.parametrize(
    "source", ["sys.exit(3)", "print('text')", 'print(\'{"error": "quota"}\')', "import time; time.sleep(60)"]
)
def test_a_harness_that_breaks_down_is_an_error(lab, source):
    run = lab.run(runner=lab.script(source, timeout=0.3 if "sleep" in source else 30))
    assert [trial.status for trial in run.trials] == ["error", "error"]


def test_a_missing_program_halts_the_run(lab):
    run = lab.run(runner={"kind": "command", "command": ["no-such-program"], "protocol": "text"})
    assert (run.ending.state, run.trials) == ("halted", ())


def test_the_time_budget_ends_commands_in_flight(lab):
    run = lab.run(runner=lab.script("import time; time.sleep(600)"), budget={"max_seconds": 0.3})
    assert (run.ending.state, run.trials) == ("out_of_budget", ())


@sandboxed
def test_blocked_hides_the_repository_and_home_and_has_no_network(lab):
    (lab.home / "key").write_text("x")
    paths = [str(lab.project / "cases.yaml"), str(lab.home / "key"), str(lab.folder / "log.jsonl")]
    source = f"""{ATTEMPT}
attempt(lambda: open({str(lab.project / "new")!r}, "w"))
reads = [attempt(open(path).read if os.path.exists(path) else bool) for path in {paths!r}]
print(json.dumps({{"output": [*reads, attempt(lambda: post({lab.server.port})), attempt(lambda: open("ok", "w"))]}}))"""
    assert outputs(lab.run(runner=lab.script(source))) == [[False, False, False, False, True]] * 2
    assert not (lab.project / "new").exists()
    assert lab.server.requests == []


@sandboxed
def test_a_virtualenv_in_a_hidden_folder_still_works(lab):
    import venv

    venv.create(lab.project / ".venv", symlinks=True)
    packages = lab.project / ".venv/lib/python{}.{}/site-packages".format(*sys.version_info)
    (packages / "mine.py").write_text("print('[1]')")
    runner = {"kind": "command", "command": [".venv/bin/python", "-m", "mine"], "protocol": "text"}
    assert outputs(lab.run(runner=runner)) == [[1], [1]]


@sandboxed
def test_isolated_reaches_the_named_destination_only(lab):
    with StandIn() as other:
        tries = [(port, tunnel) for port in (lab.server.port, other.port) for tunnel in (False, True)]
        source = f"{ATTEMPT}\nprint(json.dumps({{'output': [attempt(lambda: post(*t)) for t in {tries}]}}))"
        effects = {"mode": "isolated", "allow": [f"127.0.0.1:{lab.server.port}"]}
        run = lab.run(runner=lab.script(source), side_effects=effects)
    assert outputs(run) == [[True, True, False, False]] * 2
    assert (other.requests, run.refused_destinations) == ([], (f"127.0.0.1:{other.port}",))


def test_destinations():
    policy = SideEffects("isolated", ("*.example.com", "example.org:8080"))
    assert policy.permits("api.example.com", 443)
    assert policy.permits("example.org", 8080)
    for host, port in [("badexample.com", 443), ("api.example.com", 22), ("example.org", 443)]:
        assert not policy.permits(host, port)


def test_live_needs_approval(lab):
    source = f"{ATTEMPT}\nprint(json.dumps({{'output': attempt(lambda: post({lab.server.port}))}}))"
    experiment = lab.prepare(runner=lab.script(source), side_effects="live")
    with pytest.raises(Refusal, match="approval"):
        engine.run(experiment, lab.folder)
    assert outputs(engine.run(experiment, lab.folder, live_approved=True)) == [True, True]


def test_having_no_sandbox_is_refused_until_accepted_and_then_recorded(lab, monkeypatch):
    for module in (engine, preparation, launcher):
        monkeypatch.setattr(module, "probe", lambda: Probe("none", why_not="it is not installed"))
    lab.acceptance.write_text("another-machine\n")
    runner = lab.script("print('{\"output\": 1}')")
    with pytest.raises(engine.NoSandbox):
        lab.run(runner=runner)
    accept_no_sandbox(lab.environment)
    run = lab.run(runner=runner)
    assert (run.sandbox, outputs(run)) == ("none", [1, 1])


def test_a_command_gets_the_text_of_a_utf_16_skill(lab):
    runner = lab.script("print(json.dumps({'output': json.load(sys.stdin)['instructions']}))")
    skill = Variant({"SKILL.md": "---\nname: x\n---\nfix: 世界".encode("utf-16")}, "SKILL.md")
    assert [it.output for it in lab.run(1, {"A": Variant(), "B": skill}, runner=runner).trials] == [
        "",
        "fix: 世界",
    ]


def scaffolded(lab, script, *checks):
    runner = lab.script(
        "open('made.txt', 'w').write(open('seed.txt').read() + os.environ['EVAL_X']); os.remove('old.txt')",
        protocol="text",
    )
    case = {"prompt": "p", "scaffold_script": script, "env": {"EVAL_X": "x"}, "assert": list(checks)}
    return lab.run([case], runner=runner).trials[0]


@posix_only
def test_a_scaffolds_files_are_given_and_not_written(lab):
    trial = scaffolded(
        lab,
        "set -e\r\nprintf seed$EVAL_X > seed.txt; touch old.txt\r\ngit init -q; git add .; git commit -qm One\r\n",
        {"type": "equals", "value": "seedx", "select": {"file": "made.txt"}},
        {"type": "equals", "value": "seed", "select": {"file": "seed.txt"}},
        {"type": "file-exists", "value": "seed.txt"},
        {"type": "equals", "value": "", "select": {"file": "old.txt"}},
    )
    assert [check.passed for check in trial.checks] == [True, True, False, False]


@posix_only
def test_a_scaffold_that_fails_is_no_failure_of_the_skill(lab):
    trial = scaffolded(lab, "echo no disk >&2; exit 3", {"type": "contains", "value": "x"})
    assert (trial.status, trial.error) == ("error", "the scaffold script exited with 3: no disk")


@pytest.mark.skipif(sys.platform != "linux", reason="AppArmor is Linux's")
@pytest.mark.parametrize(("switch", "remedy"), [("1\n", "sysctl -w kernel.apparmor"), ("0\n", "container")])
def test_a_bubblewrap_that_may_not_start_gets_the_remedy_that_fits(tmp_path, monkeypatch, switch, remedy):
    (tmp_path / "bwrap").write_text(
        "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
    )
    (tmp_path / "bwrap").chmod(0o755)
    (tmp_path / "switch").write_text(switch)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(policy, "_APPARMOR_SWITCH", tmp_path / "switch")
    found = policy.probe.__wrapped__()
    assert found.sandbox == "none" and remedy in found.remedy
