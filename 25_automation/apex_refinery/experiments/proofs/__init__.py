"""`apex prove`: from the edits of a branch to changes that wait only for approval."""
