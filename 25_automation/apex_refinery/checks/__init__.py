"""Validators. They only read, and yield findings."""
