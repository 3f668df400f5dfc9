# ruff: noqa: RUF001

import pytest

from apex_refinery.web.diffs import side_by_side
from apex_refinery.web.text import direction, marked, marked_pieces, spelled_out

SCOTLAND = "\U0001f3f4" + "".join(chr(0xE0000 + ord(it)) for it in "gbsct\x7f")


@pytest.mark.parametrize(
    "text",
    [
        "می\u200cخواهم کتاب\u200cها",
        "क्\u200dष",
        "👩🏽\u200d💻 👨\u200d👩\u200d👧 ❤\ufe0f\u200d🔥 1\ufe0f\u20e3",
        SCOTLAND,
        "ภาษา\u200bไทย",
        "葛\U000e0100",
        "שלום C++\u200e עולם",
        "استخدم \u2066git push\u2069 الآن",
    ],
)
def test_what_belongs_to_a_spelling_is_left_alone(text):
    assert spelled_out(text) == text and "unseen" not in marked(text)


@pytest.mark.parametrize(
    "text",
    [
        "pass\u200cword",
        "a\u200db",
        "می\u200c\u200d\u200cخواهم",
        "plain \u2067text\u2069",
        "plain\u200f",
        "שלום \u202eevil\u202c",
        "שלום \u2067\u2066b\u2069 \u2066a\u2069\u2069",
        "😀\ufe0f\ufe01\ufe02",
        "\U0001f3f4" + "".join(chr(0xE0000 + ord(it)) for it in "obey\x7f"),
        "\u200b",
    ],
)
def test_what_is_hidden_is_marked(text):
    assert "\\" in spelled_out(text) and 'class="unseen"' in marked(text)


def test_a_line_reads_in_the_direction_of_its_words():
    assert {
        direction(it) for it in ("fix: תיקון הבאג", "Python هي لغة", "- השתמש Docker Compose Desktop")
    } == {"rtl"}
    assert {direction(it) for it in ("The word שלום means peace", '{"a": "שלום עולם"}', "12")} == {"ltr"}
    assert marked("שלום\n```\nx = 'שלום עולם'\n```\nשלום").count('dir="rtl"') == 2


def test_a_diff_does_not_cut_a_word_at_its_joiner():
    [block] = side_by_side("من هم می\u200cروم 👩\u200d💻\n", "من هم می\u200cآیم 👩\u200d🔬\n").blocks
    shown = marked_pieces(block.rows[0][1].pieces)
    assert shown == "من هم <mark>می\u200cآیم 👩\u200d🔬</mark>"
