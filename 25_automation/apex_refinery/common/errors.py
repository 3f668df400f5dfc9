"""Errors that a user can act on. Any other exception is a bug."""


class ApexError(Exception):
    """Unusable input or set-up."""

    exit_code = 2

    def __init__(self, message: str, remedy: str) -> None:
        super().__init__(message, remedy)
        self.message = message
        self.remedy = remedy

    def __str__(self) -> str:
        return self.message


class Refusal(ApexError):
    """The input was usable, and a gate said no."""

    exit_code = 1


class Unreadable(Exception):
    """Content that cannot be parsed. The caller knows the file, and adds the remedy."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason, line)
        self.reason = reason
        self.line = line

    def __str__(self) -> str:
        return f"line {self.line}: {self.reason}" if self.line else self.reason


class OverLimit(Unreadable):
    """Content that passes one of the stated limits."""
