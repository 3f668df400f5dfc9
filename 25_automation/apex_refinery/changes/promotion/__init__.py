"""Applying an approved proposal, and rolling it back."""
