import pytest

from apex_refinery.common import frontmatter
from apex_refinery.experiments.ablation.passages import MarkdownFile, section_numbers

TEXT = """\
---
name: it
---
# Título

Wrapped over
two lines.
A second rule.

- one
  - nested
- two

```sh
# no heading

run
```

Last
----

| a |
|---|
"""


def spans(file, added_by=None):
    return [(it.first, it.last) for it in file.passages(added_by or {})]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_blocks_and_rules_are_passages_however_the_file_is_saved(encoding, line_end):
    def saved(text):
        return text.replace("\n", line_end).encode(encoding)

    file = MarkdownFile("SKILL.md", saved(TEXT))
    assert spans(file) == [(4, 4), (6, 7), (8, 8), (10, 11), (12, 12), (14, 18), (20, 21), (23, 24)]
    passages = list(file.passages({}))
    assert section_numbers(passages) == (0, 0, 0, 0, 0, 0, 1, 1)
    assert file.without([]) == saved(TEXT)
    assert file.without(passages[1:3]) == saved(
        TEXT.replace("Wrapped over\ntwo lines.\nA second rule.\n\n", "")
    )
    assert file.without(passages[4:]) == saved(TEXT[: TEXT.index("- two")])


def test_a_line_that_a_promotion_added_stands_apart_unless_it_is_in_code():
    passages = list(MarkdownFile("SKILL.md", TEXT.encode()).passages({11: "P", 17: "P"}))
    assert [(it.first, it.last) for it in passages if it.added_by] == [(11, 11)]
    assert (14, 18) in [(it.first, it.last) for it in passages]


def test_real_skills_split_into_passages_that_hold_their_text(shared_data):
    files = sorted(it for it in shared_data("real-skills").rglob("SKILL.md") if it.is_file())
    assert len(files) > 100
    for path in files:
        file = MarkdownFile("SKILL.md", path.read_bytes())
        passages = list(file.passages({}))
        lines = [line for it in passages for line in range(it.first, it.last + 1)]
        assert lines == sorted(set(lines)), path
        before, left = "".join(file.lines), "".join(MarkdownFile("", file.without(passages)).lines)
        assert frontmatter.metadata(left) == frontmatter.metadata(before), path
        # Only rules and link definitions are no passage.
        rest = [it.strip() for it in frontmatter.body(left).split("\n")]
        assert [it for it in rest if it.strip("-*_ ") and not it.startswith("[")] == [], path
