"""Classifying a failure from the output of a test runner, compiler, linter or agent."""
