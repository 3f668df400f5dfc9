"""Playing a process as a runner. Only `walk` needs the `bpmn` extra."""
