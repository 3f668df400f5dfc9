"""Confining the child processes of a run."""
