import pytest
import yaml

from support import GREET

RANKING = "19_truth_state/source_of_truth_ranking.yaml"


def sections(repo, *arguments):
    return {it["name"]: it for it in repo.apex("context", *arguments, "--json").json["sections"]}


def test_holds_each_source_in_ranked_order(repo):
    draft = repo.propose("Forgot the name")
    later = repo.propose("Forgot the name", "--evidence", "A log")
    repo.propose("About another skill", target="farewell")
    found = sections(repo, "greet")
    assert list(found) == ["skill", "protocol", "adrs", "proposals", "memory", "related_skills"]
    assert found["skill"]["content"] == repo.read(GREET).strip()
    assert found["proposals"]["content"] == f"- {later['id']} (draft): Forgot the name"
    assert draft["id"] in found["memory"]["content"]
    assert "About another skill" not in found["memory"]["content"]
    assert found["related_skills"]["content"].startswith("- farewell (skills/farewell)")
    assert "commit-message" not in found["related_skills"]["content"]


def test_the_ranking_file_decides_the_order(repo):
    repo.replace(RANKING, "rank: 1,", "rank: 9,")
    assert list(sections(repo, "greet"))[-1] == "skill"


@pytest.mark.parametrize("budget", [500, 3000, 20_000])
def test_a_huge_skill_does_not_crowd_out_the_rest(repo, budget):
    repo.propose()
    repo.append(GREET, "A line of the skill.\n" * 20_000)
    found = sections(repo, "greet", "--budget", budget)
    assert budget * 0.8 < sum(len(it["content"]) for it in found.values()) <= budget
    assert len(found) == 6
    assert found["skill"]["truncated"]
    assert found["skill"]["content"].endswith("[cut to fit the budget]")


def test_the_script_prints_the_same_packet_from_anywhere(repo, tmp_path):
    arguments = ("--persona", "skill_refinery_agent", "--task", "Write a commit message")
    packet = yaml.safe_load(
        repo.script("42_context_compiler/compile_context.py", *arguments, cwd=tmp_path).out
    )
    assert packet == repo.apex("context", *arguments, "--json").json
    assert packet["target_agent"] == "skill_refinery_agent"
    assert "commit-message" in packet["sections"][-1]["content"]
