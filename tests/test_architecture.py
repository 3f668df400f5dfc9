"""What docs/architecture.md promises of the code's shape. import-linter holds the order of the packages."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter

import grimp

from support import PROJECT

PACKAGE = PROJECT / "25_automation/apex_refinery"
MODULES = sorted(PACKAGE.rglob("*.py"))
PUBLIC = [PACKAGE / "api.py", PACKAGE / "runners.py"]
# These test the product as a whole.
ACROSS_PACKAGES = {"durability", "fuzzing", "stored", "text"}


def folders_in(folder):
    return {it.name for it in folder.iterdir() if any(it.glob("**/*.py"))}


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("apex_refinery", cache_dir=None)
    # The package itself names the public functions, for type checkers only.
    modules = graph.modules - {"apex_refinery"}
    order = TopologicalSorter({it: graph.find_modules_directly_imported_by(it) for it in modules})
    assert set(order.static_order()) >= modules


def test_a_class_name_means_one_thing():
    """The public types are copies of internal ones, on purpose."""
    trees = (ast.parse(it.read_text("utf-8")) for it in MODULES if it not in PUBLIC)
    names = Counter(it.name.lstrip("_") for tree in trees for it in tree.body if isinstance(it, ast.ClassDef))
    assert [name for name, times in names.items() if times > 1] == []


def test_no_module_is_a_gerund():
    names = {part for it in MODULES for part in it.relative_to(PACKAGE).with_suffix("").parts}
    assert {it for it in names if it.endswith("ing")} == set()


def test_the_tests_mirror_the_packages():
    assert folders_in(PROJECT / "tests") - ACROSS_PACKAGES == folders_in(PACKAGE) - {"assets"}


def test_the_architecture_page_names_real_files_and_every_package():
    page = (PROJECT / "docs/architecture.md").read_text("utf-8")
    named = set(re.findall(r"`([\w/]+(?:\.py|/))`", page))
    assert {it for it in named if not ((PACKAGE / it).exists() or (PROJECT / it).exists())} == set()
    assert {f"{it}/" for it in folders_in(PACKAGE) - {"assets"}} <= named
