"""Setting a repository up, accepting direct edits, and looking at where things stand."""
