from apex_refinery.agents.claude_code.install import refreshed_manifest as refreshed_manifest  # TRANSITIONAL
