from apex_refinery.failures.retry.state import RetryTask as RetryTask  # TRANSITIONAL
