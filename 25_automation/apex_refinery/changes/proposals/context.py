"""The context packet: what an agent should read before it proposes, most trusted first."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from apex_refinery.changes.proposals.targets import Target, keys_of, memory_of
from apex_refinery.common import layout, yaml_io
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.redaction import redact
from apex_refinery.common.schemas import shipped_schema
from apex_refinery.common.similarity import words
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode, one_line, visible
from apex_refinery.repository.items import stem_of
from apex_refinery.repository.record_types import SubjectRef
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.views.memory import memory_key, render_entry
from apex_refinery.repository.workspace import Workspace

# Each section's name in the ranking. The later names are those that hand-kept trees use.
_SOURCES = {
    "skill": ("current_code_and_repo_tree",),
    "protocol": ("protocol", "truth_state_files"),
    "adrs": ("ADRs",),
    "proposals": ("change_and_decision_ledgers",),
    "memory": ("skill_memory", "change_and_decision_ledgers"),
    "related_skills": ("related_skills", "generated_documentation"),
}
_MOST_RELATED = 5
_CUT = "\n[cut to fit the budget]"


class Section(Struct):
    name: str
    source: str
    rank: int | None
    truncated: bool
    content: str


class ContextPacket(Struct):
    id: str
    target_agent: str
    role: str
    task: str | None
    subject: SubjectRef | None
    budget: int
    sections: list[Section]


def compile_context(
    workspace: Workspace,
    target: Target | None,
    *,
    persona: str | None = None,
    task: str | None = None,
    budget: int | None = None,
) -> ContextPacket:
    """`budget` bounds the characters of all sections' content together."""
    settings = workspace.repository.settings
    agent, role = _persona(workspace, persona or settings.context.persona)
    task, budget = one_line(redact(task), 1000) if task else None, budget or settings.context.budget
    texts = {name: _tidy(text) for name, text in _contents(workspace, target, task) if text.strip()}
    shares, ranks = _shares({name: len(text) for name, text in texts.items()}, budget), _ranks(workspace)
    sections = []
    for name, text in texts.items():
        source = next((it for it in _SOURCES[name] if it.casefold() in ranks), _SOURCES[name][0])
        is_cut = len(text) > shares[name]
        content = _cut(text, shares[name]) if is_cut else text
        sections.append(Section(name, source, ranks.get(source.casefold()), is_cut, content))
    sections.sort(key=lambda section: section.rank or math.inf)
    about = target.about if target else None
    identity = repr((agent, task, about and about.as_dict(), sections))
    hashed = hashlib.sha256(identity.encode(errors="replace")).hexdigest()
    return ContextPacket(f"CTX-{hashed[:12]}", agent, role, task, about, budget, sections)


def _contents(workspace: Workspace, target: Target | None, task: str | None) -> Iterator[tuple[str, str]]:
    repository, subject = workspace.repository, target.subject if target else None
    if subject:
        yield "skill", _skill_text(workspace, subject)
    yield "protocol", repository.text_or_shipped(repository.at(layout.PROTOCOL))
    adrs = workspace.records.active_adrs
    # The list comes first, so that a cut loses the text of an ADR and never its existence.
    listed = "".join(f"- {adr.title or adr.id} ({path})\n" for path, adr in adrs)
    yield "adrs", "\n".join([listed, *(_text_of(workspace, path) for path, _ in adrs)])
    yield "proposals", "\n".join(_proposal_lines(workspace, target))
    if target:
        yield "memory", "\n".join(map(render_entry, memory_of(workspace, target)))
    yield "related_skills", "\n".join(_related_lines(workspace, subject, task))


def _text_of(workspace: Workspace, path: str) -> str:
    """A broken skill can still get a proposal, so an unreadable file is described, not refused."""
    inside = workspace.inventory.follow(path)
    try:
        return decode(workspace.files.read(inside)) if inside else f"[{path} leads outside the repository]"
    except (OSError, Unreadable) as error:
        return f"[{path} cannot be read: {error.strerror if isinstance(error, OSError) else error}]"


def _skill_text(workspace: Workspace, subject: Subject) -> str:
    shown = list(dict.fromkeys([subject.entry, workspace.inventory.instructions(subject)]))
    others = [name for name in sorted(subject.hashes) if subject.prefix + name.rstrip("/") not in shown]
    texts = [_text_of(workspace, path) for path in shown]
    return "\n".join([*texts, *([f"[Its other files: {', '.join(others)}]"] if others else [])])


