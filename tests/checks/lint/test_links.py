import pytest


@pytest.fixture
def with_files(tree):
    for path in (
        "references/api.md",
        "references/my notes (v2).md",
        "scripts/run.py",
        "re\u0301sume\u0301.md",
    ):
        tree.write(f"skills/demo/{path}", "Text\n")
    tree.write("docs/design.md", "Text\n")
    tree.skill("skills/other")
    return tree


@pytest.mark.parametrize(
    "body",
    [
        "[a](references/api.md#part) [b](./references/) [c](references/api.md 'title')",
        "[a](scripts/run.py:12)",
        "[a]({baseDir}/references/api.md) [b](${CLAUDE_SKILL_DIR}/scripts/run.py)",
        "[a](references/my%20notes%20(v2).md) [b](<references/my notes (v2).md>) [c](r\u00e9sum\u00e9.md)",
        "[a](../other/SKILL.md) [b](docs/design.md)",
        "[a](https://example.com/x.md) [b](mailto:a@b.c) [c](#part) [d](/etc/x.md) [e](example.com/x)",
        "<a@b.org>",
        "[a](url) [b]({output}/x.md) [c](references/<topic>.md) [d](wiki/runbook) [e](@scope/package)",
        "Install `@scope/package`, and call `handlers[name](gone.md)`.",
        "```md\n[a](gone.md) and references/gone.md\n```\n\n    [b](gone.md)\n\n<!-- [c](gone.md) -->",
        "````md\n```\n[a](gone.md)\n```\n````",
        "[^1]: gone.md is only a word here",
        "Run `scripts/run.py`, read references/api.md. See `references/*.md` or `references/v1.<n>.md`.",
        "Edit the project's `templates/page.html` and `src/assets/logo.png`.",
        "See `other`'s\n`references/gone.md`.\n\nSave the chart to `assets/chart.png`.",
    ],
)
def test_sound_links_and_lookalikes_pass(with_files, body):
    with_files.skill("skills/demo", body=body + "\n")
    assert with_files.rules() == []


@pytest.mark.parametrize(
    ("body", "rule", "severity"),
    [
        ("[a](references/gone.md)", "broken-link", "error"),
        ("[`references/gone.md`](references/gone.md#part)", "broken-link", "error"),
        ("![a](assets/gone.png)", "broken-link", "error"),
        ("[a](gone.md)", "broken-link", "error"),
        ("[a](<gone notes.md>)", "broken-link", "error"),
        ("[a]({baseDir}/gone.txt)", "broken-link", "error"),
        ("[a](references/API.md)", "broken-link", "error"),
        ("[a][ref]\n\n[ref]: gone.md", "broken-link", "error"),
        ("[a](../gone/SKILL.md)", "broken-outside-link", "warning"),
        ("[a](src/main.py)", "broken-outside-link", "warning"),
        ("[a](CONTRIBUTING.md)", "broken-outside-link", "warning"),
        ("See `references/gone.md`, and again references/gone.md.", "missing-file", "warning"),
        ("Run `scripts/gone.py --all`.", "missing-file", "warning"),
        ("    {baseDir}/gone.sh --all", "missing-file", "warning"),
    ],
)
def test_a_path_to_nothing_is_found_on_its_line(with_files, body, rule, severity):
    with_files.skill("skills/demo", description="Größe 📦", body=f"Über 📦📦📦📦📦📦\n\n{body}\n")
    assert with_files.found(show=("rule", "severity", "line")) == [(rule, severity, 7)]


def test_links_in_supporting_files_count_from_the_file_or_the_skill(with_files):
    with_files.skill("skills/demo")
    text = "[a](api.md) [b](../SKILL.md) [c](scripts/run.py)\n[d](gone.md)\n"
    with_files.write("skills/demo/references/more.md", text.encode("utf-16"))
    expected = [("broken-reference-link", "skills/demo/references/more.md", 2)]
    assert with_files.found(show=("rule", "path", "line")) == expected


def test_a_link_may_lead_into_a_nested_skill(tree):
    tree.skill(body="[a](inner/SKILL.md) [b](inner/gone.md)\n")
    tree.skill("demo/inner")
    assert tree.found(show=("message",)) == ["The link to `inner/gone.md` leads to nothing."]


def test_a_link_to_an_ignored_file_fails_here_as_it_would_in_a_clone(tree):
    tree.git("init")
    tree.write(".gitignore", "local.md\n")
    tree.write("demo/local.md", "Text\n")
    tree.skill(body="[a](local.md)\n")
    ((rule, message),) = tree.found(show=("rule", "message"))
    assert rule == "broken-link" and "git ignores" in message
