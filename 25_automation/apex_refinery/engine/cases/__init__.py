"""What a subject is asked, and how its answer is checked."""
