"""What skills-ref, the Agent Skills specification's validator, refuses although agents load it."""

import unicodedata
from collections.abc import Iterator

import yaml

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.front_matter import COMPATIBILITY_LENGTH, FrontMatter
from apex_refinery.common.findings import Finding

_REFUSED_SYNTAX = {
    yaml.FlowSequenceStartToken: "a list in brackets",
    yaml.FlowMappingStartToken: "a mapping in braces",
    yaml.AnchorToken: "an anchor",
    yaml.TagToken: "a tag",
}


def check_against_validator(header: FrontMatter) -> Iterator[Finding]:
    for what, line in _refusals(header) if header.complete else ():
        yield rules.SPEC_VALIDATOR.at(header.path, f"The specification's validator refuses {what}.", line)


def _refusals(header: FrontMatter) -> Iterator[tuple[str, int]]:
    try:
        tokens = list(yaml.scan(header.yaml))
    except yaml.YAMLError:  # Like the validator's, this scanner is stricter than libyaml, as about tabs.
        yield "this YAML", header.lines_above + 2
        return
    for token in tokens:
        line = token.start_mark.line + 2 + header.lines_above
        if type(token) in _REFUSED_SYNTAX:
            yield _REFUSED_SYNTAX[type(token)], line
        elif isinstance(token, yaml.ScalarToken) and token.style in ("'", '"') and "---" in token.value:
            yield "`---` between quotes", line
    needs = header.values.get("compatibility")
    if isinstance(needs, list | dict) or len(str(needs)) > COMPATIBILITY_LENGTH:
        what = f"a `compatibility` that is not text of up to {COMPATIBILITY_LENGTH} characters"
        yield what, header.line_of("compatibility")
    name = unicodedata.normalize("NFKC", str(header.values.get("name")))
    if any(unicodedata.category(character).startswith("M") for character in name):
        yield "a name with combining marks", header.line_of("name")
