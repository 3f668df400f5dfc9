from experiments.test_proofs import team  # noqa: F401
from support import GREET
from web.conftest import needs_ssh, require_signatures
from web.launching import launched


@needs_ssh
def test_a_proven_edit_and_deletion_wait_on_the_first_page_and_are_signed_there(team, tmp_path):  # noqa: F811
    repo = team.under("tested")
    repo.git("switch", "-q", "main")
    require_signatures(repo, tmp_path / "key", "tested")()
    repo.git("switch", "-qC", "edit")
    repo.replace(GREET, "One.", "First.")
    repo.remove("skills/farewell")
    proved = repo.apex("prove", "--reason", "Tidy up", "--yes", "--json", code=None).json["changes"]
    [path] = [f"proposals/{it['proposal']}" for it in proved if it.get("proposal")]
    with launched(repo.root) as site:
        shown = site.get().main
        assert (shown.count(">Tidy up</a>"), shown.count("from apex prove")) == (2, 2)
        repo.append(GREET, "More.\n")
        assert "1 stale proposal" in site.get().main and "cannot approve" in site.get(path).main
        repo.replace(GREET, "More.\n", "")
        assert all(it in site.get(path).main for it in ("also accepts", "could have been missed"))
        assert "Approved, signed" in site.post(f"{path}/approve", seal=site.get(path).seal).main
        seal = site.get("edit", path="skills/farewell").seal
        done = site.post("edit?path=skills/farewell", seal=seal, override="Unused").main
        assert "signed" in done and "Nothing needs you" in done
    assert not team.errors()
