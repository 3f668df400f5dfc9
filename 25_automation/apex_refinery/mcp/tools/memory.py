"""Searching what was learned, and adding to it."""

from typing import Annotated

from apex_refinery.failures.memory.lessons import Lesson, SavedLesson, save
from apex_refinery.failures.memory.search import DEFAULT_LIMIT, SearchResult, search
from apex_refinery.mcp.tool import READS, RECORDS, Skill, Tool, ToolContext


def search_memory(
    call: ToolContext,
    query: str,
    skill: Skill | None = None,
    limit: Annotated[int, {"minimum": 1}] = DEFAULT_LIMIT,
) -> SearchResult:
    """Search earlier failures, proposals and lessons by keyword, best first."""
    return search(call.folder, query, call.notify, skill=skill, limit=limit)


def save_memory(
    call: ToolContext,
    title: str,
    what: Annotated[str, "What happened, or was done."] = "",
    why: Annotated[str, "Its cause."] = "",
    where: Annotated[str, "The files or parts concerned."] = "",
    learned: Annotated[str, "What to do next time."] = "",
    skill: Skill | None = None,
    local: Annotated[bool, "Keep it untracked instead of committing it."] = False,
) -> SavedLesson:
    """Save a lesson about a skill, or about the repository, for later searches."""
    return save(call.folder, Lesson(title, what, why, where, learned), call.notify, skill=skill, local=local)


TOOLS = (Tool(search_memory, READS), Tool(save_memory, RECORDS))
