from pathlib import Path

from apex_refinery.checks.lint.profiles import PROFILES
from apex_refinery.checks.lint.reference import rule_reference
from apex_refinery.checks.lint.rules import RULES


def test_the_page_is_current():
    page = Path(__file__).resolve().parents[2] / "docs" / "lint-rules.md"
    assert page.read_text("utf-8") == rule_reference(), "regenerate it with the command at its top"


def test_profiles_name_only_real_rules():
    assert {name for profile in PROFILES.values() for name in profile.levels} <= RULES.keys()
