"""Readers for each format of case file."""
