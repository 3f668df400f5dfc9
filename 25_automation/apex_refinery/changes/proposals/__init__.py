"""From a failure to a proposal."""
