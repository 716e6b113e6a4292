"""The HTML report of a run: one file that needs no other file and no network."""
