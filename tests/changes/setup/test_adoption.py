import shutil

import pytest
import yaml

from support import LEDGER, PACKETS, PROPOSALS, TRACEABILITY, Repo

SKILL = "id: SKILL_TRIAGE_001\ntitle: Triage\nversion: '1.0'\nplaybook: 13_skills/active/triage.md\nstatus: active\n"
DIALECTS = [
    (
        "changes:\n- {date: 2026-05-04, summary: First, sha: 0123456}\n- {date: 2026-05-04, summary: First, sha: 0123456}\n",
        "links:\n- {spec_id: SPEC-1, adr_id: ADR-0007, test_id: T-1, evidence_id: EP-2026-05-04-first}\n",
    ),
    (
        "# Kept by hand\nowner: platform\nchange_ledger:\n  - id: CHG-001\n    date: '2026-05-04'\n    slice: SLICE-0001\n"
        "    summary: |\n      Two\n      lines\n    files: [a, b]\n    adr: 1.10\n",
        "traceability:\n  - intent: Triage\n    slice: SLICE-0001\n    specs: [SPEC-1]\n    adrs: [ADR-0007]\n    changes: [CHG-001]\n",
    ),
]


def rows(repo, path):
    document = yaml.load(repo.read(path), yaml.BaseLoader)
    return {key: value for key, value in document.items() if isinstance(value, list)}


@pytest.mark.parametrize("prefix", ["", "development_skills/"])
@pytest.mark.parametrize(("ledger", "traceability"), DIALECTS)
def test_keeps_every_row_and_file(tmp_path, prefix, ledger, traceability):
    repo = Repo.create(tmp_path / "kept", skills={})
    files = {
        "13_skills/active/SKILL_TRIAGE_001.yaml": SKILL,
        "13_skills/active/triage.md": "# Triage\n",
        f"{PROPOSALS}/PROP-SKILL_TRIAGE_001.yaml": "id: PROP-SKILL_TRIAGE_001\nskill_id: SKILL_TRIAGE_001\nproposal: Split it\nstatus: rejected\n",
        f"{PACKETS}/first.yaml": "evidence_packet_id: EP-2026-05-04-first\nartifacts: []\n",
        "04_architecture/adrs/ADR-0007-triage.md": "# Triage first\n\n## Status\nAccepted\n",
        "25_automation/drift_checkers/own.py": "pass\n",
    }
    views = {LEDGER: ledger, TRACEABILITY: traceability}
    for path, text in (files | views).items():
        repo.write(prefix + path, text)
    repo.commit()
    before = {path: rows(repo, prefix + path) for path in views}

    repo.apex("init")
    filed = repo.propose("Missed a duplicate", "--append", "Search first.", target="SKILL_TRIAGE_001")
    repo.apex("sync")

    assert {path: repo.read(prefix + path) for path in files} == files
    for path, kept in before.items():
        ((key, old),) = kept.items()
        assert rows(repo, prefix + path)[key][: len(old)] == old
    assert repo.read(f"{prefix}18_registry/adopted/change_ledger.yaml") == ledger
    assert {(it["rule"], it["severity"]) for it in repo.findings()} == {
        ("schema-hand-kept", "warning"),
        ("trace-dangling", "warning"),
    }
    assert repo.clone(tmp_path / "clone").findings() == repo.findings()
    record = repo.load(filed["path"])
    assert (record["adrs"], record["edit"]["files"][0]["path"]) == (["ADR-0007"], "triage.md")
    assert "PROP-SKILL_TRIAGE_001 (rejected): Split it" in repo.apex("context", "SKILL_TRIAGE_001").out
    repo.append(f"{prefix}13_skills/active/triage.md", "More.\n")
    assert "drift-edited" in repo.rules()


def test_a_slice_named_only_in_the_ledger_is_a_target(plain):
    plain.write(LEDGER, DIALECTS[1][0])
    plain.apex("init")
    assert plain.load(plain.propose(target="SLICE-0001")["path"])["subject"]["kind"] == "slice"


def test_an_unreadable_hand_kept_ledger_stops_init(plain):
    plain.write(LEDGER, "changes:\n- summary: [unclosed\n")
    assert f"{LEDGER}:3: invalid YAML" in plain.refused("init")


@pytest.mark.parametrize("folder", [".", "development_skills"])
def test_the_public_hand_kept_tree(shared_data, tmp_path, folder):
    shutil.copytree(shared_data("apex-tree"), tmp_path / "tree" / folder)
    repo = Repo.create(tmp_path / "tree", skills={})
    before = repo.snapshot()
    assert repo.apex("init", "--json").json["skills"] == 14
    filed = repo.propose("Took a new mtime for an edit", target="SKILL_DRIFT_DETECTION_001")
    assert filed["id"].startswith("PROP-SKILL_DRIFT_DETECTION_001-")
    assert {finding["severity"] for finding in repo.findings()} == {"warning"}
    after = repo.snapshot()
    changed = {path.rpartition("/")[2] for path in before if before[path] != after[path]}
    assert changed == {"skills.registry.yaml", "commands.registry.yaml"}
    assert set(before.values()) <= set(after.values())
    assert len(repo.apex("list", "proposals", "--json").json["items"]) == 15


def test_a_tree_deeper_down_needs_a_choice(plain):
    plain.write("a/development_skills/13_skills/active/SKILL_TRIAGE_001.yaml", SKILL)
    assert "--dir a/development_skills" in plain.refused("init")


def test_a_document_with_no_schema_may_hold_anything(repo):
    repo.write("09_release/deploy.yaml", "kind: A\n---\nkind: B\n")
    repo.apex("sync")
    assert repo.findings() == []
