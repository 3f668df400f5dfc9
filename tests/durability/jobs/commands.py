"""Commands that write, and end before they return."""

import json

import yaml

from apex_refinery.common import layout
from durability import faults
from durability.jobs.table import command, job, stepwise
from durability.promises import Job, with_users_work
from failures.capture.talk import CORRECTION, Talk, inbox_of
from support import GREET, LEDGER, PROJECT, TRACEABILITY, Repo

PROPOSE = ("improve-skill", "greet", "--failure", "Forgot the name")
PRIVATE = "Ada lives at 12 Mill Lane"


@job("improve-skill")
def _(repo):
    return command(repo, *PROPOSE)


@job("improve-skill, on a new branch")
def _(team):
    team.replace("apex.yaml", "branch_first: false", "branch_first: true")
    team.commit()
    return Job(team, lambda: team.apex(*PROPOSE, code=None))


@job("improve-skill --no-commit")
def _(repo):
    return command(repo, *PROPOSE, "--no-commit")


@job("record")
def _(repo):
    repo.append(GREET, "Five.\n")
    repo.commit()
    return command(repo, "record", "greet", "--reason", "Style")


@job("memory --save")
def _(repo):
    return command(repo, "memory", "greet", "--save", "Names matter", "--learned", "Use them")


@job("memory --save --local")
def _(repo):
    def found():
        return "Use them" in repo.apex("memory", "--search", "names matter", code=None).out

    return stepwise(
        repo, "memory", "--save", "Names matter", "--learned", "Use them", "--local", result=found
    )


@job("cases add")
def _(repo):
    return command(repo, "cases", "add", "greet", "--prompt", "Hi", "--assert", "contains:e")


@job("cases import")
def _(repo, out):
    cases = [{"id": it, "prompt": it, "assert": [{"type": "contains", "value": "e"}]} for it in ("hi", "ho")]
    (out / "cases.yaml").write_text(yaml.safe_dump(cases))
    return command(repo, "cases", "import", "greet", out / "cases.yaml")


@job("approve")
def _(team):
    return command(team, "approve", team.file(), "--yes")


@job("reject")
def _(team):
    return command(team, "reject", team.file(), "--reason", "No", "--yes")


def approved(team):
    def changes():
        team.remove("skills/greet/old.md")
        team.write("skills/greet/new/a.md", "A\n")
        team.append(GREET, "Five.\n")

    team.write("skills/greet/old.md", "Old.\n")
    team.commit()
    team.apex("record", "greet", "--reason", "More")
    proposal = team.file_edit(changes)
    team.approve(proposal)
    return proposal


@job("promote")
def _(team):
    return command(team, "promote", approved(team))


@job("rollback")
def _(team):
    team.promote(proposal := approved(team))
    return command(team, "rollback", proposal, "--reason", "No")


@job("redact")
def _(team):
    def copies():
        files = (it for it in team.root.glob(".git/apex/**/*") if it.is_file())
        return [it for it in files if PRIVATE.encode() in it.read_bytes()]

    return command(team, "redact", team.file(failure=PRIVATE), "--reason", "Personal", result=copies)


@job("redact, an experiment")
def _(team):
    id = team.trial(team.file(), rounds=1, code=None)["id"]
    return command(team, "redact", id, "--reason", "Personal", result=lambda: team.glob(".git/apex/runs/*/*"))


def _killed_promotion(team, write):
    """The job is the next command's: to undo a promotion, or to finish it."""
    proposal, root = approved(team), team.root
    with_users_work(team)
    twin = team.copy(root.with_name("twin"))
    writes = faults.run(lambda: twin.apex("promote", proposal), twin.root).writes
    Repo(root.parent).remove("twin")
    faults.run(lambda: team.apex("promote", proposal), root, writes.index("git commit") + 1 + write)
    assert team.glob(".git/apex/journal.json")
    return Job(team, lambda: team.apex("status", code=None))


@job("status, undoing a killed promotion")
def _(team):
    return _killed_promotion(team, 0)


@job("status, finishing a killed promotion")
def _(team):
    return _killed_promotion(team, 1)


