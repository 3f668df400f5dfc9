"""What an agent finds around a skill."""

import json
import os
import sys

from apex_refinery.experiments.plans import plan
from support import posix_only, skill_text


def planned(lab, subject="commit-message", **options):
    runner = {"kind": "codex", "model": "small", "program": sys.executable, **options}
    return plan(lab.repo.root, lab.file(subject=subject, runner=runner), {}, print).experiment


def plugin_context(lab, *subject, **options):
    found = planned(lab, *subject, **options).context.plugin_context
    return found.plugin, found.folder, sorted(found.files)


def test_neighbours_come_only_when_asked_and_without_their_cases(lab):
    lab.repo.write("skills/farewell/evals/cases.yaml", "[]")
    assert plugin_context(lab, "greet") == (None, "greet", [])
    assert plugin_context(lab, "greet", neighbours=True) == (None, "greet", ["farewell/SKILL.md"])


@posix_only
def test_a_plugin_comes_without_its_cases_or_any_copy_of_the_skill(lab):
    lab.repo.write("plugins/git/.claude-plugin/plugin.json", '{"name": "vcs"}')
    for name in ("commands/push.md", "evals/evals.json"):
        lab.repo.write(f"plugins/git/{name}", "[]")
    lab.repo.write("plugins/git/skills/rebase/SKILL.md", skill_text("rebase"))
    os.symlink("../skills/commit-message/SKILL.md", lab.repo.root / "plugins/git/commands/commit.md")
    own = [".claude-plugin/plugin.json", "commands/push.md"]
    assert plugin_context(lab) == ("vcs", "skills/commit-message", own)
    assert plugin_context(lab, neighbours=True)[2] == [*own, "skills/rebase/SKILL.md"]
    before = planned(lab).fingerprint
    lab.repo.append("plugins/git/commands/push.md", "Changed")
    assert planned(lab).fingerprint != before


def test_a_repository_that_is_a_plugin_keeps_its_records_and_the_experiment_back(lab):
    lab.repo.write(".claude-plugin/plugin.json", json.dumps({"name": "desk"}))
    lab.repo.write("hooks/hooks.json", "{}")
    assert plugin_context(lab, "greet") == (
        "desk",
        "skills/greet",
        [".claude-plugin/plugin.json", ".gitattributes", ".prettierignore", "hooks/hooks.json"],
    )
    assert plugin_context(lab) == (None, "commit-message", [])
    lab.repo.write(
        ".claude-plugin/plugin.json", json.dumps({"name": "desk", "skills": "./plugins/git/skills"})
    )
    assert plugin_context(lab)[:2] == ("desk", "plugins/git/skills/commit-message")


def test_a_broken_manifest_is_refused(lab):
    lab.repo.write("plugins/git/.claude-plugin/plugin.json", "{")
    file = lab.file(runner={"kind": "pi", "model": "small", "program": sys.executable})
    assert "plugin.json cannot be used" in lab.repo.refused("experiment", "plan", file)
