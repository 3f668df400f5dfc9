"""What plays a variant: a model's API, or a command."""