def _with_stale_views(repo):
    """The ledger loses a row that only git's history can give back."""
    reverted = repo.propose()["commit"]
    repo.git("revert", "--no-edit", "HEAD", reverted)
    repo.propose("Was curt")
    repo.git("revert", "--no-edit", "HEAD")
    return repo


@job("sync --write")
def _(repo):
    return command(_with_stale_views(repo), "sync", "--write")


@job("sync --commit")
def _(repo):
    return command(_with_stale_views(repo), "sync", "--write", "--commit")


@job("init, restoring")
def _(repo):
    for path in ("apex.yaml", "APEX_PROTOCOL.md", LEDGER):
        repo.remove(path)
    return stepwise(repo, "init")


@job("init --upgrade")
def _(repo):
    older = {
        "APEX_PROTOCOL.md": "An older protocol.\n",
        "25_automation/registry_sync/sync_registries.py": "pass\n",
    }
    originals = json.loads(repo.read(layout.ORIGINALS))
    repo.write(
        layout.ORIGINALS, json.dumps(originals | {"apex": "0.0.1", "files": originals["files"] | older})
    )
    for path, text in older.items():
        repo.write(path, text)
    repo.commit()
    return command(repo, "init", "--upgrade", "--install-from", "apex-refinery==1")


@job("experiment new")
def _(repo):
    return stepwise(
        repo, "experiment", "new", "greet", "--hypothesis", "If told, it obeys", "--append", "Obey."
    )


def with_a_suite(team, cases="ab"):
    runner = {"kind": "openai", "base_url": team.server.url, "model": "small", "retries": 0}
    listed = [{"id": it, "prompt": it, "assert": [{"type": "contains", "value": "it"}]} for it in cases]
    team.write("skills/greet/evals/cases.yaml", yaml.safe_dump(listed))
    team.rule(experiments={"runner": runner, "concurrency": 1})
    return team


def edited_on_a_branch(team):
    with_a_suite(team).branch()
    team.append(GREET, "Five.\n")
    team.commit()
    return team


@job("test")
def _(team):
    def has_a_result():
        return "passed" in team.apex("list", "skills").out

    return stepwise(with_a_suite(team), "test", "greet", "--yes", result=has_a_result)


@job("prove")
def _(team):
    return command(edited_on_a_branch(team), "prove", "--reason", "Style", "--yes")


@job("approve, a proven edit")
def _(team):
    edited_on_a_branch(team).apex("prove", "--reason", "Style", "--yes")
    return command(team, "approve", "greet", "--yes")


@job("ablate")
def _(team):
    def is_labelled():
        return "untested" in team.apex("why", "greet:8").out

    return stepwise(with_a_suite(team), "ablate", "greet", "--yes", result=is_labelled)


@job("cases draft --accept")
def _(team):
    drafted = with_a_suite(team).apex("cases", "draft", "farewell", "--no-pilot", "--yes", "--json").json
    return stepwise(team, "cases", "draft", "farewell", "--accept", drafted["draft"])


@job("process bind")
def _(repo):
    repo.write("flows/refund.bpmn", (PROJECT / "examples/processes/refund.bpmn").read_bytes())
    repo.commit()
    return stepwise(repo, "process", "bind", "flows/refund.bpmn")


@job("experiment select")
def _(team):
    return command(team, "experiment", "select", team.trial(team.file())["id"], "B", "--reason", "It won")


@job("experiment report --output")
def _(team, out):
    team.trial(team.file(), rounds=1, code=None)
    (out / "report.md").write_text("An earlier report.\n")
    return stepwise(team, "experiment", "report", "--output", out / "report.md")


@job("check --summary")
def _(repo, out):
    (out / "summary.md").write_text("An earlier summary.\n")
    return stepwise(repo, "check", "--base", "HEAD", "--summary", out / "summary.md")


@job("lint --fix")
def _(repo):
    for path in (GREET, "skills/farewell/SKILL.md"):
        repo.write(path, "\ufeff" + repo.read(path))
    repo.commit()
    repo.apex("record", "--all", "--reason", "Saved by another editor", code=None)
    return stepwise(repo, "lint", "--fix")


