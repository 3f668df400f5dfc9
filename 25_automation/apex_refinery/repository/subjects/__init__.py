"""What gets improved: finding subjects, reading them, and their digests."""
