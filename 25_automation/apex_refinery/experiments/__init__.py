"""Cases and controlled experiments in a governed repository. The engine is `trials`."""
