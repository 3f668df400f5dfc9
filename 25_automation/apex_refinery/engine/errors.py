"""The ways in which a trial can end without a result."""

from apex_refinery.common.errors import ApexError
from apex_refinery.engine.trial import NOTHING_USED, Usage


class InfrastructureError(Exception):
    """This trial says nothing about the subject. It is kept, and counted apart from failures."""

    def __init__(self, message: str, usage: Usage = NOTHING_USED) -> None:
        super().__init__(message, usage)
        self.message, self.usage = message, usage


class Halt(ApexError):
    """No trial can work until a person acts: a wrong key, an empty account. The run can be resumed."""

    usage = NOTHING_USED


class AwaitsPerson(Exception):
    """The trial needs a person's answer. It is set aside, and played again when the run resumes."""
