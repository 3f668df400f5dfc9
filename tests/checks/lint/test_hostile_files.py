import json
import os
import random
import subprocess
import sys

import pytest

from apex_refinery.common import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory cap, and named pipes")
CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (300 * 2**20, 300 * 2**20))
from apex_refinery.cli.main import main
main()
"""


def lint_under_a_memory_cap():
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, "lint", "--json"], capture_output=True, timeout=120, check=False
    )
    return json.loads(done.stdout)["findings"]


def test_each_hostile_skill_is_refused_and_hides_no_other(tree):
    bomb = "".join(f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]\n" for n in range(1, 12))
    tree.skill("bomb", more="k0: &k0 x\n" + bomb)
    tree.write(
        "echo/SKILL.md", f"---\ndescription: a\nx: &b {'y' * 50_000}\nname: [{'*b,' * 50_000}]\n---\nx"
    )
    tree.skill("deep", more="x: " + "[" * 50_000 + "\n")
    tree.skill("wide", more="x:\n" + "- a\n" * 100_000)
    os.truncate(tree.skill("huge"), 2**32)
    os.mkfifo(tree.write("pipe/other", "").with_name("SKILL.md"))
    tree.link("device/SKILL.md", "/dev/zero")
    tree.link("loop/SKILL.md", "SKILL.md")
    tree.write("binary/SKILL.md", bytes(range(256)) * 50)
    tree.skill("plain", description="")
    errors = [found for found in lint_under_a_memory_cap() if found["severity"] == "error"]
    assert {found["path"].split("/")[0]: found["rule"] for found in errors[::-1]} == {
        **dict.fromkeys(["bomb", "echo", "deep", "wide", "huge"], "over-limit"),
        **dict.fromkeys(["pipe", "device", "loop"], "unreadable-file"),
        "binary": "encoding",
        "plain": "missing-description",
    }


def test_hostile_surroundings_are_survived(tree):
    tree.skill("skills/demo", body="[a](gone.md)\n")
    os.mkfifo("skills/demo/pipe.md")
    os.truncate(tree.write("skills/demo/huge.md", ""), 2**32)
    for link, target in [
        ("demo/loop", "loop"),
        ("demo/self", "."),
        ("demo/up", "../.."),
        ("a", "b"),
        ("b", "a"),
    ]:
        tree.link(f"skills/{link}", target)
    tree.link("skills/everything", "/")
    assert tree.found(show=("rule", "path")) == [
        ("unchecked-path", "skills/a"),
        ("unchecked-path", "skills/b"),
        ("broken-link", "skills/demo/SKILL.md"),
        ("unchecked-path", "skills/demo/huge.md"),
        ("unchecked-path", "skills/demo/loop"),
    ]


def test_a_flood_of_one_thing_is_capped(tree):
    floods = ["[", "[a](", "> ", "rm -", "a1" * 10 + " ", "://a:b", "references/a"]
    for number, unit in enumerate(floods):
        tree.skill(f"s{number}", body=unit * (100_000 // len(unit)) + "\n\n[a](gone.md)\n")
    tree.skill("links", body="[a](gone.md)\n\n" * 20_000)
    broken = [found for found in lint_under_a_memory_cap() if found["rule"] == "broken-link"]
    assert len(broken) == len(floods) + limits.LINT_FINDINGS_PER_RULE_AND_FILE


def test_no_jumble_of_awkward_pieces_crashes_lint_or_its_repairs(tree):
    pieces = [
        "name: ",
        "description: ",
        "metadata: ",
        "argument-hint: ",
        "\n",
        "\n",
        "\n  ",
        "---\n",
        "```\n",
    ]
    pieces += ["0x" + "f" * 4000, "&a ", "*a", "!!binary ", "? ", "<<: ", "[a](", "%00", "../", "{baseDir}/"]
    pieces += [
        "references/",
        ".md",
        "rm -rf ",
        "# apex-lint: disable=",
        *"ab é📦:#\"'[]{}()<>|\\\t\r\0\x85\ufeff",
    ]
    draw = random.Random(0)
    for number in range(400):
        head, body = ("".join(draw.choices(pieces, k=draw.randint(1, 12))) for _ in range(2))
        tree.write(f"s{number}/SKILL.md", f"---\n{draw.choice(pieces[:4])}{head}\n---\n{body}")
    assert tree.report("--fix", "--profile", "spec")["skills"] == 400
