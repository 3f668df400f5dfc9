"""Each gate fails on a damaged repository, alone and twice in a row, and writes nothing."""

import shutil

import pytest

from apex_refinery.checks import rules
from support import CHANGES, GREET, LEDGER, MEMORY, PACKETS, PROPOSALS, TRACEABILITY, skill_text

ADR = "04_architecture/adrs/ADR-0001-skills-change-through-proposals.md"
CATALOG = "18_registry/catalog.yaml"
COMMANDS = "37_command_protocol/commands.registry.yaml"
PROPOSAL = f"{PROPOSALS}/PROP-first.yaml"
RENDERING = f"{PROPOSALS}/PROP-first.md"
REGISTRY = "13_skills/skill_refinery/proposals.registry.yaml"
SCHEMA = "26_schemas/records/proposal.schema.json"
TEMPLATE = "14_templates/records/proposal.md.j2"
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))


def last(repo, folder):
    return next(path for path in repo.glob(f"{folder}/*.yaml") if "PROP-first" in repo.read(path))


def copy(repo, source, target):
    shutil.copy(repo.root / source, repo.root / target)


def drop_row(repo, path, text):
    repo.write(path, "".join(line for line in repo.read(path).splitlines(keepends=True) if text not in line))


DAMAGE = [
    ("structure", "structure-missing", lambda it: it.remove("APEX_PROTOCOL.md")),
    ("structure", "structure-missing", lambda it: it.remove("13_skills/skill_refinery/mistakes")),
    ("structure", "structure-missing", lambda it: it.remove(CATALOG)),
    ("structure", "structure-missing", lambda it: it.remove(".github")),
    ("schema", "schema-record", lambda it: it.replace(PROPOSAL, "source: mistake", "source: rumour")),
    ("schema", "schema-record", lambda it: it.append(PROPOSAL, "status: approved\n")),
    ("schema", "schema-record", lambda it: it.append(PROPOSAL, "failure: twice\n")),
    ("schema", "schema-record", lambda it: it.write(PROPOSAL, b"\xff\x00")),
    ("schema", "schema-record", lambda it: it.write(PROPOSAL, BOMB)),
    ("schema", "schema-record", lambda it: it.write(PROPOSAL, "a: " + "[" * 200_000)),
    ("schema", "schema-record", lambda it: it.write(f"{PROPOSALS}/PROP-by-hand.yaml", "id: PROP-by-hand\n")),
    ("schema", "schema-record", lambda it: copy(it, PROPOSAL, f"{PROPOSALS}/PROP-first-WORKPC.yaml")),
    (
        "schema",
        "schema-newer-version",
        lambda it: it.replace(PROPOSAL, "schema_version: 1", "schema_version: 2"),
    ),
    ("schema", "schema-document", lambda it: it.write("12_agents/personas/x.yaml", "id: X\n")),
    (
        "schema",
        "schema-document",
        lambda it: it.write("19_truth_state/source_of_truth_ranking.yaml", "ranking: 1\n"),
    ),
    ("schema", "schema-invalid", lambda it: it.write(SCHEMA, "{")),
    ("schema", "schema-invalid", lambda it: it.write(SCHEMA, '{"type": "thing"}')),
    ("schema", "schema-invalid", lambda it: it.write(SCHEMA, '{"$ref": "http://127.0.0.1:9/schema.json"}')),
    ("schema", "schema-template", lambda it: it.append(TEMPLATE, "{% if %}")),
    ("schema", "schema-template", lambda it: it.append(TEMPLATE, "{{ falure }}")),
    ("registry", "registry-behind", lambda it: it.append(ADR, "More.\n")),
    ("registry", "registry-behind", lambda it: drop_row(it, LEDGER, "PROP-first")),
    ("registry", "registry-behind", lambda it: it.remove(f"{MEMORY}/greet.md")),
    ("registry", "registry-missing", lambda it: it.remove(LEDGER)),
    ("registry", "registry-edited", lambda it: it.replace(PROPOSAL, "Forgot", "Forged")),
    ("registry", "registry-edited", lambda it: it.replace(LEDGER, "Forgot", "Forged")),
    ("registry", "registry-edited", lambda it: it.replace(f"{MEMORY}/greet.md", "Forgot", "Forged")),
    ("registry", "registry-edited", lambda it: it.replace(TRACEABILITY, '["ADR-0001"]', "[]")),
    ("registry", "registry-edited", lambda it: it.append(REGISTRY, "- id: PROP-ghost\n")),
    (
        "registry",
        "registry-edited",
        lambda it: it.replace("13_skills/skills.registry.yaml", "sha256:", "sha256:0"),
    ),
    ("registry", "registry-conflicted", lambda it: it.append(LEDGER, "<<<<<<< a\n=======\n>>>>>>> b\n")),
    ("registry", "registry-unreadable", lambda it: it.append(LEDGER, "- summary: [\n")),
    ("registry", "registry-blocked", lambda it: it.write(PROPOSAL, "")),
    ("skill-drift", "drift-added", lambda it: it.write("skills/new/SKILL.md", skill_text("new"))),
    ("skill-drift", "drift-edited", lambda it: it.replace(GREET, "One.", "Uno.")),
    ("skill-drift", "drift-moved", lambda it: it.git("mv", "skills/greet", "greet")),
    ("skill-drift", "drift-deleted", lambda it: it.remove("skills/greet")),
    ("traceability", "trace-dangling", lambda it: it.remove(PROPOSAL)),
    ("traceability", "trace-dangling", lambda it: it.remove(last(it, PACKETS))),
    ("traceability", "trace-dangling", lambda it: it.remove(ADR)),
    ("traceability", "trace-dangling", lambda it: it.append(TRACEABILITY, "- {spec_id: SPEC-9}\n")),
    ("traceability", "trace-unlinked", lambda it: it.remove(last(it, CHANGES))),
    ("traceability", "trace-row-missing", lambda it: drop_row(it, TRACEABILITY, "PROP-first")),
    *(
        ("traceability", "trace-row-missing", lambda it, path=path: it.write(path, "id: X\n"))
        for path in (
            "03_specs/a/SPEC-1.md",
            "04_architecture/diagrams/a.mmd",
            "08_verification/t.yaml",
            "09_release/1.md",
        )
    ),
    ("evidence", "evidence-mismatch", lambda it: it.append(RENDERING, "Approved.\n")),
    ("evidence", "evidence-mismatch", lambda it: it.remove(RENDERING)),
    ("evidence", "evidence-mismatch", lambda it: it.replace(last(it, CHANGES), "Apex tests", "Others")),
    ("evidence", "evidence-stale-proposal", lambda it: it.append(GREET, "Five.\n")),
    (
        "truth",
        "truth-command-missing",
        lambda it: it.append(COMMANDS, "- {command: /apex:ghost, purpose: None}\n"),
    ),
    (
        "truth",
        "truth-command-missing",
        lambda it: it.remove("37_command_protocol/slash_commands/apex_improve_skill.md"),
    ),
    ("truth", "truth-superseded-adr", lambda it: it.replace(ADR, "\nAccepted", "\nSuperseded by ADR-0002")),
    (
        "truth",
        "truth-adr-status",
        lambda it: it.write(ADR.replace("0001", "0002"), "Status: Accepted. Supersedes ADR-0001\n"),
    ),
    (
        "truth",
        "truth-command-copy",
        lambda it: it.append(".claude/commands/apex/improve_skill.md", "More.\n"),
    ),
    (
        "debris",
        "debris-conflicted-copy",
        lambda it: copy(it, GREET, "skills/greet/SKILL (conflicted copy 2026-01-02).md"),
    ),
    (
        "debris",
        "debris-conflicted-copy",
        lambda it: copy(it, LEDGER, LEDGER.replace(".", "-DESKTOP-4KQ7B2M.")),
    ),
    (
        "debris",
        "debris-conflicted-copy",
        lambda it: copy(it, PROPOSAL, PROPOSAL.replace(".", " (PC's conflicted copy).")),
    ),
    ("debris", "debris-suspected-copy", lambda it: copy(it, GREET, "skills/greet/SKILL (1).md")),
    (
        "lint",
        "unquoted-colon",
        lambda it: it.replace(GREET, "description: Greet", "description: Use when: greet"),
    ),
]