@job("plan")
def _(repo, out):
    plan = ("plan", "greet", "--skill-package-path", "skills/greet", "--write-memory", "--overwrite")
    plan += ("--output-path", out / "plan.md")
    repo.apex(*plan, "--failure", "An earlier failure")
    return stepwise(repo, *plan, "--failure", "Forgot the name", may_repeat=("greet.md",))


def inbox_texts(repo):
    return lambda: sorted(it["text"] for it in inbox_of(repo))


def a_talk(out):
    return Talk(out / "talk.jsonl").corrected().corrected("No, I said to be brief.").path


@job("capture")
def _(repo, out):
    return stepwise(repo, "capture", a_talk(out), result=inbox_texts(repo))


@job("capture --file")
def _(repo, out):
    repo.apex("capture", a_talk(out))
    return command(repo, "capture", "--file", "all", "--yes", result=inbox_texts(repo))


@job("capture --dismiss")
def _(repo, out):
    repo.apex("capture", a_talk(out))
    return stepwise(repo, "capture", "--dismiss", "all", result=inbox_texts(repo))


@job("hook")
def _(repo, out):
    talk = Talk(out / "talk.jsonl").using().agent("Hey you.")
    payload = {"hook_event_name": "UserPromptSubmit", "prompt": CORRECTION, "cwd": str(repo.root)}
    payload["transcript_path"] = str(talk.path)
    return stepwise(repo, "hook", stdin=json.dumps(payload), result=inbox_texts(repo))


@job("retry")
def _(repo):
    agent, verify = "sh -c 'echo Used plus; : > .git/done'", "test -e .git/done"

    def open_tasks():
        return repo.glob(".git/apex/retry/*.count"), bool(repo.glob(".git/apex/retry/reports/*.md"))

    return stepwise(repo, "retry", "--task", "Sum", "--run", agent, "--verify", verify, result=open_tasks)


@job("retry --prompt-only")
def _(plain):
    def attempts():
        return [plain.read(it) for it in plain.glob(".git/apex/retry/*.count")]

    step = ("retry", "--task", "Sum", "--prompt-only", "--failure", "AssertionError: 1 != 5")
    return stepwise(plain, *step, result=lambda: bool(attempts()))


@job("refine")
def _(shop):
    shop.cases = shop.cases[:4]
    arguments = shop.arguments(refine=shop.proposing("Begin with 'fix: ' always."), concurrency=1)
    return stepwise(shop.repo, *arguments, makes_several_changes=True)


def _with_own_settings(folder):
    folder.write(".claude/settings.json", '{\n  "model": "mine"\n}\n')


@job("install")
def _(repo):
    _with_own_settings(repo)
    return stepwise(repo, "install", "claude-code")


@job("install --undo")
def _(repo):
    _with_own_settings(repo)
    repo.apex("install", "claude-code")
    return stepwise(repo, "install", "claude-code", "--undo")


@job("install --user")
def _(repo, home):
    Repo(home).write(".codex/config.toml", 'model = "mine"\n')
    return stepwise(repo, "install", "codex", "--user")


@job("install --user --undo")
def _(repo):
    repo.apex("install", "pi", "--user")
    return stepwise(repo, "install", "pi", "--user", "--undo")


@job("init")
def _(plain):
    return command(plain, "init", "--no-workflow")


@job("init --light")
def _(plain):
    return command(plain, "init", "--light", "--no-workflow")


@job("init --full")
def _(plain):
    plain.apex("init", "--light", "--no-workflow")
    return command(plain, "init", "--full")


@job("init, adopting a tree")
def _(plain):
    plain.write(
        "13_skills/active/SKILL_TRIAGE_001.yaml", "id: SKILL_TRIAGE_001\ntitle: Triage\nstatus: active\n"
    )
    plain.write(LEDGER, "# Kept by hand\nchanges:\n- {date: 2026-05-04, summary: First}\n")
    plain.write(TRACEABILITY, "links:\n- {spec_id: SPEC-1, test_id: T-1}\n")
    plain.commit()
    return command(plain, "init", "--no-workflow")
