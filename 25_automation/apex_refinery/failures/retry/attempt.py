from apex_refinery.failures.retry.operations import RetryCommands as RetryCommands  # TRANSITIONAL
from apex_refinery.failures.retry.operations import _words as _words  # TRANSITIONAL
