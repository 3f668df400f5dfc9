"""Each `console` block of the how-to guides, run on a governed copy of the examples."""

import re
import shutil
import subprocess

import pytest
import yaml

from stand_in import StandIn
from support import PROJECT, Repo, posix_only
from terminal import ID, assert_shown, typed

GUIDES = {it.stem: it.read_text("utf-8") for it in sorted(PROJECT.glob("docs/how-to/*.md"))}
# Each of these continues from the one before.
SERIES = ["propose-a-fix", "run-an-experiment", "approve-and-promote", "roll-back"]
WALKS = [SERIES, *([name] for name, text in GUIDES.items() if "```console" in text and name not in SERIES)]
MODEL_URL = "http://127.0.0.1:8181/v1"
FULL_ID = rf"[A-Z]{{3,4}}[a-z-]*?{ID}"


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
    repo, real_ids = examples.copy(tmp_path / "try-apex"), {}
    text = "".join(GUIDES[name] for name in names).replace(MODEL_URL, model.url)
    if "~/.ssh" in text:
        make_key(tmp_path)
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", text):
        if language == "console":
            run_block(block, repo.root, real_ids)
        elif block.startswith("# apex.yaml\n"):
            repo.write("apex.yaml", yaml.safe_dump(repo.load("apex.yaml") | yaml.safe_load(block)))
            typed("git add . && git commit -m 'Change the settings'", repo.root)
