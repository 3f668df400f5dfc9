"""Lint says so wherever a limit keeps it from seeing or showing everything."""

import pytest

from apex_refinery.common import limits

SUSPECTS = limits.LINT_SUSPECTS_PER_FILE
SILENCED = "[a](gone.md) <!-- apex-lint: disable-line broken-link, broken-reference-link -->\n"
# Each limit, and a text that reaches a given number.
TEXTS = {
    "findings": (limits.LINT_FINDINGS_PER_RULE_AND_FILE, lambda n: "[a](gone.md)\n" * n),
    "silenced": (limits.LINT_FINDINGS_PER_SCAN, lambda n: SILENCED * n),
    "links": (SUSPECTS, lambda n: "[a](b)\n" * n),
    "commands": (SUSPECTS, lambda n: "rm -f a\n" * n),
    "secrets": (SUSPECTS, lambda n: "token: a1a1\n" * n),
    "line": (limits.LINT_LINE_BYTES, lambda n: "git reset --hard\n".rjust(n + 1 + 7 * (n > 10_000))),
    "markdown": (limits.LINKED_MARKDOWN_BYTES, lambda n: "[a](gone.md)".rjust(n + 100 * (n % 2) - 50, "\n")),
}


def warnings_of(tree):
    return [it["message"] for it in tree.report()["findings"] if it["rule"] == "partly-checked"]


@pytest.mark.parametrize("name", TEXTS)
def test_a_warning_names_the_limit_only_past_it(tree, name):
    limit, text = TEXTS[name]
    tree.skill()
    tree.write("demo/references/a.md", text(limit))
    assert warnings_of(tree) == []
    tree.write("demo/references/a.md", text(limit + 1))
    [warning] = warnings_of(tree)
    assert f" {limit:,} " in warning


def test_the_warning_is_a_rule_like_any_other(tree):
    tree.skill(body="references/a " * (SUSPECTS + 1))
    assert len(warnings_of(tree)) == 1
    tree.skill(body="<!-- apex-lint: disable partly-checked -->\n" + "references/a " * (SUSPECTS + 1))
    assert warnings_of(tree) == []


def test_a_rule_that_is_off_has_nothing_left_out(tree):
    tree.skill(body="<!-- apex-lint: disable broken-link -->\n" + "[a](gone.md)\n" * 150)
    assert tree.found() == []


def test_text_too_large_to_search_for_secrets_is_named_and_a_binary_file_is_not(tree):
    tree.skill()
    tree.write("demo/data.csv", b"a" * (limits.TEXT_FILE_BYTES + 1))
    tree.write("demo/model.bin", b"\0" * (limits.TEXT_FILE_BYTES + 1))
    assert tree.found(show=("rule", "path")) == [("unchecked-path", "demo/data.csv")]
