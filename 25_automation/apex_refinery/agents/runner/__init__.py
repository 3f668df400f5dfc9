"""Real coding agents as runners: one driver, and a small module for each agent."""
