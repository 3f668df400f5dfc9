"""Playing trials on Dask workers. The schedule, the budget and the log stay with the run."""
