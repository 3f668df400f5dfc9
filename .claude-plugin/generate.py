"""Refreshes plugin.json from the commands' sources and the table of hooks. `make docs` runs it."""

from pathlib import Path

from apex_refinery.agents.claude_code.install import refreshed_manifest

manifest = Path(__file__).with_name("plugin.json")
manifest.write_text(refreshed_manifest(manifest), encoding="utf-8", newline="\n")
