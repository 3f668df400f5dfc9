"""BPMN processes as a kind of subject."""
