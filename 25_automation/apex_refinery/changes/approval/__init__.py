"""Approving and rejecting changes."""
