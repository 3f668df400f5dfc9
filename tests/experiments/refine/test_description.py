"""Refining a description. tests/agents/real/ does it with a real agent."""

from apex_refinery.common import frontmatter

HARNESS = """
import json, sys
asked = json.load(sys.stdin)
header = open(asked["instructions_file"]).read().split("---")[1]
picks = "changelog" in asked["prompt"] and "changelog" in header
print(json.dumps({"output": "Done.", "skills_used": [asked["skill"]] * picks}))
"""


def test_trigger_cases_refine_the_description_and_nothing_else(shop):
    spelling = ">-\n  Write a commit message\n  for staged changes\nlicense: MIT"
    shop.rewrite_skill("Write a commit message for staged changes.", spelling)
    wanted = [
        {"prompt": f"Write the changelog of {it['id']}", "should_trigger": True} for it in shop.cases[:4]
    ]
    shop.cases = [*wanted, {"prompt": "Write a poem", "should_trigger": False, "role": "regression"}]
    runner = {"kind": "command", "command": ["{python}", "-c", HARNESS], "reports": ["skills"]}
    before = shop.repo.read(shop.skill)

    result = shop.refine("--accept-no-sandbox", runner=runner | {"deterministic": True})

    shop.repo.apex("approve", result["proposal"], "--yes")
    shop.repo.apex("promote", result["proposal"])
    after = shop.repo.read(shop.skill)
    description = "Write a commit message for staged changes. Use it also when a request mentions changelog."
    assert frontmatter.metadata(after) == frontmatter.metadata(before) | {"description": description}
    assert frontmatter.body(after) == frontmatter.body(before)
