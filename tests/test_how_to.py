"""Each `console` block of the how-to guides, run on a governed copy of the examples."""

import re
import shutil
import subprocess

import pytest
import yaml

from stand_in import StandIn
from support import LEDGER, PROJECT, PROPOSALS, Repo, posix_only
from terminal import ID, assert_shown, typed

GUIDES = {it.stem: it.read_text("utf-8") for it in sorted(PROJECT.glob("docs/how-to/*.md"))}
# Each of these continues from the one before.
SERIES = ["fix-a-bad-conversation", "roll-back"]
WALKS = [SERIES, *([name] for name, text in GUIDES.items() if "```console" in text and name not in SERIES)]
MODEL_URL = "http://127.0.0.1:8181/v1"
FULL_ID = rf"[A-Z]{{3,4}}(?:-[A-Za-z]\w*)*?{ID}"
# Only these may have `sh` blocks, which are not run here: they need Claude Code or a cluster.
NEED_MORE = {"retry-a-task", "run-on-a-cluster", "set-up-an-agent"}
HAND_KEPT = {
    "13_skills/active/SKILL_TRIAGE_001.yaml": "id: SKILL_TRIAGE_001\ntitle: Triage\nplaybook: triage.md\n",
    "13_skills/active/triage.md": "# Triage\n",
    f"{PROPOSALS}/PROP-SKILL_TRIAGE_001.yaml": "skill_id: SKILL_TRIAGE_001\nproposal: Search first\n",
    LEDGER: "changes:\n- {date: 2026-05-04, summary: First}\n",
}


@pytest.fixture(scope="module")
def model():
    with StandIn() as server:
        yield server


@pytest.fixture(scope="module")
def examples(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("guides") / "try-apex"
    shutil.copytree(PROJECT / "examples", folder)
    for file in folder.rglob("*.yaml"):
        file.write_text(file.read_text("utf-8").replace(MODEL_URL, model.url), "utf-8")
    repo = Repo.create(folder, {})
    repo.apex("init")
    return repo


def make_key(home):
    if not shutil.which("ssh-keygen"):
        pytest.skip("needs ssh-keygen")
    (home / ".ssh").mkdir()
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", home / ".ssh/id_ed25519_sk"], check=True)


def hand_kept_tree(root):
    repo = Repo.create(root, {})
    for path, text in HAND_KEPT.items():
        repo.write(f"development_skills/{path}", text)
    repo.commit()
    return repo


def run_block(block, folder, real_ids):
    """`real_ids` maps each id that the guide has shown to the one that this run printed in its place."""
    for command, expected in re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block):
        screen, _ = typed(re.sub(FULL_ID, lambda it: real_ids[it[0]], command), folder)
        assert_shown(expected.removesuffix("\n"), screen)
        for shown in re.findall(FULL_ID, expected):
            real_ids[shown] = re.search(re.sub(ID, "", shown) + ID, screen)[0]


@posix_only
@pytest.mark.parametrize("names", WALKS, ids=lambda names: names[0])
def test_every_command_does_what_the_guide_says(names, examples, model, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    start = hand_kept_tree if names == ["adopt-a-hand-kept-tree"] else examples.copy
    repo, real_ids = start(tmp_path / "try-apex"), {}
    text = "".join(GUIDES[name] for name in names).replace(MODEL_URL, model.url)
    if "~/.ssh" in text:
        make_key(tmp_path)
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", text):
        if language == "console":
            run_block(block, repo.root, real_ids)
        elif block.startswith("# apex.yaml\n"):
            repo.write("apex.yaml", yaml.safe_dump(repo.load("apex.yaml") | yaml.safe_load(block)))
            typed("git add . && git commit -m 'Change the settings'", repo.root)


def test_no_other_guide_has_commands_that_are_not_run():
    unrun = r"(?m)^```(?:sh|bash|shell)$"
    assert {name for name, text in GUIDES.items() if re.search(unrun, text)} == NEED_MORE


def ci_settings(key):
    blocks = map(yaml.safe_load, re.findall(r"(?ms)^```yaml\n(.*?)^```$", GUIDES["add-the-ci-gate"]))
    return next(it[key] for it in blocks if key in it)


@posix_only
def test_the_gitlab_job_reports_an_unrecorded_edit(examples, tmp_path, monkeypatch):
    monkeypatch.setenv("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "main")
    job, clone = ci_settings("apex"), examples.clone(tmp_path / "clone")
    clone.append("skills/commit-message/SKILL.md", "More.\n")
    clone.commit()
    install, *script = job["script"]
    assert "pip install" in install
    typed("\n".join(script) + " # exits 1", clone.root)
    assert "drift-edited" in clone.read(job["artifacts"]["reports"]["junit"])


def test_the_pre_commit_hooks_exist():
    shipped = yaml.safe_load((PROJECT / ".pre-commit-hooks.yaml").read_text("utf-8"))
    assert {it["id"] for it in ci_settings("repos")[0]["hooks"]} == {it["id"] for it in shipped}
