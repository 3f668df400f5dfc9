import pytest

BROKEN = [
    ({"description": "Use when: asked"}, "unquoted-colon", 3),
    ({"description": "Use it\n  when: asked"}, "unquoted-colon", 4),
    ({"description": "Use for these:"}, "unquoted-colon", 3),
    ({"description": "Posts to #bugs and more"}, "unquoted-hash", 3),
    ({"description": "\n  Posts to #bugs"}, "unquoted-hash", 4),
    ({"description": '"Say "hi" first"'}, "stray-quote", 3),
    ({"description": '"Say hi" first'}, "stray-quote", 3),
    ({"description": '"Say hi""'}, "stray-quote", 3),
    ({"description": "'It's late'"}, "stray-quote", 3),
    ({"description": '"Never closed'}, "stray-quote", 3),
    ({"description": "Rings \x07 twice"}, "control-character", 3),
    ({"description": "`git` helper"}, "invalid-yaml", 3),
    ({"description": "**Bold** start"}, "invalid-yaml", 3),
    ({"description": r'"Opens C:\Users"'}, "invalid-yaml", 3),
    ({"description": "[a, b]"}, "field-type", 3),
    ({"description": ""}, "missing-description", 3),
    ({"description": "x" * 1025}, "description-too-long", 3),
    ({"more": "argument-hint: [file]\n"}, "argument-hint-list", 4),
    ({"more": "argument-hint: [file] [line]\n"}, "invalid-yaml", 4),
    ({"more": "description: Again\n"}, "invalid-yaml", 4),
    ({"more": "metadata:\n\tkey: value\n"}, "invalid-yaml", 5),
    ({"more": "metadata: text\n"}, "field-type", 4),
]
VALID = [
    {"description": '"Splits on --- lines"'},
    {"description": ">-\n  Use when: asked, for #12\n  ---\n  and more"},
    {"description": "|\n  Line # one\n  Line two"},
    {"description": "'It''s \"fine\": really' # a comment"},
    {"description": "For C# and https://example.com/a#b at 10:30"},
    {"description": "Plain\n# a comment of its own"},
    {"description": "x" * 1024},
    {"description": "处理 PDF 文件：提取文本"},  # noqa: RUF001
    {"more": "allowed-tools: [Read, Grep]\n"},
    {"more": "allowed-tools: Bash(git add:*) Read\n"},
    {"more": "metadata: {author: me, updated: 2025-01-02, deep: {a: [1]}}\n"},
    {"more": "version: 1.0\ntags:\n  - a\nmodel: opus # the largest\n"},
    {"more": 'argument-hint: "[file]"\ndisable-model-invocation: true\n'},
]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(("parts", "rule", "line"), BROKEN)
def test_a_slip_is_an_error_on_its_line(tree, parts, rule, line, line_end):
    tree.write("demo/SKILL.md", tree.text(**parts).replace("\n", line_end))
    assert tree.found(show=("rule", "line", "severity")) == [(rule, line, "error")]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("parts", VALID)
def test_a_valid_form_passes(tree, parts, line_end):
    tree.write("demo/SKILL.md", tree.text(**parts).replace("\n", line_end))
    assert tree.report() == {"skills": 1, "findings": []}


@pytest.mark.parametrize(
    ("damage", "rule"),
    [
        (lambda text: text.encode("utf-8-sig"), "byte-order-mark"),
        (lambda text: text.encode("utf-16"), "encoding"),
        (lambda text: text.replace("\n", "\r"), "encoding"),
    ],
)
def test_an_encoding_is_named_and_hides_nothing(tree, damage, rule):
    tree.write("demo/SKILL.md", damage(tree.text(description="Use when: asked", body="[a](gone.md)\n")))
    assert tree.found() == [(rule, 1), ("unquoted-colon", 3), ("broken-link", 5)]


