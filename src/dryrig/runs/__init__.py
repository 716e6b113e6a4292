"""Work on saved runs: opening, rescoring, comparing and merging them."""
