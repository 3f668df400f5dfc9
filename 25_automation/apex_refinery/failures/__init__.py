"""Learning from failures: capture, the inbox, memory and retry."""
