"""Expressions as Camunda 7 (JUEL), Camunda 8 (FEEL) and SpiffWorkflow (Python) write them.

Each dialect is parsed to a tree of Python's `ast` nodes, which simpleeval walks. Nothing is compiled or run.
"""
