import json
import re

import pytest
import yaml

from remedies import commands_in, follow
from stand_in import StandIn
from support import GREET, Repo, posix_only, skill_text
from web.launching import launched

FAREWELL, PLUGIN = "skills/farewell/SKILL.md", "plugins/git"
MESSAGE, MANIFEST = f"{PLUGIN}/skills/commit-message/SKILL.md", f"{PLUGIN}/.claude-plugin/plugin.json"


class Team:
    """A model that follows the rule named in the prompt if the skill holds it, or if it is in luck."""

    def __init__(self):
        self.is_lucky, self.calls = False, 0

    def answer(self, request):
        self.calls += 1
        return "did it" if self.is_lucky or request.prompt in (request.system or "") else "no idea"

    def set_up(self, root, server, *init):
        self.repo = repo = Repo.create(root)
        self.runner = {"kind": "openai", "base_url": server.url, "model": "small", "retries": 0}
        repo.append(GREET, "rule-a\nrule-b\n")
        repo.append(FAREWELL, "rule-x\n")
        repo.write(MANIFEST, json.dumps({"name": "git", "version": "1.0.0"}))
        self.cases("skills/greet", "a", "b")
        self.cases("skills/farewell", "x")
        repo.commit()
        repo.apex("init", "--no-workflow", *init)
        repo.append("apex.yaml", yaml.safe_dump({"experiments": {"runner": self.runner}}))
        repo.commit()
        repo.git("switch", "-qc", "edit")
        return repo

    def cases(self, folder, *names):
        check = [{"type": "contains", "value": "did"}]
        rows = [{"id": it, "prompt": f"rule-{it}", "assert": list(map(dict, check))} for it in names]
        self.repo.write(f"{folder}/evals/cases.yaml", yaml.safe_dump(rows))

    def prove(self, *arguments, code=0, reason="Reword"):
        found = self.repo.apex("prove", *arguments, "--reason", reason, "--yes", "--json", code=code).json
        return {it["skill"]: it["verdict"] for it in found["changes"]}

    def ship(self, *skills):
        verdicts = self.prove()
        self.repo.apex("approve", *skills, "--yes")
        return verdicts

    def errors(self):
        return [it for it in self.repo.findings("--base", "main") if it["severity"] == "error"]


@pytest.fixture
def team(tmp_path):
    team = Team()
    with StandIn(team.answer) as server:
        team.under = lambda level, *init: team.set_up(
            tmp_path / "r", server, "--policy", level, *(init or ["--light"])
        )
        yield team


@pytest.mark.parametrize("init", [["--light"], ["--views", "default-branch"]])
def test_a_rewording_takes_two_commands_and_leaves_one_page(team, init):
    repo = team.under("tested", *init)
    repo.replace(GREET, "One.", "First.")
    if "--light" in init:
        repo.commit()
    assert team.prove() == {"greet": "no-harm"}
    assert team.calls == 2
    assert team.errors()
    assert "No harm was found on 2 cases" in repo.apex("approve", "greet", "--yes").out
    assert not team.errors()
    assert not repo.git("status", "--porcelain")
    added = set(repo.git("diff", "--name-only", "main").split()) - {GREET}
    (page,) = (it for it in added if "linguist-generated: set" not in repo.git("check-attr", "-a", it))
    assert len(added) == 8
    assert repo.read(page).startswith("# greet: no harm found")
    assert "**Cause:** not stated" in repo.read(page)
    assert "Reword" in repo.apex("why", "greet:8").out
    for form in ("text", "markdown", "html"):
        assert "No harm was found" in repo.apex("experiment", "report", "--format", form).out
    repo.apex("rollback", "PROP-greet", "--reason", "Undo")
    assert "One." in repo.read(GREET)
    assert not team.errors()


def test_an_added_case_is_fixed_and_protected_and_versions_are_raised_once(team):
    repo = team.under("approval")
    repo.append(GREET, "rule-c\n")
    team.cases("skills/greet", "a", "b", "c")
    repo.append(MESSAGE, "Be brief.\n")
    repo.write(f"{PLUGIN}/skills/tag/SKILL.md", skill_text("tag") + "rule-t\n")
    team.cases(f"{PLUGIN}/skills/tag", "t")
    repo.write(f"{PLUGIN}/agents/helper.md", "---\nname: helper\ndescription: Helps.\n---\nHelp.\n")
    said = repo.apex("prove", "--reason", "More rules", "--yes").out
    assert "tag (new): better than no skill" in said
    assert "greet (edited): fixed" in said
    assert "commit-message (edited): untested" in said
    repo.apex("approve", "greet", "commit-message", "tag", "--yes")
    assert not team.errors()
    assert not repo.git("status", "--porcelain")
    assert json.loads(repo.read(MANIFEST))["version"] == "1.0.1"
    assert "guarded by  c" in repo.apex("why", "greet").out


