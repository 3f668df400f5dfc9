"""Changing a governed subject: set-up, proposals, cases, approval, promotion and provenance."""
