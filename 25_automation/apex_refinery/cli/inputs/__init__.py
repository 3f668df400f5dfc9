"""What commands take from a person: shared options, files, answers to questions, and signals."""
