"""What the agents do with the forms that lint warns of. docs/reference/lint.md has the table."""


def write_skill(folder, body="Go.", description="Does a thing.", more=""):
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(
        f"---\nname: {folder.name}\ndescription: {description}\n{more}---\n{body}\n"
    )


def test_claude_code_rewrites_and_cuts_text(claude, model, tmp_path):
    skills = tmp_path / ".claude/skills"
    write_skill(skills / "dollar", "It costs $1/mo, not \\$1/mo.")
    write_skill(skills / "long", description="a" * 1000, more=f"when_to_use: {'b' * 533}c\n")
    write_skill(skills / "bang", "Write `` !`some-command` `` to run one.")
    claude.ask("/dollar zero one", cwd=tmp_path)
    assert "It costs one/mo, not $1/mo." in model.requests[-1].text
    assert (
        "b" * 500 in model.requests[-1].text and "bc" not in model.requests[-1].text.split("b" * 500)[1][:40]
    )
    model.requests.clear()
    claude.ask("/bang", cwd=tmp_path)
    assert model.requests == []


def test_codex_skips_a_linked_file_and_passes_on_hidden_text(codex, model, tmp_path):
    write_skill(tmp_path / "linked", description="LINKED")
    write_skill(tmp_path / ".agents/skills/tags", description="TAGS\U000e0041")
    (tmp_path / ".agents/skills/linked").mkdir()
    (tmp_path / ".agents/skills/linked/SKILL.md").symlink_to(tmp_path / "linked/SKILL.md")
    codex.ask("Hello.", "--disable", "omit_skill_descriptions", cwd=tmp_path)
    assert "TAGS\U000e0041" in model.requests[-1].text and "LINKED" not in model.requests[-1].text
