"""The steps of `scale.py` that call MCP tools. Each has a server of its own, and so pays for its start."""

import json
import subprocess
from pathlib import Path

from governed import APEX, run
from mcp_client import McpClient
from scale_repositories import CHECKS, DRAFTS, MENDED, SKILL, TESTED, edit_on_a_branch
from scale_step import ALL, Step, Values, mcp


def _list_tools(server: subprocess.Popen, values: Values) -> bytes:
    return McpClient(server).ask("tools/list")


def _rate_one_comparison(server: subprocess.Popen, values: Values) -> bytes:
    client, run_id = McpClient(server), {"id": values["run"]}
    listed = client.call("list_process_experiment_comparisons", run_id | {"limit": 1})
    picks = [
        {"number": it["number"], "seal": it["seal"], "choice": "tie"}
        for it in json.loads(listed).get("comparisons", [])
    ]
    return client.call("submit_process_experiment_review", run_id | {"picks": picks}).encode()


def _bring_in_a_report(folder: Path, values: Values) -> None:
    report = Path(values["inputs"], "junit.xml").read_text()
    (folder / "junit.xml").write_text(report.replace("prefix", "scope"))


def _bring_in_a_doubtful_turn(folder: Path, values: Values) -> None:
    reply = {"attributionSkill": SKILL, "message": {"content": [{"type": "text", "text": "Fixed it"}]}}
    rows = [
        {"type": "user", "message": {"content": "Write the message."}},
        {"type": "assistant", **reply},
        {"type": "user", "uuid": "1", "message": {"content": "Our team puts the ticket number first."}},
    ]
    (folder / "talk.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def _approve(folder: Path, values: Values) -> None:
    run(folder, APEX, "approve", values["selected"], "--yes")


def _hash_the_widget(folder: Path, values: Values) -> Values:
    shown = run(folder, APEX, "widget", "show", "--site", "shop", "--id", "hangman", "--json")
    return {"hash": json.loads(shown)["hash"]}


_WIDGET = {"site": "shop", "id": "hangman"}
_DESIGN = {"skill": MENDED, "hypothesis": "It helps.", "variants": [{"append": "Begin with 'fix: '."}]}
_WAIT = {"id": "$id", "wait_seconds": 45}
_COMPLETE = {
    "failure": "No prefix",
    "root_cause": "It is never named",
    "no_regression_test": "The cases cover it",
}
_ANSWERS = [{"label": it, "answer": "approve"} for it in "12"]

TOOL_STEPS = [
    Step("mcp: start", "mcp --tools auto", r"get_process_template", talk=_list_tools),
    mcp(
        ("save_memory", {"title": "Ask Yan", "learned": "Yan knows"}),
        ("search_memory", {"query": "Yan"}),
        proof=r"(LES-[\w-]+).*\n.*\1",
    ),
    mcp(
        ("file_proposal", {"skill": SKILL, "failure": "Too terse", "append": "Say more."}),
        proof=r'"id":"PROP-',
    ),
    mcp(
        ("skill_refinement_plan", {"skill": SKILL, "failure": "Too terse", "outputPath": "plan.md"}),
        proof=r'plan\.md"',
    ),
    mcp(("skill_eval_run", {"skillPath": SKILL}), proof=r'"status":"(?:pass|warn)"'),
    mcp(
        ("capture_failures", {"path": "junit.xml", "skill": SKILL}),
        proof=r"test_scope",
        before=_bring_in_a_report,
    ),
    mcp(
        ("capture_failures", {"path": "talk.jsonl"}),
        ("sort_turns", {"others": ["all"]}),
        proof=r'ticket number.*\n\{(?!"error)',
        before=_bring_in_a_doubtful_turn,
    ),
    mcp(
        ("retry_task", {"task": "Tag it", "failure": "AssertionError", "skill": SKILL}),
        proof=r'"status":"retry"',
    ),
    mcp(
        ("refine_subject", {"skill": MENDED, "directive": "Begin with the prefix.", "wait_seconds": 45}),
        ("get_refinement", {"wait_seconds": 45}),
        proof=r'"status":"converged"',
    ),
    mcp(("create_experiment", _DESIGN | {"runner": "silent"}), proof=r'"path":"(?P<design>[^"]+)"'),
    mcp(
        ("start_experiment_run", {"source": "$design", "rounds": 1}),
        ("stop_experiment", {"id": "$id"}),
        proof=r'"state":"stopped"',
        needs="mcp: create_experiment",
    ),
    mcp(
        ("update_experiment", {"path": "$design", "runner": "default", "rounds": 5}),
        proof=r'"path":"$design"',
        needs="mcp: create_experiment",
    ),
    mcp(
        ("start_experiment_run", {"source": "$design"}),
        ("get_experiment_run", _WAIT),
        proof=r'"id":"(?P<agents_run>EXP-[\w-]+)".*"state":"finished"',
        needs="mcp: update_experiment",
    ),
    mcp(
        ("select_experiment_winner", {"id": "$agents_run", "variant": "B", "reason": "It wins", **_COMPLETE}),
        proof=r'"(?P<selected>PROP-[\w-]+)"',
        needs="mcp: start_experiment_run, get_experiment_run",
    ),
    mcp(
        ("promote_proposal", {"proposal": "$selected"}),
        proof=r'"CHG-',
        needs="mcp: select_experiment_winner",
        before=_approve,
    ),
    mcp(("add_case", {"skill": MENDED, "prompt": "Hi", "checks": CHECKS}), proof=r'"CASE-'),
    mcp(("draft_cases", {"skill": MENDED, "cases": DRAFTS}), proof=r'"status":"drafted"'),
    mcp(("test_skills", {"base": "main"}), proof=rf'"status":"passed".*{TESTED}', before=edit_on_a_branch),
    mcp(("prove_edits", {"reason": "Shorter"}), proof=rf"apex approve {TESTED}", needs="mcp: test_skills"),
    mcp(("play_widget", _WIDGET | {"conversation": [{"role": "user", "body": "Hi"}]}), proof=r"Fixed it"),
    mcp(
        (
            "propose_widget_instructions",
            _WIDGET | {"instructions": "Be fair.", "expect": "$hash", "failure": "It cheats"},
        ),
        proof=r'"id":"PROP-',
        needs="widget adopt",
        before=_hash_the_widget,
    ),
    mcp(
        (
            "submit_process_experiment_interaction",
            {"group_id": "$other_bundle", "answers": _ANSWERS, "idempotency_key": "one"},
        ),
        proof=r'\n\{(?!"error).*$other_bundle',
        needs="experiment answer, the list",
    ),
    Step(
        "mcp: submit_process_experiment_review",
        "mcp",
        r'\A\{(?!"error).*REV-',
        ALL,
        "experiment run, resumed",
        talk=_rate_one_comparison,
        tools=("submit_process_experiment_review",),
    ),
]
