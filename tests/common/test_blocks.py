"""The quick reader of records never disagrees with the YAML parser."""

import os
import random

import pytest

from apex_refinery.common import blocks, yaml_io
from apex_refinery.common.flow import load_with_rows

DOCUMENTS = int(os.environ.get("APEX_TEST_DOCUMENTS", "2500"))
KEYS = ["a", "b", "id", "path", "a/b.md", ".x", "...", "null", "true", "1", "1.5", "on", "é", "a b", "<<"]
SCALARS = [
    *(
        "x",
        "two words",
        "it's",
        ".claude/skills",
        ".",
        "...",
        "---",
        "a: b",
        "a:b",
        "a:",
        "a #b",
        "a#b",
        "(x)",
        "日本",
    ),
    *(
        "0",
        "007",
        "0x1f",
        "0x_",
        "1_000",
        "1e3",
        "1.5",
        ".inf",
        "12:30",
        "2026-01-02",
        "null",
        "~",
        "True",
        "no",
    ),
    *(
        "",
        " x",
        "x ",
        "[]",
        "{}",
        "[a]",
        "a, [b]",
        "- x",
        "? x",
        "*a",
        "&a",
        "!t",
        "|",
        "'",
        "''",
        "'a''b'",
        "'a' b",
    ),
    *("a\nb", "a\tb", "a\xa0b", "a\x85b", "a\u2028b", "a\ufeff", "a\x00", '"q"', "%", "@", "="),
]


def value(chance, depth=0):
    kind = chance.random() if depth else 0
    if kind < 0.2 and depth < 4:
        keys = KEYS[:4] if chance.random() < 0.8 else KEYS
        return {chance.choice(keys): value(chance, depth + 1) for _ in range(chance.randrange(4))}
    if kind < 0.4 and depth < 4:
        return [value(chance, depth + 1) for _ in range(chance.randrange(3))]
    return chance.choice([*SCALARS, None, True, 3, 0.5] if chance.random() < 0.3 else SCALARS[:5])


def damaged(chance, text):
    lines = text.split("\n")
    at = chance.randrange(len(lines))
    indent = " " * chance.choice((0, 0, 1, 2, 2, 4)) + chance.choice(("", "- "))
    key = chance.choice(("", f"{chance.choice(KEYS)}: ", f"{chance.choice(KEYS)}:"))
    written = indent + key + chance.choice(("", *SCALARS))
    lines[at : at + 1] = chance.choice(
        ([], [written], [written, lines[at]], [lines[at]] * 2, [indent + lines[at]], [lines[at][2:]])
    )
    return "\n".join(lines)


def test_whatever_it_reads_the_parser_reads_alike():
    chance, read = random.Random(1), 0
    for _ in range(DOCUMENTS):
        whole = yaml_io.dump(value(chance))
        for text in (whole, *(damaged(chance, whole) for _ in range(4))):
            try:
                quickly = blocks.load(text)
            except blocks.NotSimple:
                continue
            read += 1
            assert repr(quickly) == repr(yaml_io.load(text)), text
    assert read > DOCUMENTS // 2


def test_documents_share_no_list_or_mapping():
    blocks.load("a: []\n")["a"].append(1)
    assert blocks.load("a: []\n") == {"a": []}


@pytest.mark.parametrize("text", ["a: |\n  x\n  y\n", "a: x\n  y\n", "a:\n", "a: 1 # note\n", "- 1\n"])
def test_the_rest_goes_to_the_parser(text):
    assert load_with_rows(text) == yaml_io.load(text)
