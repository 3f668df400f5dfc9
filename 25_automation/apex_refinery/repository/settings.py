"""`apex.yaml`. Its JSON Schema validates it, and a test holds these classes to that schema."""

from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType, field

from apex_refinery.common import layout
from apex_refinery.common.schemas import load_configuration
from apex_refinery.common.structs import Struct


class StatedPolicy(Struct):
    """What one entry says. Whatever it leaves unset comes from the policy below it."""

    level: str | UnsetType = UNSET
    frozen: bool | UnsetType = UNSET
    locked_sections: list[str] | UnsetType = UNSET
    approved_by: str | UnsetType = UNSET
    approvers: list[str] | UnsetType = UNSET
    distinct_approver: bool | UnsetType = UNSET
    allowed_signers: str | UnsetType | None = UNSET
    tests: list[str | list[str]] | UnsetType = UNSET

    def stated(self) -> dict[str, Any]:
        return {name: value for name, value in self.as_dict().items() if value is not UNSET}


class CommitSettings(Struct):
    auto: bool = True
    message: str = "apex: {{ summary }}"
    branch_first: bool = False


class SkillSettings(Struct):
    include: list[str] = []
    exclude: list[str] = []
    cases: dict[str, str | list[str]] = {}
    """Where else the cases lie, by a glob on the skill's name or path."""
    lock_files: list[str] = []


class ContextSettings(Struct):
    persona: str = "skill_refinery_agent"
    budget: int = 32_000


class AllowanceSettings(Struct):
    max_trials: int = 100
    max_tokens: int | None = None
    max_cost: int | float | None = None
    max_seconds: int | float = 1800
    hours: int | float = 24


class DelegationSettings(Struct):
    """What agents may run, and how much of it."""

    runners: dict[str, dict[Any, Any]] = {}
    allowance: AllowanceSettings = AllowanceSettings()


class Settings(Struct):
    policy: StatedPolicy
    name: str = "repository"
    folder: str = field(default="", name="dir")
    policies: dict[str, StatedPolicy] = {}
    light: bool = False
    """Schemas, templates and scripts come from the package, and no view is kept in the tree."""
    views: Literal["everywhere", "default-branch"] = "everywhere"
    default_branch: str = "main"
    workflow: bool = True
    phase: str | None = None
    commit: CommitSettings = CommitSettings()
    skills: SkillSettings = field(default_factory=SkillSettings)
    context: ContextSettings = ContextSettings()
    severities: dict[str, str] = field(default={}, name="rules")
    delegation: DelegationSettings = field(default_factory=DelegationSettings, name="agents")
    # Each of these is validated by the package that uses it, and only then.
    lint: dict[Any, Any] | None = None
    experiments: dict[Any, Any] = {}
    widgets: dict[Any, Any] = {}


def parse_settings(text: str, path: str = layout.SETTINGS) -> Settings:
    document = load_configuration(text, path, layout.SETTINGS_SCHEMA)
    given = {key: value for key, value in document.items() if value is not None}
    given |= {
        "name": str(given.get("name", "repository")),
        "dir": folder_name(given.get("dir", "")),
        "policy": {"level": "record", **_spelled_out(given.get("policy", {}))},
        "policies": {key: _spelled_out(it) for key, it in given.get("policies", {}).items()},
    }
    return msgspec.convert(given, Settings, strict=False)  # To JSON Schema, 500.0 is an integer.


def _spelled_out(policy: str | dict[str, Any]) -> dict[str, Any]:
    if isinstance(policy, str):
        return {"level": policy}
    signers = policy.get("allowed_signers")
    return policy | ({"allowed_signers": folder_name(signers)} if signers else {})


def folder_name(written: str) -> str:
    """One spelling per folder; the git root is the empty string."""
    return "/".join(part for part in written.split("/") if part not in ("", "."))
