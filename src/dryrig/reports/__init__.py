"""Reports of runs, comparisons and audits, for people and for other programs."""
