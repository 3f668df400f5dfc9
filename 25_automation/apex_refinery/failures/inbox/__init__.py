"""Captures in a governed repository: into the inbox, and from there into records."""
