"""The fixed paths of a governed repository, and the copies of them that ship with the package."""

from functools import cache
from pathlib import Path

from apex_refinery.common.text import read_text

SETTINGS = "apex.yaml"
PROTOCOL = "APEX_PROTOCOL.md"
CATALOG = "18_registry/catalog.yaml"
TRACEABILITY = "18_registry/traceability.yaml"
ADOPTED_VIEWS = "18_registry/adopted"
ORIGINALS = "18_registry/originals.json"
RANKING = "19_truth_state/source_of_truth_ranking.yaml"
MEMORY = "13_skills/skill_refinery/memory"
TEMPLATES = "14_templates"
SCHEMAS = "26_schemas"
SETTINGS_SCHEMA = f"{SCHEMAS}/config/settings.schema.json"
CATALOG_SCHEMA = f"{SCHEMAS}/config/catalog.schema.json"
RANKING_SCHEMA = f"{SCHEMAS}/config/ranking.schema.json"
REQUEST_SCHEMA = f"{SCHEMAS}/inputs/improve_skill.schema.json"
PROPOSAL_RENDERING = f"{TEMPLATES}/records/proposal.md.j2"
RETRY_PROMPT = f"{TEMPLATES}/retry/prompt.txt.j2"
RETRY_REPORT = f"{TEMPLATES}/retry/report.txt.j2"
SETUP_TEMPLATES = f"{TEMPLATES}/setup"
SLASH_COMMANDS = "37_command_protocol/slash_commands"
WIDGETS = "13_skills/widgets"
# In the state folder: a note for each widget patch that may need to be undone.
WIDGET_NOTES = "widgets"
OWN_SKILLS = "13_skills/active"
FIRST_ADR = "04_architecture/adrs/ADR-0001-skills-change-through-proposals.md"
VENDOR = "25_automation/vendor"
PERSONA = "12_agents/personas/skill_refinery_agent.yaml"
# Where `init --light` keeps the records, unless --dir names another folder.
LIGHT_FOLDER = ".apex"

# These stay at the git root under `init --dir`, because other programs look for them there.
WORKFLOW = ".github/workflows/apex_structure_check.yml"

_COPIED_BY_INIT = (
    PROTOCOL,
    CATALOG,
    RANKING,
    PERSONA,
    f"{TEMPLATES}/records/*.j2",
    RETRY_PROMPT,
    "25_automation/run_apex.py",
    "25_automation/registry_sync/*.py",
    "25_automation/drift_checkers/*.py",
    f"{SCHEMAS}/*/*.json",
    f"{SLASH_COMMANDS}/*.md",
    "42_context_compiler/*.py",
)


@cache
def assets() -> Path:
    """The wheel carries the numbered folders under `assets`; a checkout holds them at its root."""
    package = Path(__file__).parents[1]
    return package / "assets" if (package / "assets").is_dir() else package.parents[1]


def shipped_text(path: str) -> str:
    return read_text(assets() / path)


@cache
def required_files() -> tuple[str, ...]:
    """What `init` copies in and the structure gate expects, relative to the governance folder."""
    found = (path for pattern in _COPIED_BY_INIT for path in assets().glob(pattern))
    return tuple(sorted(path.relative_to(assets()).as_posix() for path in found))


def shipped_files() -> list[str]:
    """Everything that the wheel carries under `assets`."""
    setup = sorted(f"{SETUP_TEMPLATES}/{path.name}" for path in (assets() / SETUP_TEMPLATES).glob("*.j2"))
    skills = sorted(path.relative_to(assets()).as_posix() for path in (assets() / OWN_SKILLS).rglob("*.*"))
    return [*required_files(), FIRST_ADR, RETRY_REPORT, *setup, *skills]
