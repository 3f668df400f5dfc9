"""Reading any agent's transcript as one stream of events."""
