"""Improving a subject on a private copy, one directive at a time, until its criteria hold."""
