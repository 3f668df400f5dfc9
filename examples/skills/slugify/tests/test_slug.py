import runpy
from pathlib import Path

slug = runpy.run_path(str(Path(__file__).parents[1] / "scripts/slug.py"))["slug"]


def test_punctuation_becomes_one_hyphen():
    assert slug("Hello, World!") == "hello-world"


def test_accented_letters_are_kept():
    assert slug("Crème brûlée") == "creme-brulee"
