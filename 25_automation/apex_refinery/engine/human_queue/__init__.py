"""The one queue of prompts that await a person. A trial that waits holds no process open."""
