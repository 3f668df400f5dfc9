"""`apex.yaml`."""

from dataclasses import dataclass
from typing import Any, Literal

from apex_refinery.common import layout
from apex_refinery.common.schemas import load_configuration

ViewsMode = Literal["everywhere", "default-branch"]


@dataclass(frozen=True)
class Settings:
    name: str
    folder: str
    policy: dict[str, Any]
    policies: dict[str, dict[str, Any]]
    views: ViewsMode
    default_branch: str
    workflow: bool
    phase: str | None
    auto_commit: bool
    commit_message: str
    branch_first: bool
    include: list[str]
    exclude: list[str]
    persona: str
    context_budget: int
    severities: dict[str, str]
    lint: object
    experiments: dict[str, Any]
    agents: dict[str, Any]
    widgets: dict[str, Any]


def parse_settings(text: str, path: str = layout.SETTINGS) -> Settings:
    document = load_configuration(text, path, layout.SETTINGS_SCHEMA)
    commit, skills, context = (document.get(section) or {} for section in ("commit", "skills", "context"))
    return Settings(
        name=str(document.get("name", "repository")),
        folder=folder_name(document.get("dir", "")),
        policy={"level": "record", **_spelled_out(document.get("policy", {}))},
        policies={str(key): _spelled_out(it) for key, it in (document.get("policies") or {}).items()},
        views=document.get("views", "everywhere"),
        default_branch=document.get("default_branch", "main"),
        workflow=document.get("workflow", True),
        phase=document.get("phase"),
        auto_commit=commit.get("auto", True),
        commit_message=commit.get("message", "apex: {{ summary }}"),
        branch_first=commit.get("branch_first", False),
        include=skills.get("include", []),
        exclude=skills.get("exclude", []),
        persona=context.get("persona", "skill_refinery_agent"),
        context_budget=context.get("budget", 32_000),
        severities=document.get("rules") or {},
        lint=document.get("lint"),
        experiments=document.get("experiments") or {},
        agents=document.get("agents") or {},
        widgets=document.get("widgets") or {},
    )


def _spelled_out(policy: str | dict[str, Any]) -> dict[str, Any]:
    if isinstance(policy, str):
        return {"level": policy}
    signers = policy.get("allowed_signers")
    return policy | ({"allowed_signers": folder_name(signers)} if signers else {})


def folder_name(written: str) -> str:
    """One spelling per folder; the git root is the empty string."""
    return "/".join(part for part in written.split("/") if part not in ("", "."))
