"""Trials, concurrency and run folders."""
