"""Where widgets are kept and played: files, an HTTP service, or a helper command."""