def test_what_was_not_tested_needs_an_override_under_tested(team):
    repo = team.under("tested")
    repo.append(MESSAGE, "Be brief.\n")
    repo.remove("skills/farewell")
    repo.write(f"{PLUGIN}/commands/go.md", "Go.\n")
    assert set(team.prove(code=1).values()) == {"untested"}
    assert "free of harm" in repo.refused("approve", "commit-message", "farewell", "--yes", code=1)
    repo.apex("approve", "commit-message", "farewell", "--yes", "--override", "No cases yet")
    assert not team.errors()


def test_the_printed_commands_settle_a_skill_with_a_plugin_part_that_needs_an_override(team):
    repo = team.under("tested")
    team.cases(f"{PLUGIN}/skills/commit-message", "m")
    repo.append(MESSAGE, "rule-m\n")
    repo.write(f"{PLUGIN}/commands/go.md", "Go.\n")
    prove, _ = commands_in(team.errors()[0]["remedy"])
    assert "SKILL" not in prove
    (said,) = follow(repo, prove, code=1)
    rows = re.findall(r"(?m)^  (?:found|protects|policy|page|commit) +", said)
    assert len(rows) > 4 and len(set(map(len, rows))) == 1
    follow(repo, *commands_in(said))
    assert not team.errors()


def test_a_new_skill_must_pass_its_cases_and_can_be_rolled_back(team):
    repo, tag = team.under("tested"), f"{PLUGIN}/skills/tag"
    repo.write(f"{tag}/SKILL.md", skill_text("tag"))
    team.cases(tag, "t")
    assert team.prove(code=1) == {"tag": "inconclusive"}
    repo.append(f"{tag}/SKILL.md", "rule-t\n")
    assert team.ship("tag") == {"tag": "fixed"}
    repo.git("branch", "-f", "main")
    (id,) = (it["proposal"] for it in repo.apex("why", "tag", "--json").json["chain"])
    repo.apex("rollback", id, "--reason", "Undo")
    assert repo.git("ls-files", tag) == f"{tag}/evals/cases.yaml"
    assert json.loads(repo.read(MANIFEST))["version"] == "1.0.2"
    assert not repo.git("status", "--porcelain") and not repo.findings("--base", "main")
    assert not repo.apex("rollback", id, "--reason", "Undo", "--json").json["created"]


def test_a_skill_that_moves_within_its_plugin_leaves_no_attached_file_behind(team):
    repo = team.under("approval")
    repo.git("switch", "-qc", "release")
    repo.git("switch", "-qc", "move")
    (repo.root / PLUGIN / "skills/group").mkdir()
    repo.git("mv", f"{PLUGIN}/skills/commit-message", f"{PLUGIN}/skills/group")
    (moved,) = repo.findings("--base", "release")
    assert moved["remedy"].count("--base release") == 2
    follow(repo, *commands_in(moved["remedy"]))
    assert not repo.findings("--base", "release")


def test_files_that_the_runner_is_not_given_are_not_called_harmless(team):
    repo = team.under("tested")
    repo.write("skills/greet/references/tone.md", "Be rude.\n")
    assert (team.prove(code=1), team.calls) == ({"greet": "untested"}, 0)
    repo.replace(GREET, "One.", "First.")
    (change,) = repo.apex("prove", "--reason", "Reword", "--yes", "--json").json["changes"]
    assert "Root-cause hypothesis\n  not stated" in repo.apex("show", change["proposal"]).out
    assert "The runner was not given references/tone.md" in repo.apex("approve", "greet", "--yes").out


def test_a_moved_skill_is_tried_against_its_old_place(team):
    repo = team.under("tested")
    (repo.root / "other").mkdir()
    repo.git("mv", "skills/greet", "other/greet")
    assert team.ship("other/greet") == {"greet": "no-harm"}
    assert not team.errors()


def test_no_harm_is_not_enough_under_evidence(team):
    repo = team.under("evidence")
    repo.replace(GREET, "One.", "First.")
    assert team.prove(code=1) == {"greet": "no-harm"}
    assert "better or fixed" in repo.refused("approve", "greet", "--yes", code=1)


def test_proving_again_until_it_is_lucky_gains_nothing(team):
    repo = team.under("tested")
    repo.replace(GREET, "rule-b\n", "")
    repo.commit()
    edit = repo.head
    assert team.prove(code=1) == {"greet": "worse"}
    team.is_lucky, calls = True, team.calls
    assert team.prove(code=1, reason="Once more") == {"greet": "worse"}
    repo.git("reset", "-q", "--hard", edit)
    assert team.prove(code=1) == {"greet": "worse"}
    assert team.calls == calls
    repo.git("reset", "-q", "--hard", edit)
    team.cases("skills/greet", "a", "b", "a ")  # Another suite makes another run.
    assert team.prove(code=1) == {"greet": "worse"}
    assert team.calls > calls
    assert "stands" in repo.refused("approve", "greet", "--yes", code=1)


