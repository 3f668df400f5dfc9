import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from support import posix_only


def test_an_experiment_goes_from_draft_to_selection_and_promotion(bench, connect):
    repo, released = bench.repo, threading.Event()
    obey = bench.server.answer
    bench.server.answer = lambda request: released.wait(30) and obey(request)
    with connect(repo.root) as agent:
        draft = agent(
            "create_experiment",
            skill="commit-message",
            hypothesis="The prefix helps.",
            variants=[{"append": "Be brief."}],
            rounds=5,
        )["path"]
        agent(
            "update_experiment",
            path=draft,
            variants=[{"append": bench.directive}],
            rounds=1,
            runner="default",
        )
        planned = agent("plan_experiment", source=draft)
        assert (planned["trials"], planned["budget"]["max_trials"], bench.server.requests) == (16, 100, [])

        started = agent("start_experiment_run", source=draft, idempotency_key="once")
        id = started["id"]
        assert (started["state"], started["verdict"]) == ("running", None)
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(agent, "get_experiment_run", id=id, wait_seconds=45)
            # The server answers other calls while that one blocks.
            assert agent("start_experiment_run", source=draft, idempotency_key="once")["id"] == id
            assert "is still going" in agent.refused("start_experiment_run", source=draft, rounds=5)
            assert not waiting.done()
            released.set()
        assert (waiting.result()["state"], waiting.result()["winner"]) == ("finished", "B")

        assert agent("get_experiment_report", id=id)["result"]["variants"]["B"]["passed"] == 8
        assert [it["output"] for it in agent("get_experiment_case", id=id, case="c0")["trials"]] == [
            "Fixed it",
            "fix: it",
        ]
        assert [it["id"] for it in agent("list_experiments")["experiments"]] == [id]
        assert "Only a person" in agent.refused("select_experiment_winner", id=id, variant="A", reason="Mine")
        chosen = agent("select_experiment_winner", id=id, variant="B", reason="It won")["proposal"]
        proposal = agent(
            "file_proposal",
            skill="commit-message",
            supersedes=chosen,
            root_cause="Unstated",
            regression_test="c0",
        )["filed"][0]["id"]

        assert "no valid approval" in agent.refused("promote_proposal", proposal=proposal)
        assert bench.directive not in repo.read(f"{bench.skill}/SKILL.md")
        repo.apex("approve", proposal, "--yes")
        assert agent("promote_proposal", proposal=proposal)["created"]
        assert agent("explain_skill", skill="commit-message")["chain"][0]["proposal"] == proposal
        assert agent("run_checks")["passed"]
    assert bench.directive in repo.read(f"{bench.skill}/SKILL.md")
    assert len(bench.server.requests) == 16


@posix_only
def test_children_get_neither_stream_and_an_older_client_is_served(bench):
    bench.repo.hook("pre-commit", "cat; echo not protocol")
    bench.configure(policy={"tests": [["sh", "-c", "cat; echo not protocol"]]})
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    calls = [
        ("save_memory", {"title": "Naïve", "what": "It broke"}),
        ("skill_eval_run", {"skillPath": "greet"}),
        ("approve", {}),
    ]
    command, replies = [sys.executable, "-m", "apex_refinery", "mcp"], []
    with subprocess.Popen(
        command, cwd=bench.repo.root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        for id, (method, params) in enumerate(
            [("initialize", hello), *(("tools/call", {"name": name, "arguments": it}) for name, it in calls)]
        ):
            print(
                json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}),
                file=server.stdin,
                flush=True,
            )
            replies.append(json.loads(server.stdout.readline()))
        assert server.communicate(timeout=30)[0] == ""
    saved, evaluated = (it["result"]["structuredContent"] for it in replies[1:3])
    assert saved["commit"] and evaluated["tests"]["summary"] == "1 of 1 test commands passed."
    assert (replies[3]["error"]["message"], server.returncode) == ("No tool is called 'approve'.", 0)


def test_the_sdk_loads_only_to_serve():
    code = "import sys; from apex_refinery.cli.main import run; run(['--help']); sys.exit('mcp' in sys.modules or 'apex_refinery.mcp' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "Serve agents" in done.stdout
