"""`apex why`: where a subject's text came from."""
