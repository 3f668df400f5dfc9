"""What must hold of the cases and variants before a trial is paid for."""

import shutil
from collections.abc import Iterator, Mapping, Sequence

from apex_refinery.common.errors import ApexError
from apex_refinery.common.redaction import find_secrets
from apex_refinery.common.text import decode_output
from apex_refinery.engine.cases.case import Case
from apex_refinery.engine.cases.fields import is_inner_name
from apex_refinery.engine.check_types.table import (
    CHECK_TYPES,
    should_trigger,
    type_of,
)
from apex_refinery.engine.obstacles import obstacle_to_check, obstacles_to_input
from apex_refinery.engine.runners.interface import Traits, Variant
from apex_refinery.engine.spec import refuse_credentials

_MOST_LISTED = 10
# A shorter skill could appear in a prompt by chance.
_SHORTEST_COPY = 40


class UnrunnableCases(ApexError):
    """The experiment could run without these cases. `reasons` are by their ids."""

    def __init__(self, message: str, remedy: str, reasons: Mapping[str, str]) -> None:
        super().__init__(message, remedy)
        self.reasons = reasons


def require_runnable_cases(
    cases: Sequence[Case], variants: Sequence[Variant], traits: Traits, graded: bool
) -> None:
    live_text = variants[0].instructions
    problems = [
        (case.id, what, remedy)
        for case in cases
        for what, remedy in (
            *input_problems(case, variants, traits, live_text),
            *(check_problems(case, variants, traits) if graded else ()),
        )
    ]
    if problems:
        lines = [f"{id}: {what}" for id, what, _ in problems[:_MOST_LISTED]]
        lines += [f"and {len(problems) - _MOST_LISTED:,} more"] if len(problems) > _MOST_LISTED else []
        remedies = dict.fromkeys(remedy for _, _, remedy in problems)
        reasons = {id: f"{what}. {remedy}" for id, what, remedy in reversed(problems)}
        raise UnrunnableCases(
            "These cases cannot be honoured:\n  " + "\n  ".join(lines), " ".join(remedies), reasons
        )


def input_problems(
    case: Case, variants: Sequence[Variant], traits: Traits, live_text: str
) -> Iterator[tuple[str, str]]:
    if not case.turns or case.turns[-1].role != "user":
        yield "it does not end on a user's turn", "Give the case a prompt."
    if len(live_text) >= _SHORTEST_COPY and any(live_text in turn.content for turn in case.turns):
        yield (
            "its prompt holds the live skill, which would shadow every variant",
            "Take it out of the prompt.",
        )
    yield from obstacles_to_input(case, traits.abilities)
    shares_folder = "files" in traits.abilities and "agent" not in traits.abilities
    for name in case.files:
        if not is_inner_name(name):
            yield f"the input file {name} lies outside the trial's folder", "Use a relative path."
        elif shares_folder and any(name in it.files for it in variants):
            yield f"the input file {name} would replace the skill's own", "Rename the input file."


def check_problems(case: Case, variants: Sequence[Variant], traits: Traits) -> Iterator[tuple[str, str]]:
    if not any(check.weight for check in case.checks):
        if any(check.needs_skill for check in case.checks):
            yield "it only checks the skill's use, which `without_skill` cannot show", "Leave the case out."
        else:
            yield (
                "it has no check that counts, so it could never fail",
                "Add a check, or use `grading: metrics`.",
            )
    for check in case.checks:
        if check.type not in CHECK_TYPES:
            yield f"the check type `{check.name}` is unknown", "docs/reference/cases.md lists the types."
        elif obstacle := obstacle_to_check(check, traits.abilities):
            yield obstacle
        elif (program := type_of(check).program) and not shutil.which(program):
            yield f"a `{check.name}` check needs `{program}`, which is not on the PATH", "Install it."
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
