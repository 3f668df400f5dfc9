import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apex_refinery.common.command_lines import split_command
from apex_refinery.common.words import split_terms, split_words


@pytest.mark.parametrize(
    ("text", "words", "terms"),
    [
        ("Run_the CI-job, twice!", "run the ci job twice", "run the ci job twice"),
        ("Größe — हिन्दी।", "grösse हिन्दी", "grösse हिन्दी"),
        ("用PDF客户名。字", "用 pdf 客户名 字", "用 pdf 客户 户名 字"),
        ("ภาษา", "ภาษา", "ภา าษ ษา"),
    ],
)
def test_words_and_terms(text, words, terms):
    assert (split_words(text), split_terms(text)) == (words.split(), terms.split())


@given(st.text(st.characters(codec="ascii")))
def test_ascii_is_split_the_same_beside_other_scripts(text):
    assert split_words(f"{text} é") == [*split_words(text), "é"]


@given(st.lists(st.text()))
def test_a_quoted_command_is_split_into_its_words(words):
    assert split_command(shlex.join(words)) == words


def test_backslashes_can_be_kept_for_windows_paths():
    assert split_command(r'C:\bin\x "a b" #1', keep_backslashes=True) == [r"C:\bin\x", "a b", "#1"]
    assert split_command(r"a\ b") == ["a b"]
