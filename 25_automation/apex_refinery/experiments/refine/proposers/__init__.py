"""Who writes the next directive."""
