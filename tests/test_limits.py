import json
import re

from apex_refinery.base import limits
from support import PROJECT

CONSTANTS = {name: value for name, value in vars(limits).items() if name.isupper() and name != "MEGABYTE"}
UNITS = {"": 1, " kB": 1024, " MB": limits.MEGABYTE}


def stated():
    """The numbers in each row of the manual's tables, and the constants that it names."""
    page = (PROJECT / "docs/limits.md").read_text(encoding="utf-8")
    for limit, names in re.findall(
        r"(?m)^\| .+ \| (.*\d.*) \| (`[A-Z_`, ]+`|the request's schema) \|$", page
    ):
        numbers = re.findall(r"(\d(?:,?\d)*)( [kM]B)?", limit)
        yield [int(it.replace(",", "")) * UNITS[unit] for it, unit in numbers], re.findall(r"`(\w+)`", names)


def test_the_manual_states_each_limit_once_and_as_the_code_has_it():
    pairs = [pair for numbers, names in stated() if names for pair in zip(names, numbers, strict=True)]
    assert sorted(pairs) == sorted(CONSTANTS.items())


def test_the_schemas_agree():
    request, experiment = (
        json.loads((PROJECT / f"26_schemas/{name}.schema.json").read_bytes())
        for name in ("inputs/improve_skill", "records/experiment")
    )
    assert [numbers for numbers, names in stated() if not names] == [[request["$defs"]["texts"]["maxItems"]]]
    assert request["$defs"]["text"]["maxLength"] == limits.INPUT_BYTES
    assert experiment["properties"]["variants"]["maxProperties"] == limits.VARIANTS


def test_every_limit_is_applied():
    source = "".join(it.read_text(encoding="utf-8") for it in (PROJECT / "25_automation").rglob("*.py"))
    assert set(re.findall(r"\blimits\.([A-Z_]{2,})", source)) - {"MEGABYTE"} == CONSTANTS.keys()
