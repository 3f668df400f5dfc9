"""Telling a user's correction from any other turn. A hook does so on every prompt, so little is imported."""
