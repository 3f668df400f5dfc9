"""Every kept repository opens whole in this version, and work goes on in it."""

import ast
import lzma
import re
import shutil

import pytest

from apex_refinery import __version__
from apex_refinery.common import limits
from apex_refinery.common.formats import SCHEMA_VERSION
from apex_refinery.experiments import blind_review, runs
from apex_refinery.experiments.stored_rows import fitted
from apex_refinery.repository.catalog import RECORD_KINDS
from apex_refinery.repository.changes import render_record
from apex_refinery.repository.facts import TYPES
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.repository import Repository
from stored import archive
from support import CHANGES, GREET, PROJECT

KEPT = sorted(archive.FIXTURES.glob("*.tar.xz"))
# Sentences of Apex's own, which a later version may reword. An age also changes by itself.
WORDING = {"about", "reasons", "remedy", "warnings", "note", "age"}

pytestmark = pytest.mark.xdist_group("stored")
verifies_signatures = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")


@pytest.fixture(scope="module", params=KEPT, ids=lambda it: it.name)
def _unpacked(request, tmp_path_factory):
    return archive.unpack(request.param, tmp_path_factory.mktemp("kept") / "atlas")


@pytest.fixture(params=KEPT, ids=lambda it: it.name)
def kept(request, tmp_path, monkeypatch):
    for name in ("HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    repo, facts = archive.unpack(request.param, tmp_path / "atlas")
    repo.unfinished = facts["unfinished"]
    return repo


def losses(was, now, place):
    """What `now` no longer says. It may say more."""
    if isinstance(was, dict) and isinstance(now, dict):
        for key in was:
            if key not in now:
                yield f"{place}.{key} is gone"
            elif key not in WORDING or ".record" in place:
                yield from losses(was[key], now[key], f"{place}.{key}")
    elif isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        for index, pair in enumerate(zip(was, now, strict=True)):
            yield from losses(*pair, f"{place}[{index}]")
    elif now != (pytest.approx(was) if isinstance(was, float) else was):
        yield f"{place} was {was!r}, and is {now!r}"


def errors(repo, *flags):
    return [it for it in repo.findings(*flags) if it["severity"] == "error"]


def actions_in_the_source():
    for file in (PROJECT / "25_automation/apex_refinery").rglob("*.py"):
        text = file.read_text("utf-8")
        for node in ast.walk(ast.parse(text)) if "Draft(" in text else ():
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "ChangeDraft":
                given = (
                    node.args[0]
                    if node.args
                    else next(it.value for it in node.keywords if it.arg == "action")
                )
                words = ast.unparse(given)
                if isinstance(given, ast.Name):
                    words = re.search(rf"(?m)^ +{given.id} = (.*)", text)[1]
                yield from re.findall(r"""(?:^|else )['"](\w+)['"]""", words)


def test_every_kind_action_and_format_is_in_some_fixture():
    streams = [archive.members_of(it)["history.fast-import"] for it in KEPT]
    streams += [lzma.decompress(it.read_bytes()) for it in archive.FIXTURES.glob("*.fast-import.xz")]
    history = b"".join(streams).decode(errors="replace")
    actions = set(actions_in_the_source())
    assert {"init", "approve", "reject", "mistake", "propose"} < actions
    assert actions - set(re.findall(r"(?m)^action: (\w+)$", history)) == set(), "add to story.py"
    looks = [answer for it in KEPT for words, answer in archive.facts_of(it)["looks"] if words[0] == "list"]
    assert set(RECORD_KINDS) - {it["kind"] for it in looks if it["items"]} == set(), "add to story.py"
    assert f"schema_version: {SCHEMA_VERSION}\nid: CHG-" in history, f"run write_fixture.py {__version__}"


@pytest.mark.parametrize("path", KEPT, ids=lambda it: it.name)
def test_a_fixture_holds_nothing_private(path):
    held = b"\n".join(archive.members_of(path).values())
    assert (
        re.findall(rb"PRIVATE KEY|(?<![\w.~}*>])/(?:tmp|home|root|Users|work|private)/[^\s\"]*", held) == []
    )
    assert set(re.findall(rb"[\w.+-]{1,40}@([a-z.-]+\.[a-z]+)", held)) == {b"example.com"}


def test_the_reading_commands_say_what_they_said(_unpacked):
    repo, facts = _unpacked
    assert repo.head == facts["head"]
    lost = []
    for words, said in facts["looks"]:
        lost += losses(said, repo.apex(*words, "--json", code=None).json, " ".join(words))
    assert lost == []


def test_changes_and_packets_are_shown_as_stored(_unpacked):
    repo, _ = _unpacked
    for path in repo.glob(f"{CHANGES}/*.yaml") + repo.glob("23_evidence/evidence_packets/*.yaml"):
        stored = repo.load(path)
        assert repo.apex("show", stored["id"], "--json").json["record"] == stored


@verifies_signatures
def test_it_passes_the_gates_and_a_sync_changes_nothing(_unpacked):
    repo, _ = _unpacked
    for flags in ((), ("--base", "governed"), ("--base", "signing"), ("--base", "HEAD")):
        assert errors(repo, *flags) == []
    assert repo.apex("sync", "--write", "--json").json["written"] == []
    assert repo.git("status", "--porcelain") == ""
    assert "reverted" in {row["action"] for row in repo.ledger()}


@verifies_signatures
def test_its_signature_is_really_verified(kept):
    kept.git("switch", "-qc", "other-keys", "signing")
    kept.write(".allowed_signers", kept.read(".allowed_signers").replace("maintainer@", "other@"))
    kept.commit()
    kept.git("switch", "-q", "main")
    assert any("sign" in it["message"] for it in errors(kept, "--base", "other-keys"))


@verifies_signatures
def test_decisions_go_on_before_and_after_an_upgrade(kept):
    base = kept.head
    kept.apex("promote", kept.unfinished["approved"])
    assert "Use their name." in kept.read(GREET)
    kept.apex("init", "--upgrade", "--install-from", "apex-refinery @ git+https://example.com/apex@89abcde")
    assert "An edit of our own" in kept.read("14_templates/records/lesson.yaml.j2")
    assert kept.apex("list", "runbook", "--json").json["items"]
    kept.apex("rollback", kept.unfinished["promoted"], "--reason", "Too much")
    assert "thank you" not in kept.read("skills/farewell/SKILL.md")
    assert errors(kept) == []
    assert {it["path"] for it in errors(kept, "--base", base)} <= set(kept.glob("26_schemas/*/*"))


def test_every_record_is_written_again_as_it_was(kept):
    """Ids hash the text, so the typed values must keep each key, its place and its spelling."""
    repository = Repository(Worktree.containing(kept.root))
    for kind, types in TYPES.items():
        for item in (it for it in repository.records.items[kind] if it.facts):
            record = repository.read_record(types.record, item.id)
            rows = fitted(record, limits.RECORD_BYTES).text if kind == "experiment" else ""
            assert render_record(repository, record).text + rows == kept.read(item.path)


def test_runs_go_on(kept):
    def do(*words):
        return kept.apex(*words, "--json", code=None).json

    # Its server is long gone, but this is what decides whether its trials count.
    assert runs.prepare_start(kept.root, kept.unfinished["on a model"], {}, runs.RunOptions(), print).resumes

    id, agreed = kept.unfinished["run"], ("--yes", "--accept-no-sandbox")
    # A budget of the whole design leaves no room to play a kept trial again.
    result = do("experiment", "run", id, *agreed, "--max-trials", "12")
    assert (result["id"], result["variants"]["A"]["failed"], result["variants"]["B"]["passed"]) == (id, 6, 6)

    (bundle,) = do("experiment", "answer")["bundles"]
    do("experiment", "answer", bundle["id"], "A=approve", "B=approve", "--no-resume")
    assert do("experiment", "run", kept.unfinished["waiting"], *agreed)["state"] == "finished"

    refined = do(*kept.unfinished["refine"], "--directive", "Always begin with 'fix: '.")
    assert [it["outcome"] for it in refined["rounds"]][:2] == ["rejected", "kept"]


def test_other_untracked_work_goes_on(kept):
    # Picks belong to whoever made them.
    kept.git("config", "user.name", "Maintainer")
    kept.git("config", "user.email", "maintainer@example.com")
    assert blind_review.file_review(kept.root, kept.unfinished["review"], print).ratings == 1
    (capture,) = kept.apex("capture", "--inbox", "--json").json["mistakes"]
    assert kept.apex("capture", "--file", capture["id"], "--yes", "--json").json["filed"]

    retried = kept.apex(*kept.unfinished["retry"], "TypeError: bad operand", "--json").json
    assert len(retried["attempts"]) == 2 and "1 != 3" in retried["prompt"]

    assert "apex" in kept.read(".mcp.json")
    kept.apex("install", "claude-code", "--undo")
    assert kept.glob(".mcp.json") + kept.glob(".claude/*.json") == []


@pytest.mark.parametrize("kept", KEPT[1:], ids=lambda it: it.name, indirect=True)
def test_known_failures_drafts_and_doubtful_turns_go_on(kept):
    """The first release had none of these."""
    (tested,) = kept.apex("test", *kept.unfinished["suite"], "--json").json["skills"]
    assert {it["case"]: it["state"] for it in tested["outcome"]["cases"]} == {
        "prefix": "passed",
        "known": "failing",
    }

    kept.apex("cases", "draft", "release-note", "--accept", kept.unfinished["draft"])
    assert "Totals were off." in kept.read(*kept.glob("skills/release-note/evals/drafted-*"))

    kept.apex("capture", "--keep", kept.unfinished["doubtful"])
    assert "Ada has a name" in kept.apex("capture", "--inbox", "--json").out
