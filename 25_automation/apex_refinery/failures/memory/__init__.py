"""The one memory search, and saving lessons to it."""
