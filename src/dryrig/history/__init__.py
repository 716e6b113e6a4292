"""The index of runs, and the table of fixtures."""
