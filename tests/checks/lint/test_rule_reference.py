from apex_refinery.checks.lint.profiles import PROFILES
from apex_refinery.checks.lint.rules import RULES


def test_profiles_name_only_real_rules():
    assert {name for profile in PROFILES.values() for name in profile.levels} <= RULES.keys()
