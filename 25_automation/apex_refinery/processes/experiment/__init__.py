"""What an experiment adds when its subject is a process. It is imported only then."""
