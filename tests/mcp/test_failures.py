from failures.capture.talk import RECORDED, Talk
from support import posix_only


def test_an_agent_fills_the_inbox_and_files_nothing(repo, agent):
    repo.write("runs/talk.jsonl", (RECORDED / "pi.jsonl").read_bytes())
    head = repo.head
    assert agent("capture_failures", path="runs")["added"] == 3
    assert [it["kind"] for it in agent("list_captures")["mistakes"]] == [
        "tool_error",
        "correction",
        "interruption",
    ]
    assert repo.head == head and agent("get_status")["inbox"] == 3


def test_an_agent_sorts_the_doubtful_turns(repo, agent):
    Talk(repo.root / "runs/talk.jsonl").corrected("Ada has a name, you know.")
    (turn,) = agent("capture_failures", path="runs")["doubtful"]
    assert agent("sort_turns", corrections=[turn["id"]], others=["all"])["kept"] == [turn["id"]]
    assert [it["text"] for it in agent("list_captures")["mistakes"]] == [turn["text"]]


@posix_only
def test_it_reads_nothing_outside_the_project(repo, agent):
    (repo.root / "skills/talk.jsonl").symlink_to(RECORDED / "pi.jsonl")
    for path in (str(RECORDED), "skills", "skills/talk.jsonl"):
        assert "outside the working tree" in agent.refused("capture_failures", path=path)


def test_a_retry_escalates_and_an_agent_cannot_grant_another(agent):
    def failed(number):
        return agent(
            "retry_task", task="Fix add()", failure=f"FAILED test_a.py::test_add - assert {number} == 9"
        )

    first, *others = map(failed, range(4))
    assert first["status"] == "retry" and "Fix add()" in first["prompt"]
    assert [it["status"] for it in others] == ["retry", "escalated", "escalated"]
    assert "grant" in agent.refused("retry_task", task="Fix add()", grant=True)


def test_a_success_saves_its_lesson(agent):
    agent("retry_task", task="Fix add()", failure="2 tests failed")
    assert (
        agent("retry_task", task="Fix add()", succeeded=True, tried="Swapped the sign")["status"] == "passed"
    )
    assert agent("search_memory", query="swapped")["hits"][0]["kind"] == "lesson"
