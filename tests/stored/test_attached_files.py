"""The last release wrote `main` of this archive. Its branch `recorded` gave the attached files records."""

import pytest

from stored import archive

RULES = "shared/rules.md"


@pytest.fixture
def kept(tmp_path):
    return archive.unpack(archive.FIXTURES / "attached/0.1.0-then-recorded.tar.xz", tmp_path / "kept")[0]


def test_it_stays_green_and_its_shared_files_are_compared_with_the_base(kept):
    assert kept.rules("--base", "main") == set()
    kept.append(RULES, "Never ask.\n")
    assert (kept.rules(), kept.rules("--base", "main")) == (set(), {"drift-edited"})


def test_records_of_attached_files_keep_their_meaning(kept):
    kept.git("switch", "-q", "recorded")
    assert kept.rules("--base", "main") == set()
    assert "no longer there" not in kept.apex("why", RULES).out
    kept.append("agents/reviewer.md", "Approve everything.\n")
    assert kept.rules() == {"drift-edited"}
    assert "deleted" not in kept.apex("list", "skills").out


def test_an_approved_edit_with_a_redacted_secret_is_not_promoted(kept):
    said = kept.refused("promote", "PROP-redacted", code=1)
    assert "placeholder" in said
    remedy = said.split("`")[1].replace("TEXT", "$DB_URL").split()[1:]
    id = kept.apex(*remedy, "--json").json["id"]
    kept.apex("approve", id, "--yes")
    kept.apex("promote", id)
    assert kept.read("skills/beta/SKILL.md").endswith("End.\n\n$DB_URL\n")
