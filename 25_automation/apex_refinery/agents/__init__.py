"""The coding agents that Apex works with: one folder each, beside the code that they share."""
