"""What a change to a subject needs, and who may agree to it."""
