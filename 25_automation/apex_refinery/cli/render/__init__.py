"""Results as text for a terminal, as JSON, and in the report formats of CI systems."""
