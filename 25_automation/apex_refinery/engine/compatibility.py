"""Whether cases, variants and runners fit together. What cannot be honoured is refused by name."""

from collections.abc import Iterator, Mapping, Sequence

from apex_refinery.common.errors import ApexError
from apex_refinery.common.redaction import find_secrets
from apex_refinery.common.text import decode_output
from apex_refinery.engine.cases.case import PLAYER, Case
from apex_refinery.engine.cases.fields import is_inner_name
from apex_refinery.engine.check_types.table import CHECK_TYPES, should_trigger, type_of
from apex_refinery.engine.runners.interface import Traits, Variant
from apex_refinery.engine.spec import refuse_credentials
from apex_refinery.engine.values import text_or_none

_REMEDIES = {
    "skills": "Use a runner that sees which skill is picked (`claude-code`, `codex`, `pi`, or a `command` "
    "with `reports: [skills]`), or leave those cases out with --no-trigger-cases.",
    "tools": "Use a runner that sees tool calls, such as an agent, or a `command` with `reports: [tools]`.",
    "files": "Use a runner with a working folder, such as `command`.",
    "cost": "Give `prices` for every model, or use a `command` with `reports: [cost]`.",
}
# Limits on an agent. Other runners cannot exceed them, so they may ignore them.
_AGENT_LIMITS = ("max_turns", "timeout_seconds", "allowed_tools")
_MOST_LISTED = 10
# A shorter skill could appear in a prompt by chance.
_SHORTEST_COPY = 40


def require_runnable_cases(
    cases: Sequence[Case], variants: Sequence[Variant], traits: Traits, graded: bool
) -> None:
    live_text = variants[0].instructions
    problems = [
        (f"{case.id}: {what}", remedy)
        for case in cases
        for what, remedy in (
            *_input_problems(case, variants, traits, live_text),
            *(_check_problems(case, variants, traits) if graded else ()),
        )
    ]
    if problems:
        lines = [what for what, _ in problems[:_MOST_LISTED]]
        lines += [f"and {len(problems) - _MOST_LISTED:,} more"] if len(problems) > _MOST_LISTED else []
        remedies = dict.fromkeys(remedy for _, remedy in problems)
        raise ApexError("These cases cannot be honoured:\n  " + "\n  ".join(lines), " ".join(remedies))


def _input_problems(
    case: Case, variants: Sequence[Variant], traits: Traits, live_text: str
) -> Iterator[tuple[str, str]]:
    if not case.turns or case.turns[-1].role != "user":
        yield "it does not end on a user's turn", "Give the case a prompt."
    if len(live_text) >= _SHORTEST_COPY and any(live_text in turn.content for turn in case.turns):
        yield (
            "its prompt holds the live skill, which would shadow every variant",
            "Take it out of the prompt.",
        )
    is_agent = "agent" in traits.abilities
    for key, value in case.agent.items():
        is_honoured = key == PLAYER or key in traits.abilities
        if value and not is_honoured and (is_agent or key not in _AGENT_LIMITS):
            remedy = "Remove it." if key in _AGENT_LIMITS else "Give the case its input as `files`."
            yield f"this runner does not support `{key}`", remedy
    for name, content in case.files.items():
        if not is_inner_name(name):
            yield f"the input file {name} lies outside the trial's folder", "Use a relative path."
        elif "files" not in traits.abilities and text_or_none(content) is None:
            yield f"the input file {name} is not text", _REMEDIES["files"]
        elif "files" in traits.abilities and not is_agent and any(name in it.files for it in variants):
            yield f"the input file {name} would replace the skill's own", "Rename the input file."


def _check_problems(case: Case, variants: Sequence[Variant], traits: Traits) -> Iterator[tuple[str, str]]:
    if not any(check.weight for check in case.checks):
        if any(check.needs_skill for check in case.checks):
            yield "it only checks the skill's use, which `without_skill` cannot show", "Leave the case out."
        else:
            yield (
                "it has no check that counts, so it could never fail",
                "Add a check, or use `grading: metrics`.",
            )
    for check in case.checks:
        need = "files" if check.select and check.select.file else type_of(check).ability
        if check.type not in CHECK_TYPES:
            yield f"the check type `{check.name}` is unknown", "docs/reference/cases.md lists the types."
        elif need and need not in traits.abilities:
            yield (
                f"this runner cannot measure `{check.name}`",
                _REMEDIES.get(need, f"Use a runner that reports {need}."),
            )
        else:
            type_of(check).local_data()  # Raises if the data is missing.
    if should_trigger(case) is not None and any(variant.files and not variant.skill for variant in variants):
        yield "`skill-used` needs the skill's name", "Name the skill in every variant."


def require_valid_variants(variants: Mapping[str, Variant], keys: Sequence[str], fewest: int = 2) -> None:
    """Raises ApexError or ValidationError."""
    if not fewest <= len(variants) <= 5:
        raise ApexError(f"There are {len(variants)} variants.", "Compare two to five, the baseline first.")
    baseline = next(iter(variants.values()))
    for label, variant in variants.items():
        refuse_credentials({"model": variant.model, "settings": dict(variant.settings)}, "variants", label)
        if variant.instructions_file and variant.instructions_file not in variant.files:
            raise ApexError(f"Variant {label} has no {variant.instructions_file}.", "Check its folder.")
        for name, content in variant.files.items():
            if not is_inner_name(name):
                raise ApexError(f"Variant {label}'s file {name} lies outside it.", "Use relative paths.")
            if _adds_a_secret(content, baseline.files.get(name, b""), keys):
                raise ApexError(f"Variant {label} holds a credential in {name}.", "Remove it from the skill.")


def _adds_a_secret(content: bytes, before: bytes, keys: Sequence[str]) -> bool:
    """Skills are full of example passwords, so only the run's own keys count in text that A has too."""
    text = decode_output(content)
    if any(key in text or key.encode(errors="replace") in content for key in keys if len(key) >= 16):
        return True
    if content == before or "\0" in text:
        return False
    text_before = decode_output(before)
    return any(text[secret.start : secret.end] not in text_before for secret in find_secrets(text))


def indistinct_variants(variants: Mapping[str, Variant], traits: Traits) -> list[str]:
    """The candidates that this runner would play exactly as it plays the baseline."""

    def as_played(variant: Variant) -> object:
        text = variant.files if "files" in traits.abilities else variant.instructions
        return text, variant.other_files(traits.reads), variant.model or traits.model, variant.settings

    baseline, *candidates = variants
    return [name for name in candidates if as_played(variants[name]) == as_played(variants[baseline])]
