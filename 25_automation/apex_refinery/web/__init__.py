"""The review page, and reports that are made from its templates."""
