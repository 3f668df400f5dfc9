"""Deterministic criteria for hidden-answer games, as checks over a whole conversation."""
