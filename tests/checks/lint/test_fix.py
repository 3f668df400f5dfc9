import pytest

from apex_refinery.common import frontmatter

BODY = "Use when: asked  \r\n\tmixed line ends\n\n\nand no last one"


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("typed", "fixed"),
    [
        ("description: Use when: asked  ", 'description: "Use when: asked"  '),
        ('description: It\'s "x": C:\\y', "description: 'It''s \"x\": C:\\y'"),
        ("description: Use when: asked\n  or told", 'description: "Use when: asked\n  or told"'),
        ("description: Works\nargument-hint: [file]", 'description: Works\nargument-hint: "[file]"'),
        ("description: a: b\nargument-hint: [a] [b]", 'description: "a: b"\nargument-hint: "[a] [b]"'),
    ],
)
def test_quoting_changes_no_other_byte(tree, typed, fixed, line_end):
    def document(lines):
        return f"---\nname:   demo # kept\n{lines}\n---\n".replace("\n", line_end) + BODY

    file = tree.write("demo/SKILL.md", document(typed))
    assert tree.rules("--fix") == []
    assert file.read_bytes() == document(fixed).encode()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_several_repairs_in_one_pass(tree, encoding):
    text = tree.text(description="Größe: 📦", body=BODY)
    file = tree.write("demo/SKILL.md", f"\r\n\n{text}".encode(encoding))
    file.chmod(0o755)
    mode = file.stat().st_mode
    assert tree.run("--fix")[0] == 0
    assert file.read_bytes() == text.replace("Größe: 📦", '"Größe: 📦"').encode()
    assert frontmatter.metadata(file.read_text("utf-8"))["description"] == "Größe: 📦"
    assert (file.stat().st_mode, [path.name for path in file.parent.iterdir()]) == (mode, ["SKILL.md"])


@pytest.mark.parametrize(
    "content",
    [
        b"---\nname: demo\ndescription: Text # or a comment\n---\nx",
        b"---\nname: demo\ndescription: When: asked # or a comment\n---\nx",
        b'---\nname: demo\ndescription: "Say "hi""\n---\nx',
        b"---\nname: demo\ndescription: Text\n  license: MIT\n---\nx",
        b"---\nname: demo\ndescription: Text\nmetadata: a: b\n---\nx",
        b"---\nname: demo\ndescription: Text\ndescription: Again\n---\nx",
        b"---\nname: demo\ndescription: caf\xe9: x\n---\nx",
        b"<!-- off -->\n---\nname: demo\ndescription: Text\n---\nx",
    ],
)
def test_what_is_in_doubt_is_left_and_still_reported(tree, content):
    file = tree.write("demo/SKILL.md", content)
    assert tree.run("--fix")[0] == 1
    assert file.read_bytes() == content


def test_nothing_is_written_without_the_flag_or_for_a_silenced_rule(tree):
    content = tree.text().encode("utf-8-sig")
    file = tree.write("demo/SKILL.md", content)
    tree.run()
    tree.write("apex.yaml", "lint: {rules: {byte-order-mark: off}}")
    tree.run("--fix")
    assert file.read_bytes() == content


def test_a_link_stays_a_link(tree):
    real = tree.write("elsewhere/text", tree.text(description="a: b"))
    tree.link("demo/SKILL.md", real)
    assert tree.rules("demo", "--fix") == ["linked-skill-file"]
    assert (tree.root / "demo/SKILL.md").is_symlink() and b'"a: b"' in real.read_bytes()
