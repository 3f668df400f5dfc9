"""Apex turns a failure of an AI agent's skill into a reviewed, proven, reversible change.

The command line is the public interface. The subpackages are internal.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
