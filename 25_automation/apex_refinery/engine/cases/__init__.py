"""What a subject is asked and how its answer is checked, read from every supported format."""
