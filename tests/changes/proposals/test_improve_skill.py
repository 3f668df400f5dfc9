import hashlib
import json

import pytest

from support import (
    CHANGES,
    GREET,
    LEDGER,
    MEMORY,
    PACKETS,
    PROPOSALS,
    TRACEABILITY,
    Repo,
    posix_only,
    skill_text,
)

PROPOSE = ("improve-skill", "greet", "--failure", "Forgot the name")


def test_writes_the_whole_chain_in_two_commits(repo):
    filed = repo.propose("Forgot the name", "--evidence", "User: I have a name", "--verify", "Say hello")
    id = filed["id"]
    assert (filed["path"], filed["created"]) == (f"{PROPOSALS}/{id}.yaml", True)
    assert filed["commit"] == repo.git("rev-parse", "HEAD~")
    records = repo.git("show", "--format=", "--name-only", "HEAD~").split("\n")
    assert [path.rpartition("/")[0] for path in records] == [PROPOSALS, PROPOSALS, CHANGES, PACKETS]
    views = repo.git("show", "--format=", "--name-only", "HEAD").split("\n")
    for view in (
        LEDGER,
        TRACEABILITY,
        f"{MEMORY}/greet.md",
        "13_skills/skill_refinery/proposals.registry.yaml",
    ):
        assert view in views
        assert id in repo.read(view)
    hashed = {file["path"]: file["sha256"] for file in repo.load(records[3])["files"]}
    assert hashed == {
        path: hashlib.sha256((repo.root / path).read_bytes()).hexdigest() for path in records[:3]
    }
    assert (repo.findings(), repo.git("status", "--porcelain")) == ([], "")


def test_shows_what_was_left_out_and_invents_nothing(repo):
    filed = repo.propose("Forgot the name", "--no-regression-test", "It is a matter of tone")
    record = repo.load(filed["path"])
    assert record["missing"] == ["evidence", "root_cause", "patch_summary", "verification"]
    assert (record["evidence"], record["root_cause"], record["patch_summary"]) == ([], None, None)
    assert record["subject"]["digest"] == repo.load("13_skills/skills.registry.yaml")["skills"][-1]["digest"]
    rendering = repo.read(filed["path"].replace(".yaml", ".md"))
    assert rendering.count("**Missing.**") == 4
    assert all(text in rendering for text in ("It is a matter of tone", "No skill was changed", "ADR-0001"))


def test_the_packet_holds_the_real_outcome_of_each_check(repo):
    repo.append("skills/farewell/SKILL.md", "Unrecorded.\n")
    result = repo.apex(*PROPOSE)
    checks = repo.load(repo.glob(f"{PACKETS}/*propose*")[0])["checks"]
    assert {it["name"] for it in checks if it["outcome"] != "pass"} == {"skill-drift"}
    assert "found 1 error" in result.out
    assert "skills/farewell/SKILL.md" in repo.apex(*PROPOSE, "--report").out
    assert repo.rules() == {"drift-edited"}


def test_the_same_input_adds_nothing_however_it_is_spelled(repo):
    first = repo.propose("Café\nclosed")
    repo.write("04_architecture/adrs/ADR-0002-more.md", "# More\n\nStatus: Accepted\n")
    repo.apex("sync")
    before = repo.snapshot(), repo.head
    again = repo.propose(" Cafe\u0301\r\nclosed\n", target="skills/greet/")
    assert (again["id"], again["created"], again["commit"]) == (first["id"], False, first["commit"])
    assert (repo.snapshot(), repo.head) == before


def test_one_id_is_the_same_bytes_in_every_repository(repo, tmp_path):
    other = Repo.create(tmp_path / "other")
    other.apex("init")
    other.git("config", "user.name", "Apex tests, elsewhere")
    ours, theirs = repo.propose(), other.propose()
    assert (ours["id"], repo.read(ours["path"])) == (theirs["id"], other.read(theirs["path"]))


def test_an_edited_skill_gets_another_id(repo):
    first = repo.propose()
    repo.append(GREET, "Five.\n")
    assert repo.propose()["id"] != first["id"]


def test_a_reverted_proposal_can_be_filed_again(repo):
    first = repo.propose()
    repo.git("revert", "--no-edit", first["commit"])
    result = repo.apex(*PROPOSE, "--json")
    assert (result.json["id"], result.json["created"]) == (first["id"], True)
    assert "had fallen behind" in result.err
    assert [row["action"] for row in repo.ledger()] == ["init", "propose", "reverted", "propose"]
    assert repo.findings() == []


