"""Hashes of what a case is tested against. `--resume`, `rescore`, `merge` and the lock use them to detect changes."""
