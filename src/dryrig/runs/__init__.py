"""The results of runs, and the folders that store them: writing, reading, comparing and merging."""
