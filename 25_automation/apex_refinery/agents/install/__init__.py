"""`apex install` and `apex doctor`, for any agent."""