@pytest.fixture(scope="session")
def _with_proposal(_governed, tmp_path_factory):
    repo = _governed.copy(tmp_path_factory.mktemp("healthy") / "atlas")
    repo.propose("Forgot the name", "--id", "PROP-first")
    assert repo.findings() == []
    return repo


@pytest.fixture
def healthy(_with_proposal, tmp_path):
    return _with_proposal.copy(tmp_path / "healthy")


@pytest.mark.parametrize(("gate", "rule", "damage"), DAMAGE, ids=[row[1] for row in DAMAGE])
def test_damage_is_found(healthy, gate, rule, damage):
    damage(healthy)
    before = healthy.snapshot(), (healthy.root / ".git/index").read_bytes()
    found = healthy.findings(gate)
    assert {it["severity"] for it in found if it["rule"] == rule} == {
        rules.RULES[rule].severity if rule in rules.RULES else "error"
    }
    assert all(it["remedy"] for it in found)
    assert healthy.findings(gate) == found
    assert healthy.apex("check", "--strict", code=1)
    assert (healthy.snapshot(), (healthy.root / ".git/index").read_bytes()) == before


SCRIPTS = {
    "check_skill_drift.py": "drift-edited",
    "check_registry_drift.py": "registry-behind",
    "check_traceability_drift.py": "trace-dangling",
    "check_evidence_drift.py": "evidence-mismatch",
    "check_truth_drift.py": "truth-command-missing",
    "check_sync_debris.py": "debris-conflicted-copy",
}