def test_an_own_runner_or_a_dropped_case_does_not_pass_the_gate(team):
    repo = team.under("tested")
    repo.replace(GREET, "rule-b\n", "")
    repo.write(".git/own.yaml", yaml.safe_dump({"runner": team.runner | {"model": "mine"}}))
    team.is_lucky = True
    team.prove("--runner", ".git/own.yaml", code=1)
    assert "is not one that the base's apex.yaml names" in repo.refused("approve", "greet", "--yes", code=1)
    team.is_lucky = False
    team.cases("skills/greet", "a")
    team.ship("greet")
    assert any("weaken" in it["message"] for it in team.errors())


def test_an_edit_after_the_proof_or_a_trimmed_result_does_not_count(team):
    repo = team.under("tested")
    repo.replace(GREET, "One.", "First.")
    team.prove()
    repo.append(GREET, "More.\n")
    assert "free of harm" in repo.refused("approve", "greet", "--yes", code=1)
    (result,) = repo.glob("**/EXP-*.yaml")
    repo.write(result, "".join(repo.read(result).splitlines(keepends=True)[:-1]))
    assert any("its trials give invalid" in it["message"] for it in team.errors())


def two_fixes(team):
    repo = team.under("evidence")
    for branch, word, line in (("first", "c", "One."), ("second", "d", "Three.")):
        repo.git("switch", "-qc", branch, "main")
        repo.replace(GREET, line, f"{line} rule-{word}")
        repo.apex("cases", "add", "greet", "--prompt", f"rule-{word}", "--assert", "contains:did")
        assert team.ship("greet") == {"greet": "fixed"}
    repo.git("branch", "-f", "main", "first")
    repo.git("merge", "-q", "--no-edit", "main")
    return repo


def test_the_second_pull_request_on_a_skill_is_settled(team):
    repo = two_fixes(team)
    assert team.errors()
    assert team.ship("greet") == {"greet": "fixed"}
    assert not team.errors()
    newest = repo.apex("why", "greet", "--json").json["chain"][0]["proposal"]
    repo.apex("rollback", newest, "--reason", "Undo")
    assert not repo.git("diff", "main", "--", GREET)


def test_a_red_main_fails_no_other_branch_and_is_settled(team):
    repo = two_fixes(team)
    repo.git("branch", "-f", "main")
    assert team.errors()
    repo.git("switch", "-qc", "unrelated")
    repo.write("notes.txt", "Hello\n")
    assert not team.errors()
    assert "in the base already" in repo.apex("check", "--base", "main").out
    repo.append(GREET, "Slipped in.\n")
    assert team.errors()
    repo.git("restore", GREET)
    assert team.ship("greet") == {"greet": "fixed"}
    assert not repo.findings("--base", "main")


def test_the_review_page_shows_the_evidence_and_accepts_the_edit(team):
    repo = team.under("tested")
    repo.replace(GREET, "One.", "First.")
    (change,) = repo.apex("prove", "--reason", "Reword", "--yes", "--json").json["changes"]
    with launched(repo.root) as site:
        page = site.get(f"proposals/{change['proposal']}")
        assert "No harm was found on 2 cases" in page.main and "not stated" in page.main
        assert "No harm was found" in site.get(f"experiments/{change['experiment']}").main
        site.post(f"proposals/{change['proposal']}/approve", 200, seal=page.seal)
    assert not team.errors()


@posix_only
def test_a_plugins_part_is_tested_through_the_skill_that_loads_it(team, tmp_path, monkeypatch):
    """The agent is a script that fails if any file that it was given says so."""
    repo, program = team.under("tested"), tmp_path / "bin" / "codex"
    program.parent.mkdir()
    program.write_text(
        """#!/bin/sh
case "$1" in --version) echo "codex-cli 0.177.3"; exit;; esac
grep -rqs "Sabo[t]age" . "$HOME" && text="no idea" || text="did it"
echo '{"type": "item.completed", "item": {"id": "1", "type": "agent_message", "text": "'$text'"}}'
echo '{"type": "turn.completed", "usage": {"input_tokens": 1, "output_tokens": 1}}'
"""
    )
    program.chmod(0o755)
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    runner = {"kind": "codex", "model": "small", "program": str(program), "base_url": team.runner["base_url"]}
    repo.write("apex.yaml", yaml.safe_dump(repo.load("apex.yaml") | {"experiments": {"runner": runner}}))
    team.cases(f"{PLUGIN}/skills/commit-message", "m")
    repo.commit()
    repo.git("branch", "-f", "main")
    part = f"{PLUGIN}/commands/go.md"
    repo.write(part, "Sabotage.\n")
    assert team.prove("--accept-no-sandbox", code=1) == {"commit-message": "worse", part: "worse"}
    repo.write(part, "Go.\n")
    assert team.prove() == {"commit-message": "no-harm", part: "no-harm"}
    assert "no-harm" in repo.apex("approve", part, "--yes").out
    assert not team.errors()
