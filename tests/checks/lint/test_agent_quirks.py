"""Skills that are valid, and that an agent or an upload still refuses or rewrites."""

import pytest

from support import posix_only

PROFILES = ("all", "claude-code", "codex", "pi", "spec")


def levels(tree, rule):
    """The rule's level under each profile that has it on."""
    found = {it: dict(tree.found("--profile", it, show=("rule", "severity"))) for it in PROFILES}
    return {profile: by_rule[rule] for profile, by_rule in found.items() if rule in by_rule}


@pytest.mark.parametrize(
    "body",
    [
        "Price $ARGUMENTS. A call costs $0.04.",
        "Plans start at $5/mo.",
        "Sum with `awk -F, '{ total += $2 }'`.",
        '```sh\ngreet() {\n  echo "$1"\n}\n```',
        "```sql\nselect 1 from t\nlimit $1\n```",
    ],
)
def test_a_dollar_and_a_digit_that_are_no_argument(tree, body):
    tree.skill(body=body)
    assert levels(tree, "argument-placeholder") == {"all": "warning", "claude-code": "warning"}
    tree.skill(body=body.replace("$", "\\$"))
    assert tree.rules() == []


@pytest.mark.parametrize(
    "body",
    [
        "Migrate $0 from $1 to $2.",
        "```sh\ngh issue view $0\n```",
        "It raised $5M, and pays $120 a day.",
        "A call costs $0.04, or $1.50-$3.00.",
        "Status: !`git status` and `more`.",
        "Use `vec!` and `select!` here.",
    ],
)
def test_arguments_and_commands_that_are_meant_pass(tree, body):
    tree.skill(body=body)
    assert tree.rules() == []


@pytest.mark.parametrize("body", ["A doubled `!!` beats `fc`.", "Write `` !`command` `` to run one."])
def test_a_bang_that_could_start_a_command(tree, body):
    tree.skill(body=body)
    assert tree.found() == [("bang-before-backtick", 5)]


def test_what_uploads_refuse(tree):
    tree.skill("claude-notes", description="Shows changes in <module>, if a < b or c > d")
    assert tree.found(show=("rule", "line", "message")) == [
        ("reserved-name", 2, "The name holds the reserved word `claude`."),
        ("angle-brackets", 3, "The description holds `<module>`."),
    ]


@pytest.mark.parametrize(("length", "expected"), [(533, {}), (534, {"all": "error", "claude-code": "error"})])
def test_the_description_and_when_to_use_share_a_limit(tree, length, expected):
    tree.skill(description="a" * 1000, more=f"when_to_use: {'b' * length}\n")
    assert levels(tree, "listing-too-long") == expected


@pytest.mark.parametrize("original", ["source.md", "skills/demo/SKILL.md"])
def test_a_skill_file_that_is_a_link(tree, original):
    tree.write(original, tree.text())
    tree.link(".agents/skills/demo/SKILL.md", f"../../../{original}")
    assert levels(tree, "linked-skill-file") == {"all": "warning", "codex": "error"}
    assert tree.found(show=("path",)) == [".agents/skills/demo/SKILL.md"]


@posix_only
@pytest.mark.parametrize(
    ("body", "is_direct"),
    [
        ("Run `./scripts/go.sh`.", True),
        ("Try `scripts/go.sh --all` first.", True),
        ("```sh\n{baseDir}/scripts/go.sh\n```", True),
        ("Run `bash scripts/go.sh`.", False),
        ("Our helper is `scripts/go.sh`.", False),
        ("```\nscripts/go.sh   # audits\n```", False),
    ],
)
def test_a_script_that_is_run_directly_must_be_executable(tree, body, is_direct):
    tree.skill(body=body)
    script = tree.write("demo/scripts/go.sh", "#!/bin/sh\n")
    assert tree.rules() == ["not-executable"] * is_direct
    script.chmod(0o755)
    assert tree.rules() == []


def test_paths_from_the_plugins_root(tree):
    root = "${CLAUDE_PLUGIN_ROOT}"
    body = f"[a]({root}/docs/a.md)\nRead `{root}/docs/b.md`.\n```\n{root}/docs/sample.md\n```\n"
    tree.skill("kit/skills/demo", body=body)
    assert tree.found() == []
    tree.write("kit/.claude-plugin/plugin.json", "{}")
    assert tree.found() == [("broken-link", 5), ("missing-file", 6)]
    tree.write("kit/docs/a.md", "A")
    tree.write("kit/docs/b.md", "B")
    assert tree.found() == []


@pytest.mark.parametrize(
    ("more", "is_refused"),
    [
        ("allowed-tools: [Read]\n", True),
        ("metadata: {a: b}\n", True),
        ("license: &name MIT\n", True),
        ("license: 'a --- b'\n", True),
        ("model: small\n", True),
        (f"compatibility: {'a' * 501}\n", True),
        ("allowed-tools:\n  - Read\n", False),
        ("metadata:\n  version: 1.0\n", False),
        ("metadata: none\n", False),
    ],
)
def test_the_spec_profile_fails_what_skills_ref_fails(tree, more, is_refused):
    tree.skill(more=more, body="[gone](references/gone.md)")
    assert tree.run("--profile", "spec")[0] == is_refused


def test_samples_and_other_peoples_files_give_no_warning(tree):
    tree.skill(body="Check the project's `scripts/setup.sh`, and your `scripts/deploy.sh`.")
    tree.write("demo/scripts/own.sh", "true")
    for file in ("templates/ticket.md", "references/pr-template.md", "examples/a.md", "CHANGELOG.md"):
        tree.write(f"demo/{file}", "[related](../../docs/gone.md)")
    shared = (
        "attachments into plain text to search, quote, compare, translate, archive, index, print or email"
    )
    shared += " without installing office software, keeping headings, tables, lists and footnotes"
    tree.skill("excel-to-text", description=f"Turns excel {shared}")
    tree.skill("word-to-text", description=f"Turns word {shared}")
    assert tree.rules() == []


def test_one_cause_is_one_line_with_a_count(tree):
    tree.skill(body="[other](../other.md)")
    for page in range(60):
        tree.write(f"demo/references/{page}.md", "".join(f"[a](api/{page}-{n}.md)\n" for n in range(50)))
    shown = tree.run()[1]
    assert len(shown.splitlines()) == 9 and "2,999 more like it, in 60 files" in shown
    assert "0 errors, 3,001 warnings" in shown and len(tree.rules()) == 3001


def test_a_price_in_front_matter_of_any_script_is_not_in_the_body(tree):
    tree.skill(description="为客户计算每个套餐的价格 $5/mo")
    assert tree.rules() == []


def test_an_ill_formed_name_gets_one_warning(tree):
    tree.skill("agent-browser", name="Agent Browser")
    assert tree.rules() == ["name-format"]
    assert tree.rules("--profile", "spec") == ["name-format", "name-mismatch"]


@pytest.mark.parametrize(("tokens", "said"), [(5_020, []), (5_090, ["It has about 5,100 tokens"])])
def test_a_length_that_rounds_to_the_advised_one_passes(tree, tokens, said):
    tree.skill(body="word" * tokens)
    assert [it.partition(", against")[0] for it in tree.found(show=("message",))] == said


@pytest.mark.parametrize(
    ("comment", "expected"), [("WRONG", []), ("if it goes wrong", ["destructive-command"])]
)
def test_a_command_that_is_shown_as_a_mistake(tree, comment, expected):
    tree.skill(body=f"```sh\n# {comment}\ngit clean -fdx\n```")
    assert tree.rules() == expected
