"""Reading the transcripts of Claude Code, Codex and Pi as one kind of event."""
