"""Verdicts and plans, as pure functions of a design and its trials."""
