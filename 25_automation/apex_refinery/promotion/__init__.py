"""Deciding on a change, applying it, undoing it, and telling why a line is there."""
