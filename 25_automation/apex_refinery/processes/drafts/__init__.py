"""`apex process bind`: drafting a bindings file from what a BPMN file itself says."""
