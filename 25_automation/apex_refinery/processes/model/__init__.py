"""Reading and validating a BPMN file and its bindings."""
