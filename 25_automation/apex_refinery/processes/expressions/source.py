"""An expression as a file writes it."""

from apex_refinery.common.structs import Struct


class ExpressionSource(Struct):
    text: str
    language: str = ""
    """With none, the text's own form tells."""
