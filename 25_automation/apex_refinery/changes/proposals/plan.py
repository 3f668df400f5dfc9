"""`apex plan`: the same proposal with no governed repository, as Pi's `skill_refinement_plan` makes it."""

import os
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from apex_refinery.changes.proposals.content import ProposalContent
from apex_refinery.changes.proposals.request import parse_request
from apex_refinery.common import frontmatter, layout, markdown
from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.files import file_lock, replace_file
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line, read_text, slug
from apex_refinery.repository import templates
from apex_refinery.repository.record_types import SubjectRef
from apex_refinery.repository.subjects.loose import folder_digest, skill_file_in

_HOST = AGENTS["pi"]  # The plan goes into its memory, and its folders are searched first.


class PlanOptions(Struct):
    skill_package_path: Path | None = None
    output_path: Path | None = None
    overwrite: bool = False
    write_memory: bool = True
    dry_run: bool = False


class RefinementPlan(Struct):
    skill: str
    skill_path: str | None
    path: str
    memory_path: str | None
    created: bool
    missing: list[str]
    plan: str
    memory_entry: str | None


def plan(folder: Path, given: Mapping[str, Any], options: PlanOptions) -> RefinementPlan:
    request = parse_request(given)
    if not request.failure:
        raise ApexError("No failure is given.", "Say what went wrong with --failure TEXT.")
    skill = _find_skill(folder, request.target, options.skill_package_path)
    name = one_line(redact(_name_of(skill) if skill else request.target), 200)
    where, digest = (str(skill), folder_digest(skill)) if skill else (None, None)
    content = ProposalContent.of(request, SubjectRef("skill" if skill else "not found", name, where, digest))
    content = content.replace(verification=content.verification or _verification_steps(content))
    template = layout.PROPOSAL_RENDERING
    text = templates.render(template, layout.shipped_text(template), content.as_record().as_document())
    now = datetime.now(UTC)
    output = _output_path(folder, name, now, options)
    memory = memory_file(name) if options.write_memory else None
    _require_safe_to_write(output, memory, options)
    entry = _memory_entry(content, output, now) if memory else None
    if not options.dry_run:
        _write(output, text, memory, f"# Memory of {markdown.inline(name)}\n", entry or "")
    memory_path, created = str(memory) if memory else None, not options.dry_run
    return RefinementPlan(name, where, str(output), memory_path, created, content.missing, text, entry)


def memory_folder() -> Path:
    return _HOST.home() / "memory" / "skills"


def memory_file(skill: str) -> Path:
    return memory_folder() / f"{slug(skill, 80)}.md"


def _verification_steps(content: ProposalContent) -> list[str]:
    """For a plan that states none. They work without a governed repository."""
    name, folder = content.subject.name, content.subject.path
    lint = markdown.code(f"apex lint --run-tests {shlex.quote(folder or '.')}")
    where = "" if folder else f" in the folder of {name}"
    replay = "Run the regression test" if content.regression_test else "Repeat the task that failed"
    return [
        f"After the edit, run {lint}{where}. It must report no error.",
        f"{replay} with {name} loaded. It must fail before the edit, and pass after it.",
    ]


def _find_skill(folder: Path, name: str, package: Path | None) -> Path | None:
    """The skill's folder. An unknown skill is no error, but a wrong package path is."""
    if package is not None and not (folder / package).exists():
        raise ApexError(f"{package} does not exist.", "Correct --skill-package-path, or leave it out.")
    for place in _places(folder, name, package):
        with suppress(OSError, ValueError):
            candidate = place.parent if place.name.lower() == "skill.md" else place
            if skill_file_in(candidate):
                return candidate.resolve()
    return None


def _places(folder: Path, name: str, package: Path | None) -> Iterator[Path]:
    bare = name.rpartition(":")[2]
    if package is not None:
        yield from (folder / package / "skills" / bare, folder / package / bare, folder / package)
        return
    others = [it for it in AGENTS.values() if it is not _HOST]
    in_project = [*(it for agent in (_HOST, *others) for it in agent.project_skills), "skills", "."]
    in_home = [".agents/skills", *(it for agent in others for it in agent.home_skills)]
    yield folder / name
    for project in (folder, *folder.parents):
        yield from (project / skills / bare for skills in in_project)
        if (project / ".git").exists():
            break
    yield _HOST.home() / "skills" / bare
    yield from (Path.home() / skills / bare for skills in in_home)


def _name_of(skill: Path) -> str:
    with suppress(OSError, Unreadable):
        name = frontmatter.metadata(read_text(skill_file_in(skill) or skill)).get("name")
        if isinstance(name, str) and name.strip():
            return name
    return skill.name


def _output_path(folder: Path, name: str, now: datetime, options: PlanOptions) -> Path:
    if options.output_path is not None:
        return Path(os.path.realpath(folder / options.output_path.expanduser()))
    return Path(tempfile.gettempdir()) / f"skill-refinement-{slug(name)}-{now:%Y-%m-%dT%H-%M-%S-%f}Z.md"


def _require_safe_to_write(output: Path, memory: Path | None, options: PlanOptions) -> None:
    is_in_a_skill = output.exists() and any(map(skill_file_in, output.parents))
    is_plan = is_in_a_skill and output.is_file() and output.read_bytes().startswith(b"# Proposal for ")
    if output.name.lower() == "skill.md" or (is_in_a_skill and not is_plan):
        raise ApexError(
            f"{output} is part of a skill, and a plan never edits one.", "Choose another --output-path."
        )
    if output.is_dir() or (memory and output == memory.resolve()):
        raise ApexError(f"{output} is a folder, or the memory file.", "Give --output-path a file of its own.")
    if output.exists() and not options.overwrite:
        raise ApexError(f"{output} already exists.", "Pass --overwrite, or choose another --output-path.")


def _memory_entry(content: ProposalContent, output: Path, now: datetime) -> str:
    """Each value is one line, so that no text can forge another entry."""
    no_test = content.no_regression_test and f"None applies: {content.no_regression_test}"
    bullets = {
        "Failure/correction": content.failure,
        "Root cause hypothesis": content.root_cause,
        "Proposed refinement": content.patch_summary,
        "Regression check": content.regression_test or no_test,
        "Proposal": str(output),
        "Evidence": "; ".join(content.evidence),
    }
    lines = (
        f"- {label}: {markdown.inline(one_line(text or '(missing)', 2000))}\n"
        for label, text in bullets.items()
    )
    return f"\n## {now.isoformat(timespec='milliseconds').replace('+00:00', 'Z')}\n\n{''.join(lines)}"


def _write(output: Path, text: str, memory: Path | None, title: str, entry: str) -> None:
    """Either both files change, or neither does. After a kill, the plan may be there without its entry."""
    output.parent.mkdir(parents=True, exist_ok=True)
    if memory is None:
        replace_file(output, text.encode())
        return
    memory.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(memory.parent / ".apex.lock"):
        earlier_plan = output.read_bytes() if output.is_file() else None
        remembered = memory.read_bytes() if memory.exists() else title.encode()
        replace_file(output, text.encode())
        try:
            replace_file(memory, remembered + entry.encode())
        except OSError:
            if earlier_plan is not None:
                replace_file(output, earlier_plan)
            elif output.is_file():
                output.unlink()
            raise