@pytest.mark.parametrize("encoding", ["utf-32-le", "utf-32-be"])
def test_utf_32_is_named_and_not_misread(tree, encoding):
    tree.write("pdf/SKILL.md", "\ufeff---\nname: pdf\n---\n".encode(encoding))
    tree.write("pdf/run.ps1", "\ufeffecho 1\n".encode(encoding))
    assert tree.found() == [("encoding", 1), ("unchecked-path", None)]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", ("missing-front-matter", 1)),
        ("# Title\n\nText\n\n---\nname: an example\n---\n", ("missing-front-matter", 1)),
        ("---\nname: demo\ndescription: Works\n\nText\n", ("unclosed-front-matter", 1)),
        ("---\nname:demo\n---\nText\n", ("invalid-yaml", 2)),
        ("---\nname:demo\ndescription: Works\n---\nText\n", ("invalid-yaml", 2)),
        ("---\nname: demo\ndescription:Works\n---\nText\n", ("invalid-yaml", 3)),
        ("---\nname: demo\n---\nText\n", ("missing-description", 1)),
        ("---\ndescription: Works\n---\nText\n", ("missing-name", 1)),
        ("---\nname: demo\ndescription: Works\n---\n\n", ("empty-body", 5)),
        ("---\nname: demo\ndescription: Café\n---\nText\n".encode("cp1252"), ("encoding", 3)),
        ("---\nname: demo\n---\n".encode("utf-16-le"), ("encoding", 1)),
    ],
)
def test_the_shape_of_the_file(tree, content, expected):
    tree.write("demo/SKILL.md", content)
    assert tree.found() == [expected]


@pytest.mark.parametrize("above", ["\n", "<!-- generated -->\n", "# Title\n"])
def test_text_above_shifts_the_lines_of_other_findings(tree, above):
    tree.write("demo/SKILL.md", above + tree.text(description="Use when: asked"))
    assert tree.found() == [("text-above-front-matter", 1), ("unquoted-colon", 4)]


@pytest.mark.parametrize(
    ("more", "cause"), [("license:\xa0MIT\n", "no-break space"), ("metadata:\n\ta: b\n", "a tab")]
)
def test_a_cause_that_cannot_be_seen_is_named(tree, more, cause):
    tree.skill(more=more)
    (message,) = tree.found(show=("message",))
    assert cause in message


def test_one_slip_does_not_hide_the_next(tree):
    tree.skill(name="Other", description="Use when: asked", more="when_to_use: Bug #1\nlicense: 'a'b'\n")
    assert tree.found() == [
        ("name-format", 2),
        ("unquoted-colon", 3),
        ("unquoted-hash", 4),
        ("stray-quote", 5),
    ]


@pytest.mark.parametrize("name", ["pdf-2", "résumé", "技能", "हिंदी", "007", "true"])
def test_names_in_any_script(tree, name):
    tree.skill(name)
    assert tree.rules() == []


def test_a_folder_name_in_decomposed_unicode_matches(tree):
    tree.skill("re\u0301sume\u0301", name="r\u00e9sum\u00e9")
    assert tree.rules() == []


@pytest.mark.parametrize(
    ("parts", "rule", "levels"),
    [
        ({"name": "other"}, "name-mismatch", "warning error warning warning warning"),
        ({"name": "x" * 65}, "name-too-long", "error error warning error warning"),
        ({"description": ""}, "missing-description", "error error warning error error"),
        ({"more": "model: opus\n"}, "unknown-key", "- error - warning warning"),
        ({"more": "allowed_tools: Read\n"}, "misspelt-key", "warning error warning warning warning"),
        ({"more": "metadata: {version: 1.0}\n"}, "field-value", "- warning - - -"),
        ({"more": "disable-model-invocation: 'true'\n"}, "field-value", "warning - warning - warning"),
        ({"description": "'a --- b'"}, "dashes-in-value", "- - warning - -"),
    ],
)
def test_each_profile_applies_its_readers_rules(tree, parts, rule, levels):
    tree.skill(**parts)
    profiles = ["all", "spec", "claude-code", "codex", "pi"]
    seen = [
        dict(tree.found("--profile", name, show=("rule", "severity"))).get(rule, "-") for name in profiles
    ]
    assert seen == levels.split()


@pytest.mark.parametrize(
    ("body", "rules"),
    [("x\n" * 496, []), ("x\n" * 497, ["long-skill"]), ("x " * 10_100, ["long-skill"])],
    ids=["fits", "lines", "tokens"],
)
def test_size_is_advice(tree, body, rules):
    tree.skill(body=body)
    assert (tree.rules(), tree.run()[0]) == (rules, 0)