def _proposal_lines(workspace: Workspace, target: Target | None) -> Iterator[str]:
    records, keys = workspace.records, keys_of(workspace, target) if target else None
    for proposal in records.open_proposals:
        if keys is None or memory_key(proposal.subject) in keys:
            patch = f" Proposes: {proposal.patch_summary}" if proposal.patch_summary else ""
            yield f"- {proposal.id} ({records.status_of(proposal)}): {proposal.failure}{patch}"
    for item in records.hand_kept("proposal"):
        is_about = target is None or item.document.skill == target.name
        is_live = item.document.status in (None, "open", "draft", "proposed", "rejected")
        if is_about and is_live and stem_of(item.path) not in records.superseded_by:
            yield f"- {item.id} ({item.document.status or 'open'}): {item.document.title}"


def _related_lines(workspace: Workspace, subject: Subject | None, task: str | None) -> Iterator[str]:
    """The skills that share the rarest words with this one, or with the task."""
    inventory = workspace.inventory
    described = {
        path: f"{inventory.name(it).replace('-', ' ').replace('_', ' ')} {inventory.header(it).description}"
        for path, it in inventory.subjects.items()
    }
    wanted = words(f"{described.pop(subject.path, '') if subject else ''} {task or ''}")
    shared = {path: words(text) & wanted for path, text in described.items()}
    users = Counter(word for common in shared.values() for word in common)
    scores = {
        path: sum(math.log(1 + len(shared) / users[word]) for word in sorted(common))
        for path, common in shared.items()
        if len(common) >= min(2, len(wanted) or 1)
    }
    for path in sorted(scores, key=lambda path: (-scores[path], path))[:_MOST_RELATED]:
        other = inventory.subjects[path]
        yield f"- {inventory.name(other)} ({path}): {one_line(inventory.header(other).description, 240)}"


def _persona(workspace: Workspace, wanted: str) -> tuple[str, str]:
    """Its name and role."""
    personas = workspace.records.items["persona"]
    for item in personas:
        if wanted.casefold() in map(str.casefold, (item.id, stem_of(item.path), item.document.title)):
            fields = _fields(_text_of(workspace, item.path))
            if fields.get("active") is False:
                raise ApexError(f"The persona {wanted} is not active.", f"Set `active: true` in {item.path}.")
            return stem_of(item.path), one_line(redact(str(fields.get("role", ""))), 300)
    names = ", ".join(stem_of(item.path) for item in personas)
    remedy = f"Use one of: {names}." if names else "Run `apex init` to restore the default one."
    raise ApexError(f"There is no persona called '{one_line(wanted, 100)}'.", remedy)


def _fields(text: str) -> dict[str, Any]:
    try:
        document = yaml_io.load(text)
    except Unreadable:
        return {}
    return document if isinstance(document, dict) else {}


def _ranks(workspace: Workspace) -> dict[str, int]:
    """The shipped ranking stands in for an unusable one, which the schema gate reports."""
    document = _fields(_text_of(workspace, workspace.repository.at(layout.RANKING)))
    if shipped_schema(layout.RANKING_SCHEMA).violations(document):
        document = _fields(layout.shipped_text(layout.RANKING))
    return {row["source"].casefold(): row["rank"] for row in document["ranking"]}


def _shares(sizes: dict[str, int], budget: int) -> dict[str, int]:
    """Equal shares, the skill's counting triple. What a short section leaves goes to the longer ones."""
    weights = {name: 3 if name == "skill" else 1 for name in sizes}
    shares = {}
    for name in sorted(sizes, key=lambda name: sizes[name] / weights[name]):
        shares[name] = min(sizes[name], budget * weights[name] // sum(weights.values()))
        budget -= shares[name]
        del weights[name]
    return shares


def _cut(text: str, size: int) -> str:
    kept = text[: max(0, size - len(_CUT))]
    whole_lines = kept.rpartition("\n")[0]
    return ((whole_lines if len(whole_lines) > len(kept) // 2 else kept).rstrip() + _CUT)[-size:].lstrip()


def _tidy(text: str) -> str:
    return "\n".join(line.rstrip() for line in visible(redact(text)).expandtabs(4).strip().split("\n"))
