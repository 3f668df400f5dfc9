"""The engine under experiments: cases, runners, graders, the scheduler and verdicts."""
