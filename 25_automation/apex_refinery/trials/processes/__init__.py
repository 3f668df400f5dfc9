"""BPMN processes: reading and validating one, and playing it as a runner. Only `walking` needs the extra."""
