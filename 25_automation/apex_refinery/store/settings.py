"""`apex.yaml`."""

from dataclasses import dataclass
from typing import Any, Literal

from apex_refinery.store import layout
from apex_refinery.store.schemas import load_configuration

Policy = Literal["observe", "record"]
ViewsMode = Literal["everywhere", "default-branch"]


@dataclass(frozen=True)
class Settings:
    name: str
    folder: str
    policy: Policy
    views: ViewsMode
    default_branch: str
    workflow: bool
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


def parse_settings(text: str, path: str = layout.SETTINGS) -> Settings:
    document = load_configuration(text, path, layout.SETTINGS_SCHEMA)
    commit, skills, context = (document.get(section) or {} for section in ("commit", "skills", "context"))
    return Settings(
        name=str(document.get("name", "repository")),
        folder=folder_name(document.get("dir", "")),
        policy=document.get("policy", "record"),
        views=document.get("views", "everywhere"),
        default_branch=document.get("default_branch", "main"),
        workflow=document.get("workflow", True),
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
    )


def folder_name(written: str) -> str:
    """One spelling per folder; the git root is the empty string."""
    return "/".join(part for part in written.split("/") if part not in ("", "."))
