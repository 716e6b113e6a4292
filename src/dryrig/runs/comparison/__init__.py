"""Comparisons of saved runs: what changed between two, and the trends and flaky cases across many."""
