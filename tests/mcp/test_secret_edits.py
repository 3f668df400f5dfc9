"""No tool stores an edit that holds a secret, or one with a placeholder in its stead."""

from support import FAKE_TOKEN, GREET

LINE = f"Sign with {FAKE_TOKEN}."


def test_each_tool_that_takes_an_edit_refuses_it(bench, agent):
    patch = f"--- a/{GREET}\n+++ b/{GREET}\n@@ -14 +14,2 @@\n Four.\n+{LINE}\n"
    design = {"skill": "commit-message", "hypothesis": "If told, it signs."}
    before = bench.repo.snapshot()
    for tool, arguments in (
        ("file_proposal", {"skill": "greet", "failure": "Unsigned", "append": LINE}),
        ("file_proposal", {"skill": "greet", "failure": "Unsigned", "patch": patch}),
        ("create_experiment", design | {"variants": [{"append": LINE}]}),
        ("create_experiment", design | {"variants": [{"files": {"notes.md": LINE}}]}),
        ("refine_subject", {"skill": "commit-message", "proposer": "caller", "directive": LINE}),
    ):
        said = agent.refused(tool, **arguments)
        assert ("secret" in said or "credential" in said) and FAKE_TOKEN not in said, said
    assert bench.repo.snapshot() == before
    files = (it for it in bench.repo.root.rglob("*") if it.is_file())
    assert not any(FAKE_TOKEN.encode() in it.read_bytes() for it in files)
