"""The runner: it sends each case to a `Target`, through an `Executor`, and saves the trials in a run folder."""
