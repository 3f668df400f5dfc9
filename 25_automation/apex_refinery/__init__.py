"""Apex turns a failure of an AI agent's skill into a reviewed, proven, reversible change.

The names in `__all__` and `apex_refinery.runners` are public. Every other module is internal.
"""

__version__ = "0.2.0"
__all__ = [
    "ApexError",
    "ExperimentResult",
    "Finding",
    "Proposal",
    "Refusal",
    "Report",
    "SkillOutcome",
    "SuiteResult",
    "VariantCounts",
    "__version__",
    "check",
    "improve_skill",
    "lint",
    "run_experiment",
    "test",
]

# Every command and hook starts here, so nothing is imported until it is asked for: not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from apex_refinery.api import (
        ExperimentResult,
        Finding,
        Proposal,
        Report,
        SkillOutcome,
        SuiteResult,
        VariantCounts,
        check,
        improve_skill,
        lint,
        run_experiment,
        test,
    )
    from apex_refinery.common.errors import ApexError, Refusal
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        home = "common.errors" if name in ("ApexError", "Refusal") else "api"
        return getattr(import_module(f"{__name__}.{home}"), name)

    def __dir__() -> list[str]:
        return __all__
