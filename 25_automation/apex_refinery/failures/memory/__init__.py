"""Searching past mistakes and lessons, and saving new lessons."""