@pytest.mark.parametrize(("script", "rule"), SCRIPTS.items())
def test_each_drift_checker_is_a_script(healthy, script, rule):
    assert healthy.script(f"25_automation/drift_checkers/{script}").code == 0
    next(damage for _, name, damage in DAMAGE if name == rule)(healthy)
    result = healthy.script(f"25_automation/drift_checkers/{script}")
    assert (result.code, rule in result.out) == (1, True)


@pytest.mark.parametrize("damage", [row[2] for row in DAMAGE if row[0] == "registry" and "edited" in row[1]])
def test_default_branch_views_may_lag_but_not_lie(healthy, damage):
    healthy.replace("apex.yaml", "views: everywhere", "views: default-branch")
    healthy.append(ADR, "More.\n")
    assert healthy.findings() == []
    damage(healthy)
    assert "registry-edited" in healthy.rules()


def test_a_sync_blesses_no_edit_of_a_skill_or_a_record(healthy):
    healthy.append(GREET, "Five.\n")
    healthy.replace(PROPOSAL, "Forgot", "Forged")
    healthy.apex("sync")
    assert healthy.rules() == {"drift-edited", "evidence-mismatch", "evidence-stale-proposal"}


def test_a_damaged_record_is_reported_with_its_line_and_hides_nothing_else(healthy):
    healthy.replace(PROPOSAL, "source: mistake", "source: rumour")
    healthy.append("skills/farewell/SKILL.md", "Five.\n")
    found = {it["rule"]: it for it in healthy.findings()}
    assert found.keys() == {"schema-record", "evidence-mismatch", "drift-edited"}
    assert healthy.read(PROPOSAL).split("\n")[found["schema-record"]["line"] - 1] == "source: rumour"


def test_a_damaged_change_record_is_not_taken_for_drift(healthy):
    (first,) = set(healthy.glob(f"{CHANGES}/*.yaml")) - {last(healthy, CHANGES)}
    healthy.write(first, "schema_version: 7\n")
    assert healthy.rules() == {"schema-newer-version", "evidence-mismatch"}


def test_restating_a_proposal_answers_a_superseded_adr(healthy):
    healthy.replace(ADR, "\nAccepted", "\nSuperseded")
    healthy.apex("improve-skill", "greet", "--supersedes", "PROP-first")
    assert healthy.findings() == []


def test_observe_makes_drift_a_warning(plain):
    plain.apex("init", "--policy", "observe")
    plain.append(GREET, "Five.\n")
    assert [(it["rule"], it["severity"]) for it in plain.findings()] == [("drift-edited", "warning")]


def test_only_lint_errors_that_are_new_count(plain):
    plain.replace(GREET, "description: Greet", "description: Use when: greet")
    plain.apex("init")
    assert plain.findings() == []
    plain.replace(GREET, "name: greet\n", "name: greet\nlicense: MIT\n")
    assert plain.findings("lint") == []
    plain.write(GREET, plain.read(GREET).encode("utf-16"))
    assert [it["path"] for it in plain.findings("lint")] == [GREET]


def test_settings_choose_severities_and_subjects(healthy):
    healthy.append("apex.yaml", "rules:\n  evidence-stale-proposal: off\n  drift-added: warning\n")
    healthy.replace("apex.yaml", "exclude: []", "exclude: [skills/greet]")
    healthy.replace("apex.yaml", "include: []", "include: ['agents/*.md']")
    healthy.append(GREET, "Five.\n")
    healthy.write("agents/reviewer.md", "Review.\n")
    assert [(it["path"], it["severity"]) for it in healthy.findings()] == [("agents/reviewer.md", "warning")]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("polcy: record", "'polcy' was unexpected"),
        ("context: {budget: big}", "context.budget"),
        ("rules: {x: off}", "not a rule"),
    ],
)
def test_bad_settings(healthy, line, said):
    healthy.append("apex.yaml", line + "\n")
    assert said in healthy.refused("check")


def test_a_row_in_the_catalog_adds_a_kind(healthy):
    row = {
        "folder": "runbooks",
        "schema": "26_schemas/runbook.json",
        "registry": "runbooks/runbooks.registry.yaml",
    }
    healthy.append(
        CATALOG,
        "\n  - kind: runbook\n    traced: true\n" + "".join(f"    {k}: {v}\n" for k, v in row.items()),
    )
    healthy.write(row["schema"], '{"required": ["owner"]}')
    assert "structure-missing" in healthy.rules()
    healthy.write("runbooks/deploy.yaml", "id: RB-1\n")
    assert healthy.rules() == {"schema-document", "registry-missing", "registry-behind", "trace-row-missing"}
    healthy.append("runbooks/deploy.yaml", "owner: platform\n")
    healthy.apex("sync")
    assert healthy.findings() == []
    assert healthy.load(row["registry"])["runbooks"][0]["id"] == "RB-1"
