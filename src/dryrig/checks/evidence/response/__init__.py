"""Searches a pipeline's raw response for text and results that the dialect did not read."""
