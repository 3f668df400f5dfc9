import pytest

from apex_refinery.changes.proposals.groups import signature_of


@pytest.mark.parametrize(
    ("kind", "one", "other", "is_alike"),
    [
        ("correction", "Don't use emojis.", "I said no emoji in the commit message!", True),
        ("correction", "The commit message is too long.", "The commit message has no ticket.", False),
        ("correction", "No, that's wrong.", "Wrong again.", False),
        ("correction", "不对，我说的是用客户的名字。", "你忘了用客户的名字。", True),  # noqa: RUF001
        ("tool_error", "cat: /a/1/notes.txt: No such file", "cat: /b/notes.txt: No such file", True),
        ("tool_error", "jq: command not found", "gh: command not found", False),
    ],
)
def test_like_failures(kind, one, other, is_alike):
    first, second = (signature_of(kind, text, "commit-message") for text in (one, other))
    assert first.resembles(second) == second.resembles(first) == is_alike
