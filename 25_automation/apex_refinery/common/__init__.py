"""What every layer shares: errors, findings, limits, and safe handling of text."""