@pytest.mark.parametrize(("wanted", "then"), [("PROP-007", "PROP-008"), ("PROP-tone", "PROP-tone-2")])
def test_a_taken_id_gets_the_next_free_one_even_after_a_revert(repo, wanted, then):
    first = repo.propose("First", "--id", wanted)
    assert first["id"] == wanted
    assert repo.propose("First", "--id", wanted)["created"] is False
    repo.git("revert", "--no-edit", first["commit"])
    assert repo.propose("Second", "--id", wanted)["id"] == then


def test_superseding_keeps_what_is_left_out(repo):
    draft = repo.propose("Forgot the name", "--evidence", "One", "--append", "Use the name.")
    arguments = ("improve-skill", "greet", "--supersedes", draft["id"], "--evidence", "Two", "--json")
    later = repo.apex(*arguments).json
    record = repo.load(later["path"])
    assert (record["failure"], record["evidence"]) == ("Forgot the name", ["One", "Two"])
    assert (record["supersedes"], record["edit"]) == (draft["id"], repo.load(draft["path"])["edit"])
    assert repo.apex(*arguments).json["created"] is False
    assert f"already superseded by {later['id']}" in repo.refused(*PROPOSE, "--supersedes", draft["id"])
    assert "is about greet" in repo.refused("improve-skill", "farewell", "--supersedes", later["id"])


def test_filling_in_a_draft_supersedes_it_and_an_alternative_does_not(repo):
    draft = repo.propose("Forgot the name")
    fuller = repo.propose("Forgot the name", "--root-cause", "Never told to")
    rival = repo.propose("Forgot the name", "--root-cause", "Told too late", "--evidence", "A log")
    assert (fuller["supersedes"], rival["supersedes"]) == (draft["id"], None)
    assert repo.propose("Forgot the name", "--root-cause", "Never told to")["created"] is False


def test_cites_active_adrs_only(repo):
    statuses = {2: "## Status\n\nSuperseded by ADR-0003", 3: "**Status:** Accepted", 4: "## Status\nProposed"}
    for number, status in statuses.items():
        repo.write(f"04_architecture/adrs/ADR-000{number}-x.md", f"# Decision\n\n{status}\n")
    assert repo.load(repo.propose()["path"])["adrs"] == ["ADR-0001", "ADR-0003"]
    assert repo.load(repo.propose("Other", "--adr", "ADR-0003")["path"])["adrs"] == ["ADR-0003"]
    assert "not an active ADR" in repo.refused(*PROPOSE, "--adr", "ADR-0002")


def test_dry_run_shows_everything_and_writes_nothing(repo):
    repo.git("revert", "--no-edit", repo.propose("Earlier")["commit"])
    before = repo.snapshot(with_git=True)
    shown = repo.apex(*PROPOSE, "--dry-run").out
    planned = repo.apex(*PROPOSE, "--dry-run", "--json").json
    assert repo.snapshot(with_git=True) == before
    assert all(text in shown for text in ("## Root-cause hypothesis", "action: propose", "checks:", LEDGER))
    assert (planned["created"], planned["commit"]) == (False, None)
    assert repo.read(repo.propose()["path"]) == planned["files"][planned["path"]]


@pytest.mark.parametrize(
    "content", [b"---\nname: [\n", b"\xff\x00\x01", b"", skill_text("greet").encode("utf-16")]
)
def test_a_broken_skill_can_still_get_a_proposal(repo, content):
    repo.write(GREET, content)
    assert repo.propose()["created"]
    assert (repo.root / GREET).read_bytes() == content


@pytest.mark.parametrize(
    ("arguments", "stdin"),
    [
        (["improve_skill", "target=greet", "failure=Forgot the name"], ""),
        (["improve-skill", "greet", "--failure", "-"], "Forgot the name\n"),
        (["improve-skill", "greet", "--failure-file", "-"], "Forgot the name\r\n".encode("utf-16")),
        (["improve-skill", "--input", "-"], json.dumps({"skill": "greet", "failure": "Forgot the name"})),
        (["improve-skill", "greet", "--input", "-"], "\ufefffailure: Forgot the name\r\nevidence:\r\n"),
    ],
)
def test_every_way_to_give_the_input_means_the_same(repo, arguments, stdin):
    expected = repo.apex(*PROPOSE, "--dry-run", "--json").json["id"]
    assert repo.apex(*arguments, "--json", stdin=stdin).json["id"] == expected


