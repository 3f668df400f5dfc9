"""Retrying a failed task with corrective context, until it passes or a person is needed."""
