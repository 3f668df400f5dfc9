"""What NVIDIA's evals add to skill-creator's: the skill and files to use, and `expects` specs."""

import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from apex_refinery.common.text import slug
from apex_refinery.common.validation import Keys, MaybeBlank, Text, Texts, parse, under
from apex_refinery.engine.case_formats.common_checks import ANY_TOOL, literal, make_check, rubric
from apex_refinery.engine.cases.case import Case, Check, Entry, trigger_check, user_turn
from apex_refinery.engine.cases.fields import first_of, one_or_more
from apex_refinery.engine.cases.source import CaseFile

# Only NVIDIA's evals have these.
MARKS = ("expected_skill", "ground_truth")
_NOTHING = ("", "none", "null", "n/a")


def _names(written: object, key: str) -> list[str]:
    names = () if written in (None, "") else parse(written, Texts, key)
    return [name for name in names if name.lower() not in _NOTHING]


def take_skill_check(fields: dict[str, Any], source: CaseFile, own: set[str]) -> Check | None:
    """`own` are the names of the skill that the file belongs to."""
    if not (key := next((it for it in ("expected_skill", "expected_skills") if it in fields), None)):
        return None
    wanted = _names(fields.pop(key), key)
    acceptable = _names(fields.pop("acceptable_skills", None), "acceptable_skills")
    if not wanted:
        return trigger_check(False)
    # Catalogues put a product's name before a skill's, and leave its evals as they were.
    if len(wanted) == 1 and not acceptable and any(f"-{it}".endswith(f"-{wanted[0]}") for it in own):
        return trigger_check(True)
    if acceptable:
        return make_check(source, "skill-used", list(dict.fromkeys([*wanted, *acceptable])), any=True)
    return make_check(source, "skill-used", wanted)


def take_file_checks(fields: dict[str, Any], source: CaseFile) -> Iterator[Check]:
    """The scripts that must be run, and the references that must be read."""
    for key, tool in (
        ("expected_script", "^bash$"),
        ("expected_scripts", "^bash$"),
        ("expected_references", ANY_TOOL),
    ):
        paths = _names(fields.get(key), key)
        if any(path.startswith("evals/") for path in paths):
            continue  # A model solution, which the subject never gets. The caller reports the key.
        fields.pop(key, None)
        for path in paths:
            name = path if tool == ANY_TOOL else posixpath.basename(path)
            yield make_check(source, "tool-matches", tool, input_match=literal(name)).replace(
                needs_skill=True
            )


def staged_input(listed: dict[str, bytes] | None, prompt: str, source: CaseFile) -> dict[str, bytes]:
    """NVIDIA's harness puts a case's files in `input/`, and all of `evals/files` if it lists none."""
    if listed is None:
        folder = source.path.parent / "files"
        return source.copied(folder, "input", ("files",)) if folder.is_dir() else {}
    if "input/" not in prompt:
        return listed
    return {f"input/{name.removeprefix('evals/').removeprefix('files/')}": it for name, it in listed.items()}


def read_steps(document: dict[str, Any], source: CaseFile) -> list[Entry]:
    """A spec whose `expects` are queries with checks in words."""
    resources = first_of(document, dict[str, Any], "resources", default={})
    platforms = first_of(resources, dict[str, Any], "platforms", at=("resources",), default={})
    environment = first_of(document, MaybeBlank, "env", default="")

    def filled(text: str) -> str:
        return text.replace("{{platform}}", next(iter(platforms), "this machine")).replace(
            "{{repo_root}}", "."
        )

    def read(written: object, keys: Keys) -> list[Entry]:
        with under(*keys):
            prompt = "\n\n".join(filter(None, (first_of(written, Text, "query"), environment)))
            checks = tuple(rubric(filled(it)) for it in first_of(written, list[Text], "checks"))
        return [Case(f"{name}-{int(keys[-1]) + 1}", user_turn(filled(prompt)), checks)]

    name = slug(Path(source.path).stem, 32)
    note = source.note("its steps assume one prepared machine, and each runs on its own in a fresh folder")
    return [
        *source.each_case(one_or_more(first_of(document, list[Any], "expects"), "expects"), read, name),
        note,
    ]
