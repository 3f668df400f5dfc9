"""The one budgeted, resumable scheduler."""
