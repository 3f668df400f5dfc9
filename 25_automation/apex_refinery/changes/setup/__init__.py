"""`apex init`: setting a repository up, adopting a hand-kept one, and upgrading."""
