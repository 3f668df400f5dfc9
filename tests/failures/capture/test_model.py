import pytest
import yaml

from failures.capture.talk import CORRECTION, Talk, found_in
from stand_in import Raw, StandIn
from support import FAKE_TOKEN

SUBTLE = "Ada has a name, you know."


@pytest.fixture
def model(tmp_path):
    with StandIn() as server:
        runner = {"kind": "openai", "base_url": server.url, "model": "small", "retries": 0}
        (tmp_path / "model.yaml").write_text(yaml.safe_dump({"runner": runner}))
        yield server


@pytest.fixture
def arguments(tmp_path):
    talk = Talk(tmp_path / "t").corrected(SUBTLE).corrected().corrected(f"Thanks. Use {FAKE_TOKEN}")
    return talk.user("What time is it?").path, "--model", tmp_path / "model.yaml"


def test_the_model_decides_and_sees_only_redacted_turns_after_a_skill(repo, model, arguments):
    model.answer = lambda request: "Yes." if SUBTLE in request.prompt else "no"
    assert found_in(repo, *arguments) == [("greet", "correction", SUBTLE)]
    # Every turn but the first follows a skill's work.
    assert len(model.requests) == 6 and not any(FAKE_TOKEN in it.prompt for it in model.requests)


@pytest.mark.parametrize("step", ["Yes and no.", Raw(500)])
def test_without_a_usable_answer_the_rules_decide(repo, model, arguments, step):
    model.answer = lambda request: step
    result = repo.apex("capture", *arguments, "--json")
    assert [it["text"] for it in result.json["mistakes"]] == [CORRECTION] and "rules decided" in result.err


@pytest.mark.parametrize("text", ["runner: {kind: gpt}", "[", "", "- a"])
def test_a_bad_model_file_is_named(repo, arguments, text):
    arguments[-1].write_text(text)
    assert "model.yaml" in repo.refused("capture", *arguments)


def test_a_refused_key_stops_the_run(repo, model, arguments):
    model.answer = lambda request: Raw(401)
    assert "401" in repo.refused("capture", *arguments)
