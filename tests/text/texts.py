"""Honest text that some format would take for its own syntax."""

import re

from hypothesis import strategies as st

UNSEEN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)
PIECES = (
    *("\n---\nid: forged\n...\n", '\nrows:\n- {"a": 1}\n', "\n- !!python/none &a *a ? | # c", ": null '\"\\"),
    *("{{ 7 * 7 }}", "{% raw %}{# c", "{0} %s $(id) `id` ${HOME}"),
    *("\n<<<<<<< HEAD\n", "\n=======\n", "\n>>>>>>> theirs\n", "[skip ci]\n\nSigned-off-by: a <a@example.com>"),
    *("\n# Heading\n", "\n```\n", "\n~~~\n", "\n1. a\n", "| a | b |\n|-|-|", "[a](b) ![c](d) [^e] **f** ~~g~~ $h$"),
    *("</pre></textarea></title><script>a</script>", '"><img src=a onerror=b>', "<!--", "]]>", "&lt;&#0;"),
    *("[bold red]a[/]", "[/nothing]", ":smile:", "\n::error file=a::b\n", "##[error]a", "%0A"),
    *("\x1b[2J\x1b]0;a\x07", "\x00", "\x08\x0b\x0c\x1c\x7f", "\x85", "\x9b", "\u2028\u2029", "\u202e\u2066"),
    *("\ufeff\uffff", "\udcff", "\r\n", "\r", "  \n", "\t", "\xa0\n", "e\u0301", "😀", "--json"),
)  # fmt: skip
EVERYTHING = "- Forgot\n" + "".join(PIECES) + " \n"


def texts(lines=False):
    """With `lines`, each has two lines or more, and the word Forgot near its start."""
    pieces = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), min_size=4, max_size=14).map("".join)
    if not lines:
        return pieces
    return st.builds("{}Forgot\n{} it{}".format, st.sampled_from(("", " ", "- ", "--", "# ")), pieces, pieces)
