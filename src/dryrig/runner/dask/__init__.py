"""`--dask`: the plan, the budget, scoring and the run folder stay here, and only the running goes to workers."""
