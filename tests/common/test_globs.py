from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apex_refinery.common.globs import glob_matcher

NAMES = st.lists(st.sampled_from(["a", "b", "a.md", ".a", "B"]), min_size=1, max_size=4)


@st.composite
def paths_and_globs(draw):
    """Each glob is made from its path, so that many of them match."""
    names = draw(NAMES)
    parts = [
        draw(st.sampled_from([name, name, "*", "**", f"**/{name}", f"?{name[1:]}", "[!b]*", "*.md"]))
        for name in names[: draw(st.integers(1, 4))]
    ]
    start, end = draw(st.sampled_from(["", "", "./", "/"])), draw(st.sampled_from(["", "", "/"]))
    return "/".join(names), start + "/".join(parts) + end


def names_it_or_its_folder(path, glob):
    return fnmatchcase(path, glob) or fnmatchcase(path, f"{glob}/*")


@settings(max_examples=500, deadline=None)
@given(paths_and_globs())
def test_a_glob_matches_what_any_setting_has_promised(pair):
    path, glob = pair
    in_a_runner = fnmatchcase(path, glob)
    in_lint = names_it_or_its_folder(path, glob.removeprefix("./").rstrip("/"))
    in_the_catalog = glob.startswith("**/") and fnmatchcase(path.rpartition("/")[2], glob[3:])
    in_skills_and_policies = any(
        names_it_or_its_folder(path, it.removeprefix("./").strip("/"))
        for it in (glob, glob.replace("**/", ""))
    )
    promised = in_a_runner or in_lint or in_the_catalog or in_skills_and_policies
    assert bool(glob_matcher([glob]).match(path)) == promised


@pytest.mark.parametrize(
    ("path", "matches"),
    [
        ("drafts", True),
        ("drafts/a/SKILL.md", True),
        ("x/drafts/a", True),
        ("redrafts", False),
        ("Drafts", False),
    ],
)
def test_two_stars_match_any_number_of_folders(path, matches):
    assert bool(glob_matcher(["**/drafts"]).match(path)) == matches


def test_no_globs_match_nothing():
    assert not glob_matcher([]).match("")
