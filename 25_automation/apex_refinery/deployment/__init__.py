"""`apex widget`: looking at deployed widgets, and governing their instructions."""
