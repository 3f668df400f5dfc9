"""Running a process as the runner of an experiment. Only `walk` needs the `bpmn` extra."""