def test_long_evidence_is_kept_whole(repo, tmp_path):
    log = "".join(f"line {number}\n" for number in range(30_000))
    (tmp_path / "log").write_text(log)
    assert repo.load(repo.propose("Long", "--evidence-file", tmp_path / "log")["path"])["evidence"] == [
        log.strip()
    ]
    assert len(repo.read(f"{MEMORY}/greet.md")) < 1000


def test_takes_a_failed_test_from_junit(repo):
    report = """<testsuites><testsuite><testcase classname="t" name="passes"/>
        <testcase classname="t" name="skips"><skipped/></testcase>
        <testcase classname="t" name="greets"><failure message="no name">Traceback\n  line 3</failure></testcase>
        </testsuite></testsuites>"""
    filed = repo.apex("improve-skill", "greet", "--from-junit", "-", "--json", stdin=report).json
    record = repo.load(filed["path"])
    assert (record["source"], record["failure"], record["regression_test"]) == (
        "test",
        "t.greets failed: no name",
        "t.greets",
    )
    assert record["evidence"] == ["t.greets: no name\nTraceback\n  line 3"]


@pytest.mark.parametrize(
    ("arguments", "stdin", "said"),
    [
        (["greet"], "", "--failure"),
        (["--failure", "x"], "", "No skill is named"),
        (["greet", "--failure", "  "], "", "failure is empty"),
        (["greet", "--failure", "forgot", "the", "name"], "", "Put quotes"),
        (["greet", "--failure", "x", "--id", "../../etc"], "", "An id is PROP-"),
        (["greet", "--failure", "x", "--append", "y", "--from-worktree"], "", "exclude each other"),
        (["greet", "--failure", "-", "--evidence", "-"], "x", "Two options"),
        (["greet", "--failure", "-"], b"caf\xe9", "UTF-8"),
        (["greet", "--failure", "-"], "x" * 3_000_000, "larger than"),
        (["greet", "--failure-file", "absent.txt"], "", "absent.txt"),
        (["greet", "--failure", "x", "--persona", "nobody"], "", "skill_refinery_agent"),
        (["greet", "--input", "-"], "failure: x\nfailur: y", "'failur' was unexpected"),
        (["greet", "--input", "-"], "failure: [1]", "failure: [1] is not of type"),
        (["greet", "--from-junit", "-"], "<testsuite><testcase name='a'/></testsuite>", "no failed test"),
        (["greet", "--from-junit", "-"], "<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>", "entities are refused"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input(repo, arguments, stdin, said):
    assert said in repo.refused("improve-skill", *arguments, stdin=stdin)


def test_the_repositorys_own_input_schema_applies(repo):
    repo.replace("26_schemas/inputs/improve_skill.schema.json", '["target"]', '["target", "evidence"]')
    assert "'evidence' is a required property" in repo.refused(*PROPOSE)


def test_a_template_and_schema_can_add_a_field(repo):
    repo.append("14_templates/records/proposal.yaml.j2", "team: support\n")
    assert "Make 14_templates/records/proposal.yaml.j2 and" in repo.refused(*PROPOSE)
    repo.replace("26_schemas/records/proposal.schema.json", '"note": {', '"team": {}, "note": {')
    assert repo.load(repo.propose()["path"])["team"] == "support"
    assert repo.findings() == []


def test_a_template_cannot_leave_its_sandbox(repo):
    repo.append("14_templates/records/proposal.md.j2", "{{ failure.__class__.__mro__ }}")
    assert "unsafe" in repo.refused(*PROPOSE)


def test_a_missing_structure_is_refused(repo):
    repo.remove("19_truth_state")
    assert "apex init" in repo.refused(*PROPOSE, code=1)


def test_an_edited_view_is_refused_and_not_papered_over(repo):
    repo.propose("Earlier")
    repo.replace(LEDGER, '"Earlier"', '"Something else"')
    assert "apex sync --write" in repo.refused(*PROPOSE, code=1)


@pytest.mark.parametrize(("damage", "said"), [("id: [", "git restore"), ("schema_version: 2\n", "Upgrade")])
@pytest.mark.parametrize("command", [PROPOSE, ("sync",), ("record", "--all", "--reason", "x"), ("init",)])
def test_an_unreadable_record_stops_every_writer(repo, damage, said, command):
    (change,) = repo.glob(f"{CHANGES}/*.yaml")
    repo.write(change, damage)
    message = repo.refused(*command)
    assert change in message
    assert said in message


@posix_only
def test_a_read_only_folder(repo):
    (repo.root / PROPOSALS).chmod(0o555)
    assert f"chmod u+w {PROPOSALS}" in repo.refused(*PROPOSE)
