"""Wiring agents up: `install`, the Claude Code plugin, and `doctor`."""
